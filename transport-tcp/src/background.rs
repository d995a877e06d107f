//! TCP's source on the progress thread. It makes connections, sends held frames while the program is
//! outside MPI, and checks for stuck data.

use std::io;
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use oxmpi_sys::interfaces::Interface;
use oxmpi_sys::progress::Next;
use oxmpi_sys::sentinel;
use oxmpi_transport::Peer;

use crate::calls::Calls;
use crate::state::{Shared, SocketState, State};

/// Lower tokens belong to [`Calls`].
const LISTENER: Token = Token(usize::MAX);
const ROOM: Token = Token(usize::MAX - 1);

pub struct Background {
    shared: Arc<Shared>,
    poll: Poll,
    events: Events,
    listener: TcpListener,
    calls: Calls,
    /// The peers whose sockets are full, and are being watched for room.
    blocked: Vec<Peer>,
    next_look: Option<Instant>,
}

impl Background {
    pub fn new(
        shared: Arc<Shared>,
        listener: TcpListener,
        interfaces: Vec<Interface>,
    ) -> io::Result<Self> {
        let poll = Poll::new()?;
        let (registry, socket) = (poll.registry(), listener.as_raw_fd());
        registry.register(&mut SourceFd(&socket), LISTENER, Interest::READABLE)?;
        Ok(Self {
            calls: Calls::new(shared.clone(), registry.try_clone()?, interfaces),
            shared,
            poll,
            events: Events::with_capacity(64),
            listener,
            blocked: Vec::new(),
            next_look: None,
        })
    }

    pub fn poll(&mut self) -> Next {
        if let Err(cause) = self.serve() {
            let me = self.shared.peers.describe(self.shared.peers.me());
            self.shared
                .report(format!("the tcp transport of {me} has failed: {cause}").into());
            return Next::default();
        }
        let timers = [self.next_look, self.calls.next_attempt()];
        Next {
            readable: Some(self.poll.as_raw_fd()),
            within: (timers.into_iter().flatten().min()).map(|at| at - Instant::now()),
        }
    }

    fn serve(&mut self) -> io::Result<()> {
        self.poll.poll(&mut self.events, Some(Duration::ZERO))?;
        let mut has_room = false;
        for event in &self.events {
            match event.token() {
                ROOM => has_room = true,
                LISTENER => self.calls.accept_all(&self.listener)?,
                Token(call) => has_room |= self.calls.advance(call),
            }
        }
        let (shared, now) = (self.shared.clone(), Instant::now());
        let mut state = shared.state.lock();
        self.release(&mut state);
        if shared.is_flush_due.swap(false, Relaxed) || has_room {
            self.flush(&mut state)?;
        }
        let look = self.next_look.take_if(|at| *at <= now);
        let stuck = look.map_or(Vec::new(), |_| self.look(&mut state));
        if state.is_looking {
            (self.next_look).get_or_insert(now + sentinel::look_interval(shared.timeout));
        }
        let to_call = std::mem::take(&mut state.to_call);
        drop(state);
        self.calls.attempt(to_call, now);
        stuck
            .into_iter()
            .for_each(|(peer, since)| self.calls.post_sentinel(peer, since));
        Ok(())
    }

    /// Drops all that this thread has for the peers whose numbers are to go to other processes.
    fn release(&mut self, state: &mut State) {
        while let Some(peer) = state.to_release.pop() {
            self.calls.release(peer);
            for list in [&mut self.blocked, &mut state.unsent] {
                list.retain(|&other| other != peer);
            }
            state.to_call.retain(|&(other, _)| other != peer);
            (state.connections.entry(peer)).and_modify(|it| it.is_released = true);
        }
    }

    /// Writes what it can, and arranges to be woken by the sockets that are full.
    fn flush(&mut self, state: &mut State) -> io::Result<()> {
        if state.flush() {
            self.shared.announce();
        }
        let descriptor = |&peer: &Peer| state.stream(peer).map(AsRawFd::as_raw_fd);
        let registry = self.poll.registry();
        for socket in self.blocked.iter().filter_map(descriptor) {
            registry.deregister(&mut SourceFd(&socket))?;
        }
        self.blocked.clear();
        for peer in &state.unsent {
            if let Some(socket) = descriptor(peer).filter(|_| !self.blocked.contains(peer)) {
                registry.register(&mut SourceFd(&socket), ROOM, Interest::WRITABLE)?;
                self.blocked.push(*peer);
            }
        }
        Ok(())
    }

    /// Returns the peers that have acknowledged nothing since the last check, though data was
    /// waiting, and since when.
    fn look(&self, state: &mut State) -> Vec<(Peer, Instant)> {
        state.is_looking = false;
        let mut stuck = Vec::new();
        for (&peer, connection) in &mut state.connections {
            let written = connection.outbox.written;
            let SocketState::Open(stream) = &connection.line else {
                continue;
            };
            if connection.settled == Some(written) || self.calls.watched.contains(&peer) {
                continue;
            }
            let waiting = sentinel::unacknowledged(stream).unwrap_or(0) as u64;
            let acknowledged = written.saturating_sub(waiting);
            state.is_looking |= waiting > 0 || !connection.outbox.is_empty();
            match connection.acknowledged {
                _ if waiting == 0 => {
                    (connection.acknowledged, connection.settled) = (None, Some(written));
                }
                Some((bytes, since)) if bytes == acknowledged => stuck.push((peer, since)),
                _ => connection.acknowledged = Some((acknowledged, Instant::now())),
            }
        }
        stuck
    }
}
