//! The bytes that a connection has accepted for sending, and the kernel has not taken yet.

use std::io::{self, ErrorKind, IoSlice};
use std::net::TcpStream;

use nix::libc::MSG_NOSIGNAL;
use socket2::SockRef;

/// Empty buffers, so that memory follows the connections that are busy and not all that exist.
pub type Spares = Vec<Vec<u8>>;

const SPARES: usize = 8;

#[derive(Default)]
pub struct Outbox {
    bytes: Vec<u8>,
    /// How many of `bytes` have gone.
    gone: usize,
    /// How many the kernel has taken in all.
    pub written: u64,
}

impl Outbox {
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() - self.gone
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub fn keep(&mut self, parts: [&[u8]; 3], spares: &mut Spares) {
        if self.bytes.capacity() == 0 {
            self.bytes = spares.pop().unwrap_or_default();
        } else if self.gone > 0 {
            self.bytes.drain(..std::mem::take(&mut self.gone));
        }
        parts
            .iter()
            .for_each(|part| self.bytes.extend_from_slice(part));
    }

    /// Writes what is kept and then `body`, once. It keeps what the kernel leaves.
    pub fn write(
        &mut self,
        stream: &TcpStream,
        body: &[u8],
        spares: &mut Spares,
    ) -> io::Result<()> {
        let (socket, kept) = (SockRef::from(stream), &self.bytes[self.gone..]);
        let sent = if body.is_empty() {
            socket.send_with_flags(kept, MSG_NOSIGNAL)
        } else {
            socket.send_vectored_with_flags(&[kept, body].map(IoSlice::new), MSG_NOSIGNAL)
        };
        let len = match sent {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                0
            }
            sent => sent?,
        };
        let (of_kept, left) = (len.min(kept.len()), &body[len.saturating_sub(kept.len())..]);
        self.written += len as u64;
        self.gone += of_kept;
        if !left.is_empty() {
            self.keep([left, &[], &[]], spares);
        } else if self.gone == self.bytes.len() {
            self.clear(spares);
        }
        Ok(())
    }

    pub fn clear(&mut self, spares: &mut Spares) {
        let mut bytes = std::mem::take(&mut self.bytes);
        self.gone = 0;
        if spares.len() < SPARES {
            bytes.clear();
            spares.push(bytes);
        }
    }
}
