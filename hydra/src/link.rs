//! Messages over a socket that never blocks.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use oxmpi_sys::sentinel;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use socket2::SockRef;

/// How many bytes are read from any one descriptor before the others get a turn.
pub const CHUNK: usize = 64 << 10;

/// How much output may wait to be written before no more is read.
pub const MAX_BACKLOG: usize = 1 << 20;

/// How long a node waits for another that has stopped responding. The ranks give up a little sooner,
/// because their error message is the more useful one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LinkTimeout(Duration);

impl LinkTimeout {
    pub fn within(link_timeout: Duration) -> Self {
        Self(link_timeout * 3 / 5)
    }

    /// Readies a connection between nodes. The kernel ends it if it is idle and the other host is silent.
    pub fn tune(self, stream: &TcpStream) -> io::Result<()> {
        sentinel::keep_alive(SockRef::from(stream), 2 * self.0)?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)
    }

    /// When to call [`Self::cut_if_silent`] next.
    pub fn next_check(self) -> Instant {
        Instant::now() + self.0 / 10
    }

    /// Shuts a connection down if its data has gone unacknowledged for too long. Keep-alive covers only
    /// idle connections, and the kernel would retransmit for minutes.
    pub fn cut_if_silent(self, stream: &TcpStream) {
        if sentinel::is_silent(stream, self.0).unwrap_or(false) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

/// Turns the error of a call that would have blocked into `None`.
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
pub type Backlog = VecDeque<u8>;

/// Writes what fits, and tells whether that was all.
pub fn flush(backlog: &mut Backlog, mut sink: impl Write) -> io::Result<bool> {
    while !backlog.is_empty() {
        match now(sink.write(backlog.as_slices().0))? {
            Some(count) => drop(backlog.drain(..count)),
            None => return Ok(false),
        }
    }
    Ok(true)
}

/// Puts messages together from the bytes of a connection.
#[derive(Default)]
pub struct Inbox {
    /// The start of a message that has not all arrived.
    partial: Vec<u8>,
    /// Whether the last read got bytes, so that another might too.
    pub may_have_more: bool,
}

impl Inbox {
    /// Reads once, and returns the messages that are now whole.
    pub fn receive<T: DeserializeOwned>(&mut self, mut stream: &TcpStream) -> Result<Vec<T>> {
        let mut buffer = [0; CHUNK];
        let count = now(stream.read(&mut buffer))?;
        ensure!(count != Some(0), "the connection was closed");
        self.may_have_more = count.is_some();
        self.partial.extend(&buffer[..count.unwrap_or(0)]);
        let (mut messages, mut rest) = (Vec::new(), &self.partial[..]);
        while let Some((length, after)) = rest.split_first_chunk()
            && let Some((body, after)) = after.split_at_checked(u32::from_le_bytes(*length) as _)
        {
            messages.push(postcard::from_bytes(body)?);
            rest = after;
        }
        self.partial.drain(..self.partial.len() - rest.len());
        Ok(messages)
    }
}
