//! Waits for descriptors with mio, and holds back those that carry output while it is paused.
//!
//! mio is edge-triggered: it reports new data once. A handler reads only a bounded amount, so that no
//! descriptor starves the others, and must call [`Poller::requeue`] unless its read would have blocked.
//!
//! Only our own pipes and sockets come here. mpiexec's standard streams may be files or shared
//! terminals, which cannot be polled or made non-blocking, so threads serve those.

use std::collections::{HashMap, VecDeque};
use std::io::{ErrorKind, Result};
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use crate::protocol::{Stream, WorldId};

/// The most descriptors with output that one wait reports. It bounds how far a backlog can overshoot.
const MAX_OUTPUTS: usize = 64;

/// What a descriptor is for. A number is the key of a rank, a branch or a relay's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The poller's owner reads it after every wait, so the event only has to end the wait.
    Owner,
    /// Likewise, for a proxy's connection to its parent, which also ends a wait by becoming writable.
    Parent,
    Signals,
    Pmi(usize),
    PmiPort(WorldId),
    /// Requests for sockets, from a rank in another network namespace.
    Sockets(usize),
    /// The first rank's stdin can be written.
    Stdin,
    Output(usize, Stream),
    Branch(usize),
    /// Reported for a descriptor that is watched as a `Branch`.
    BranchWritable(usize),
    ProxyPort,
    Relayed(usize),
}

/// An event may be stale, so descriptors must be non-blocking. Closing one removes it.
pub struct Poller {
    poll: Poll,
    /// By token, which is the descriptor's number.
    sources: HashMap<Token, Source>,
    /// The events to report next, oldest first: those that carry no output, and those that do.
    control: VecDeque<Source>,
    outputs: VecDeque<Source>,
    /// While this is set, output stays in its pipes and sockets, which makes the writers wait.
    pub is_paused: bool,
}

impl Poller {
    pub fn new() -> Result<Self> {
        Ok(Self {
            poll: Poll::new()?,
            sources: HashMap::new(),
            control: VecDeque::new(),
            outputs: VecDeque::new(),
            is_paused: false,
        })
    }

    pub fn watch(&mut self, fd: impl AsFd, source: Source) -> Result<()> {
        let interest = match source {
            Source::Stdin => Interest::WRITABLE,
            Source::Parent | Source::Branch(_) => Interest::READABLE | Interest::WRITABLE,
            _ => Interest::READABLE,
        };
        let fd = fd.as_fd().as_raw_fd();
        let (registry, token) = (self.poll.registry(), Token(fd as usize));
        self.sources.insert(token, source);
        registry.register(&mut SourceFd(&fd), token, interest)
    }

    pub fn forget(&self, fd: impl AsFd) -> Result<()> {
        let fd = fd.as_fd().as_raw_fd();
        self.poll.registry().deregister(&mut SourceFd(&fd))
    }

    /// Has a later wait report this event, though nothing new may have arrived by then.
    pub fn requeue(&mut self, source: Source) {
        let queue = match source {
            Source::Output(..) | Source::Branch(_) => &mut self.outputs,
            _ => &mut self.control,
        };
        if !queue.contains(&source) {
            queue.push_back(source);
        }
    }

    pub fn wait(&mut self, deadline: Option<Instant>) -> Result<Vec<Source>> {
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
            let source = self.sources[&event.token()];
            self.requeue(source);
            if let Source::Branch(index) = source {
                self.requeue(Source::BranchWritable(index));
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
        let source = Source::Output(7, Stream::Out);
        poller.watch(&reader, source).unwrap();
        writer.write_all(b"x").unwrap();
        let ready = |poller: &mut Poller| poller.wait(Some(Instant::now())).unwrap();
        poller.is_paused = true;
        assert_eq!(ready(&mut poller), []);
        poller.is_paused = false;
        assert_eq!(ready(&mut poller), [source]);
        assert_eq!(ready(&mut poller), []);
        poller.requeue(source);
        assert_eq!(poller.wait(None).unwrap(), [source]);
    }

    #[test]
    fn every_source_has_its_own_token() {
        let mut poller = Poller::new().unwrap();
        let [first, mut second] = [(); 2].map(|()| pipe().unwrap());
        poller.watch(&first.0, Source::Pmi(0)).unwrap();
        poller.watch(&second.0, Source::Sockets(0)).unwrap();
        second.1.write_all(b"x").unwrap();
        assert_eq!(poller.wait(None).unwrap(), [Source::Sockets(0)]);
    }
}
