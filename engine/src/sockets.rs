//! Waiting for sockets, while MPI's own messages go on moving.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{MsgFlags, recv, send};

use crate::observer::{self, Awaited};
use crate::progress;

const LONGEST_NAP_MS: u16 = 16;

/// Waits for sockets. MPI's messages cannot wake it, so it polls for those between sleeps that get longer.
#[derive(Default)]
pub struct SocketWait {
    deadline: Option<Instant>,
    nap_ms: u16,
}

impl SocketWait {
    /// A wait that fails after `limit`, if there is one.
    pub fn lasting(limit: Option<Duration>) -> Self {
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        Self {
            deadline,
            nap_ms: 0,
        }
    }

    /// Waits a little, and says whether any of `sockets` is ready.
    pub fn wait(&mut self, sockets: &mut [PollFd]) -> io::Result<bool> {
        self.nap_ms = match progress::catch_up().map_err(io::Error::other)? {
            true => 0,
            false => (self.nap_ms + 1).min(LONGEST_NAP_MS),
        };
        oxmpi_sys::progress::drive_other_sources(Duration::ZERO);
        let mut nap = || poll(sockets, self.nap_ms);
        let ready = if self.nap_ms == LONGEST_NAP_MS && self.deadline.is_none() {
            observer::around_sleep(Awaited::OtherJob, |_| nap())
        } else {
            observer::get().wait_yields();
            observer::get().wait_starts_sleeping();
            nap()
        };
        match ready {
            Ok(1..) => Ok(true),
            _ if self.deadline.is_some_and(|end| end <= Instant::now()) => {
                Err(ErrorKind::TimedOut.into())
            }
            Ok(_) | Err(Errno::EINTR) => Ok(false),
            Err(cause) => Err(cause.into()),
        }
    }

    /// Sends `mine` while it receives exactly `len` bytes. The socket's own flags do not matter.
    pub fn exchange(
        &mut self,
        socket: impl AsFd,
        mut mine: &[u8],
        len: usize,
    ) -> io::Result<Vec<u8>> {
        let (socket, mut theirs) = (socket.as_fd(), Vec::new());
        while !mine.is_empty() || theirs.len() < len {
            let mut wanted = PollFlags::empty();
            wanted.set(PollFlags::POLLOUT, !mine.is_empty());
            wanted.set(PollFlags::POLLIN, theirs.len() < len);
            if !self.wait(&mut [PollFd::new(socket, wanted)])? {
                continue;
            }
            if !mine.is_empty() {
                let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
                mine = &mine[now(send(socket.as_raw_fd(), mine, flags))?.unwrap_or(0)..];
            }
            receive_some(socket, &mut theirs, len)?;
        }
        Ok(theirs)
    }
}

fn now(result: nix::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(Errno::EAGAIN | Errno::EINTR) => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// Adds what has arrived to `bytes`, until those are `len` long. It does not wait.
pub fn receive_some(socket: impl AsFd, bytes: &mut Vec<u8>, len: usize) -> io::Result<()> {
    let mut piece = [0; 1 << 14];
    let room = piece.len().min(len - bytes.len());
    if room > 0 {
        match now(recv(
            socket.as_fd().as_raw_fd(),
            &mut piece[..room],
            MsgFlags::MSG_DONTWAIT,
        ))? {
            Some(0) => {
                return Err(io::Error::new(
                    ErrorKind::UnexpectedEof,
                    "the other end closed the connection",
                ));
            }
            count => bytes.extend(&piece[..count.unwrap_or(0)]),
        }
    }
    Ok(())
}
