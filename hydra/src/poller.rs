//! Waits for descriptors with mio, and holds back those that carry output while it is paused.
//!
//! mio is edge-triggered: it reports new data once. A handler reads only a bounded amount, so that no
//! descriptor starves the others, and must call [`Poller::requeue`] unless its read would have blocked.
//!
//! Only our own pipes and sockets come here. mpiexec's standard streams may be files or shared
//! terminals, which cannot be polled or made non-blocking, so threads serve those.

use std::collections::VecDeque;
use std::io::{ErrorKind, Result};
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

/// The most descriptors with output that one wait reports. It bounds how far a backlog can overshoot.
const MAX_OUTPUTS: usize = 64;

/// What a descriptor is for. It goes with an index that says which rank, branch or world it is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The poller's owner reads it after every wait, so the event only has to end the wait.
    Owner,
    /// Likewise, for a proxy's connection to its parent, which also ends a wait by becoming writable.
    Parent,
    Signals,
    Pmi,
    PmiPort,
    /// Requests for sockets, from a rank in another network namespace.
    Sockets,
    /// The first rank's stdin can be written.
    Stdin,
    Stdout,
    Stderr,
    Branch,
    /// Reported for a descriptor that is watched as a `Branch`.
    BranchWritable,
    ProxyPort,
}

impl Source {
    const ALL: [Self; 12] = [
        Self::Owner,
        Self::Parent,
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
    ];
}

/// An event may be stale, so descriptors must be non-blocking. Closing one removes it.
pub struct Poller {
    poll: Poll,
    /// The events to report next, oldest first: those that carry no output, and those that do.
    control: VecDeque<(Source, usize)>,
    outputs: VecDeque<(Source, usize)>,
    /// While this is set, output stays in its pipes and sockets, which makes the writers wait.
    pub is_paused: bool,
}

impl Poller {
    pub fn new() -> Result<Self> {
        Ok(Self {
            poll: Poll::new()?,
            control: VecDeque::new(),
            outputs: VecDeque::new(),
            is_paused: false,
        })
    }

    pub fn watch(&self, fd: impl AsFd, source: Source, index: usize) -> Result<()> {
        let interest = match source {
            Source::Stdin => Interest::WRITABLE,
            Source::Parent | Source::Branch => Interest::READABLE | Interest::WRITABLE,
            _ => Interest::READABLE,
        };
        let (fd, token) = (fd.as_fd().as_raw_fd(), Token(index << 8 | source as usize));
        self.poll
            .registry()
            .register(&mut SourceFd(&fd), token, interest)
    }

    pub fn forget(&self, fd: impl AsFd) -> Result<()> {
        let fd = fd.as_fd().as_raw_fd();
        self.poll.registry().deregister(&mut SourceFd(&fd))
    }

    /// Has a later wait report this event, though nothing new may have arrived by then.
    pub fn requeue(&mut self, source: Source, index: usize) {
        let queue = match source {
            Source::Stdout | Source::Stderr | Source::Branch => &mut self.outputs,
            _ => &mut self.control,
        };
        if !queue.contains(&(source, index)) {
            queue.push_back((source, index));
        }
    }

    pub fn wait(&mut self, deadline: Option<Instant>) -> Result<Vec<(Source, usize)>> {
        let room = if self.is_paused { 0 } else { MAX_OUTPUTS };
        let timeout = match self.control.len() + self.outputs.len().min(room) {
            0 => deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())),
            _ => Some(Duration::ZERO),
        };
        let mut events = Events::with_capacity(256);
        match self.poll.poll(&mut events, timeout) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            other => other?,
        }
        for event in &events {
            let Token(token) = event.token();
            let (source, index) = (Source::ALL[token & 0xff], token >> 8);
            self.requeue(source, index);
            if source == Source::Branch {
                self.requeue(Source::BranchWritable, index);
            }
        }
        let outputs = self.outputs.drain(..self.outputs.len().min(room));
        Ok(self.control.drain(..).chain(outputs).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Write, pipe};

    use super::*;

    #[test]
    fn output_waits_out_a_pause_and_comes_again_only_when_requeued() {
        let (mut poller, (reader, mut writer)) = (Poller::new().unwrap(), pipe().unwrap());
        poller.watch(&reader, Source::Stdout, 7).unwrap();
        writer.write_all(b"x").unwrap();
        let ready = |poller: &mut Poller| poller.wait(Some(Instant::now())).unwrap();
        poller.is_paused = true;
        assert_eq!(ready(&mut poller), []);
        poller.is_paused = false;
        assert_eq!(ready(&mut poller), [(Source::Stdout, 7)]);
        assert_eq!(ready(&mut poller), []);
        poller.requeue(Source::Stdout, 7);
        assert_eq!(poller.wait(None).unwrap(), [(Source::Stdout, 7)]);
    }

    #[test]
    fn every_source_has_its_own_token() {
        for (place, source) in Source::ALL.into_iter().enumerate() {
            assert_eq!(source as usize, place);
        }
    }
}
