//! Waiting for descriptors, with a switch that stops listening to those that carry output.

use std::os::fd::AsFd;
use std::time::Instant;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

/// What a descriptor is for. It travels with an index that says whose it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// It belongs to the node's owner, who looks at it after every turn.
    Owner,
    Signals,
    Pmi,
    PmiPort,
    /// Requests for sockets, from a rank in another network namespace.
    Sockets,
    Stdin,
    Stdout,
    Stderr,
    Branch,
    BranchWritable,
    ProxyPort,
    /// The set of those that carry output.
    Outputs,
}

impl Source {
    const ALL: [Self; 12] = [
        Self::Owner,
        Self::Signals,
        Self::Pmi,
        Self::PmiPort,
        Self::Sockets,
        Self::Stdin,
        Self::Stdout,
        Self::Stderr,
        Self::Branch,
        Self::BranchWritable,
        Self::ProxyPort,
        Self::Outputs,
    ];

    fn event(self, index: usize, flags: EpollFlags) -> EpollEvent {
        EpollEvent::new(flags, (index as u64) << 8 | self as u64)
    }
}

/// Events are level-triggered, and may be stale. Closing a descriptor removes it.
pub struct Poller {
    control: Epoll,
    outputs: Epoll,
    paused: bool,
}

impl Poller {
    pub fn new() -> nix::Result<Self> {
        let poller = Self {
            control: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            outputs: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            paused: false,
        };
        poller.watch(&poller.outputs.0, Source::Outputs, 0)?;
        Ok(poller)
    }

    /// Reports when `fd` can be read.
    pub fn watch(&self, fd: impl AsFd, source: Source, index: usize) -> nix::Result<()> {
        let set = match source {
            Source::Stdout | Source::Stderr | Source::Branch => &self.outputs,
            _ => &self.control,
        };
        set.add(fd, source.event(index, EpollFlags::EPOLLIN))
    }

    /// Reports once when `fd` can be written. `fd` must not also be watched for control input.
    pub fn await_room(&self, fd: impl AsFd, source: Source, index: usize) -> nix::Result<()> {
        let mut event = source.event(index, EpollFlags::EPOLLOUT | EpollFlags::EPOLLONESHOT);
        match self.control.modify(&fd, &mut event) {
            Err(Errno::ENOENT) => self.control.add(fd, event),
            other => other,
        }
    }

    /// Stops watching a descriptor that carries no output.
    pub fn forget(&self, fd: impl AsFd) -> nix::Result<()> {
        self.control.delete(fd)
    }

    /// Stops watching a descriptor that carries output.
    pub fn forget_output(&self, fd: impl AsFd) -> nix::Result<()> {
        self.outputs.delete(fd)
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    /// While paused, output stays in its pipes and sockets, which makes the writers wait.
    pub fn pause(&mut self, paused: bool) -> nix::Result<()> {
        match (std::mem::replace(&mut self.paused, paused), paused) {
            (false, true) => self.forget(&self.outputs.0),
            (true, false) => self.watch(&self.outputs.0, Source::Outputs, 0),
            _ => Ok(()),
        }
    }

    pub fn wait(&self, deadline: Option<Instant>) -> nix::Result<Vec<(Source, usize)>> {
        let timeout = deadline.map_or(EpollTimeout::NONE, |deadline| {
            let left = deadline.saturating_duration_since(Instant::now());
            EpollTimeout::try_from(left.as_micros().div_ceil(1000)).unwrap_or(EpollTimeout::MAX)
        });
        let mut ready = ready_in(&self.control, timeout)?;
        if ready.contains(&(Source::Outputs, 0)) {
            ready.extend(ready_in(&self.outputs, EpollTimeout::ZERO)?);
        }
        Ok(ready)
    }
}

fn ready_in(set: &Epoll, timeout: EpollTimeout) -> nix::Result<Vec<(Source, usize)>> {
    let mut events = [EpollEvent::empty(); 64];
    let count = match set.wait(&mut events, timeout) {
        Err(Errno::EINTR) => 0,
        other => other?,
    };
    let decode = |data: u64| (Source::ALL[data as u8 as usize], (data >> 8) as usize);
    Ok(events[..count].iter().map(|e| decode(e.data())).collect())
}
