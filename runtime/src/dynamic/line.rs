//! Talking over a socket while MPI's own traffic goes on.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{MsgFlags, recv, send};
use oxmpi_process::{Error, ErrorClass, Result};

use crate::comm::Bridge;
use crate::progress;
use crate::watch::{self, Awaited};

/// Starts each message, so that a peer which is not this release of oxmpi is told from one that is.
const MARK: &[u8] = concat!("oxmpi ", env!("CARGO_PKG_VERSION"), "\n").as_bytes();
/// Room for the business cards of the largest job.
const LONGEST_MESSAGE: usize = 1 << 31;
const LONGEST_NAP_MS: u16 = 16;

/// Waits for sockets. MPI's messages cannot wake it, so it looks for them between growing naps.
#[derive(Default)]
pub struct Vigil {
    deadline: Option<Instant>,
    nap_ms: u16,
}

impl Vigil {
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
        let mut nap = || poll(sockets, self.nap_ms);
        let ready = if self.nap_ms == LONGEST_NAP_MS && self.deadline.is_none() {
            watch::rest(Awaited::OtherJob, |_| nap())
        } else {
            watch::note_call();
            watch::fall_asleep();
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

/// A socket between two leaders. Its failures have the given class.
pub struct Line<S>(pub S, pub ErrorClass);

impl<S: AsFd> Line<S> {
    fn carry(&self, mine: &[u8]) -> io::Result<Vec<u8>> {
        let mut vigil = Vigil::default();
        if vigil.exchange(&self.0, MARK, MARK.len())? != MARK {
            return Err(io::Error::other(
                "it does not use this release of oxmpi, as both must",
            ));
        }
        let len = vigil.exchange(
            &self.0,
            &(mine.len() as u64).to_le_bytes(),
            size_of::<u64>(),
        )?;
        match u64::from_le_bytes(bytemuck::pod_read_unaligned(&len)) as usize {
            len @ ..=LONGEST_MESSAGE => vigil.exchange(&self.0, mine, len),
            len => Err(io::Error::other(format!(
                "the other end announced {len} bytes, which is more than any job needs"
            ))),
        }
    }
}

impl<S: AsFd> Bridge for Line<S> {
    fn swap(&mut self, mine: Vec<u8>) -> Result<Vec<u8>> {
        self.carry(&mine).map_err(|cause| {
            Error::new(
                self.1,
                format_args!("cannot exchange addresses with the other job: {cause}"),
            )
        })
    }
}
