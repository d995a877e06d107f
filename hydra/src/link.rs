//! Messages over a socket that never blocks.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{SockRef, TcpKeepalive};

/// How many bytes are read from any one descriptor before the others get a turn.
pub const CHUNK: usize = 64 << 10;

/// How much output may wait to be written before no more is read.
pub const MAX_BACKLOG: usize = 1 << 20;

/// Readies a connection between nodes. A host that goes silent is noticed within 20 seconds.
pub fn tune(stream: &TcpStream) -> io::Result<()> {
    let keepalive = TcpKeepalive::new()
        .with_time(Duration::from_secs(5))
        .with_interval(Duration::from_secs(3))
        .with_retries(5);
    SockRef::from(stream).set_tcp_keepalive(&keepalive)?;
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)
}

/// The result of a call that would have blocked is `None`.
pub fn now<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}

/// A message with its length in front.
pub fn frame(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = postcard::to_extend(message, vec![0; 4])?;
    let length = u32::try_from(bytes.len() - 4)?;
    bytes[..4].copy_from_slice(&length.to_le_bytes());
    Ok(bytes)
}

/// Bytes that wait for room in a socket or pipe.
#[derive(Default)]
pub struct Backlog(VecDeque<u8>);

impl Backlog {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Writes what fits, and tells whether that was all.
    pub fn flush(&mut self, mut sink: impl Write) -> io::Result<bool> {
        while !self.0.is_empty() {
            match now(sink.write(self.0.as_slices().0))? {
                Some(count) => drop(self.0.drain(..count)),
                None => return Ok(false),
            }
        }
        Ok(true)
    }
}

/// The start of a message that has not all arrived.
#[derive(Default)]
pub struct Inbox(Vec<u8>);

impl Inbox {
    /// Reads once, and returns the messages that are now whole.
    pub fn receive<T: DeserializeOwned>(&mut self, mut stream: &TcpStream) -> Result<Vec<T>> {
        let mut buffer = [0; CHUNK];
        match now(stream.read(&mut buffer))? {
            Some(0) => bail!("the connection was closed"),
            count => self.0.extend(&buffer[..count.unwrap_or(0)]),
        }
        let (mut messages, mut rest) = (Vec::new(), &self.0[..]);
        while let Some((length, after)) = rest.split_first_chunk()
            && let Some((body, after)) = after.split_at_checked(u32::from_le_bytes(*length) as _)
        {
            messages.push(postcard::from_bytes(body)?);
            rest = after;
        }
        self.0.drain(..self.0.len() - rest.len());
        Ok(messages)
    }
}
