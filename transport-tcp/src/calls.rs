//! Makes connections. This runs on the progress thread.
//!
//! The connecting side sends a greeting with the listener's key, and the listener answers with its
//! reply secret. No frame travels before that, so a redundant connection can be dropped with
//! nothing lost.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytemuck::Zeroable;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use oxmpi_sys::interfaces::{self, Interface};
use oxmpi_sys::sentinel;
use oxmpi_transport::{Name, Peer};
use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;
use socket2::SockRef;

use crate::state::{Shared, SocketState};
use crate::wire::{Address, Greeting, Secret};

/// The next address is tried after this long, while the earlier attempts go on.
const STAGGER: Duration = Duration::from_millis(250);
/// Past this many accepted connections that have not sent a greeting, the oldest is dropped. A real
/// peer connects again.
const MOST_UNAUTHENTICATED: usize = 128;
/// How often a listener may close our connection before we give up on the peer.
const MOST_RETRIES: u32 = 40;

#[derive(Clone, Copy)]
enum Role {
    /// We connected, in order to carry frames.
    Calling {
        peer: Peer,
        at: SocketAddr,
        reply: Secret,
    },
    /// We connected, to learn whether the link is cut. Data for the peer has been stuck since this
    /// time.
    Watching(Peer, Instant),
    /// We accepted it, and it has not sent a greeting yet.
    Unauthenticated,
    /// A peer's sentinel: an idle connection by which it learns whether the link is cut.
    Watched,
}

struct Call {
    stream: TcpStream,
    role: Role,
    /// To be sent once the stream has connected.
    to_say: Option<Greeting>,
    heard: Greeting,
    heard_len: usize,
}

/// The attempts to connect to one peer.
struct Connecting {
    address: Address,
    untried: VecDeque<SocketAddr>,
    next_at: Instant,
    under_way: usize,
    retries: u32,
    failures: Vec<String>,
}

pub struct Calls {
    shared: Arc<Shared>,
    registry: Registry,
    interfaces: Vec<Interface>,
    calls: Slab<Call>,
    /// Oldest first.
    unauthenticated: VecDeque<usize>,
    connecting_to: FxHashMap<Peer, Connecting>,
    /// The peers to which we have a sentinel.
    pub watched: FxHashSet<Peer>,
}

impl Call {
    /// Sends and receives what it can, and says whether the whole greeting has come.
    fn exchange_greetings(&mut self) -> io::Result<bool> {
        let mut step = || {
            if let Some(greeting) = &self.to_say {
                // An empty socket takes these few bytes whole, once it has connected.
                self.stream.write_all(bytemuck::bytes_of(greeting))?;
                self.to_say = None;
            }
            while self.heard_len < size_of::<Greeting>() {
                let rest = &mut bytemuck::bytes_of_mut(&mut self.heard)[self.heard_len..];
                match self.stream.read(rest)? {
                    0 => {
                        return Err(io::Error::new(
                            ErrorKind::UnexpectedEof,
                            "the other end closed the connection",
                        ));
                    }
                    len => self.heard_len += len,
                }
            }
            Ok(true)
        };
        match step() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            result => result,
        }
    }
}

/// Whether the connection failed although the other host's kernel answered.
fn is_hang_up(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}

fn is_shortage(error: &io::Error) -> bool {
    use nix::libc::{EMFILE, ENFILE, ENOBUFS, ENOMEM};
    matches!(
        error.raw_os_error(),
        Some(EMFILE | ENFILE | ENOMEM | ENOBUFS)
    )
}

fn prepare_for_frames(stream: &TcpStream) -> io::Result<()> {
    SockRef::from(stream).set_tcp_user_timeout(None)?;
    stream.set_nodelay(true)
}

impl Calls {
    pub fn new(shared: Arc<Shared>, registry: Registry, interfaces: Vec<Interface>) -> Self {
        Self {
            shared,
            registry,
            interfaces,
            calls: Slab::new(),
            unauthenticated: VecDeque::new(),
            connecting_to: FxHashMap::default(),
            watched: FxHashSet::default(),
        }
    }

    fn greeting(&self, secret: Secret, purpose: u32) -> Greeting {
        let Name { job, rank } = self.shared.peers.name(self.shared.peers.me());
        Greeting {
            secret,
            job,
            rank,
            purpose,
        }
    }

    /// Starts connecting to `at`. The greeting is sent once that has succeeded.
    fn dial(&mut self, at: SocketAddr, role: Role, greeting: Greeting) -> io::Result<()> {
        let key = self.add(sentinel::open(at, self.shared.timeout)?, role)?;
        self.calls[key].to_say = Some(greeting);
        Ok(())
    }

    fn add(&mut self, stream: TcpStream, role: Role) -> io::Result<usize> {
        let token = Token(self.calls.vacant_key());
        let interest = Interest::READABLE | Interest::WRITABLE;
        (self.registry).register(&mut SourceFd(&stream.as_raw_fd()), token, interest)?;
        Ok(self.calls.insert(Call {
            stream,
            role,
            to_say: None,
            heard: Greeting::zeroed(),
            heard_len: 0,
        }))
    }

    fn remove(&mut self, key: usize) -> Call {
        let call = self.calls.remove(key);
        let _ = self
            .registry
            .deregister(&mut SourceFd(&call.stream.as_raw_fd()));
        self.unauthenticated.retain(|&other| other != key);
        call
    }

    pub fn accept_all(&mut self, listener: &TcpListener) -> io::Result<()> {
        loop {
            let stream = match listener.accept() {
                Ok((stream, _)) => stream,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) if is_shortage(&error) => {
                    // Outsiders must not be able to end the job by using up its descriptors.
                    let oldest = self.unauthenticated.front().copied().ok_or(error)?;
                    self.remove(oldest);
                    continue;
                }
                // Any other error concerns only that one connection: see accept(2).
                Err(_) => continue,
            };
            if self.unauthenticated.len() == MOST_UNAUTHENTICATED {
                self.remove(self.unauthenticated[0]);
            }
            stream.set_nonblocking(true)?;
            sentinel::keep_alive(SockRef::from(&stream), self.shared.timeout)?;
            let key = self.add(stream, Role::Unauthenticated)?;
            self.unauthenticated.push_back(key);
            self.advance(key);
        }
    }

    pub fn next_attempt(&self) -> Option<Instant> {
        let waiting = (self.connecting_to.values()).filter(|it| !it.untried.is_empty());
        waiting.map(|it| it.next_at).min()
    }

    /// Adds the `new` peers to connect to, and starts the attempts that are due.
    pub fn attempt(&mut self, new: Vec<(Peer, Address)>, now: Instant) {
        for (peer, address) in new {
            let is_intra_node = self.shared.peers.is_intra_node(peer);
            let ips = interfaces::worth_trying(&self.interfaces, &address.ips, is_intra_node);
            let connecting = Connecting {
                untried: ips.iter().map(|&ip| (ip, address.port).into()).collect(),
                address,
                next_at: now,
                under_way: 0,
                retries: 0,
                failures: Vec::new(),
            };
            if let SocketState::Pending = self.shared.state.lock().connections[&peer].line {
                self.connecting_to.insert(peer, connecting);
            }
        }
        let due = (self.connecting_to.iter_mut()).filter(|(_, it)| it.next_at <= now);
        let due = due.filter_map(|(&peer, connecting)| {
            let at = connecting.untried.pop_front()?;
            connecting.next_at = now + STAGGER;
            connecting.under_way += 1;
            Some((peer, at, connecting.address.key, connecting.address.reply))
        });
        for (peer, at, key, reply) in due.collect::<Vec<_>>() {
            let greeting = self.greeting(key, Greeting::CARRY);
            if let Err(error) = self.dial(at, Role::Calling { peer, at, reply }, greeting) {
                self.attempt_failed(peer, at, &error);
            }
        }
    }

    fn attempt_failed(&mut self, peer: Peer, at: SocketAddr, error: &io::Error) {
        let Some(connecting) = self.connecting_to.get_mut(&peer) else {
            return;
        };
        connecting.under_way -= 1;
        if is_hang_up(error) && connecting.retries < MOST_RETRIES {
            connecting.retries += 1;
            connecting.untried.push_back(at);
            return;
        }
        connecting.next_at = Instant::now();
        connecting.failures.push(format!("{at}: {error}"));
        if connecting.under_way == 0 && connecting.untried.is_empty() {
            let cause = format!(
                "cannot connect ({}); check the firewall, or name an interface with -iface",
                connecting.failures.join("; ")
            );
            self.connecting_to.remove(&peer);
            self.shared.report(self.shared.peers.lost(peer, cause));
        }
    }

    pub fn post_sentinel(&mut self, peer: Peer, since: Instant) {
        let state = self.shared.state.lock();
        let far_end = state.stream(peer).map(TcpStream::peer_addr);
        drop(state);
        let Some(Ok(far_end)) = far_end else { return };
        let address = self.shared.peers.address(peer, "");
        let Ok(address) = address.and_then(|bytes| Address::decode(&bytes)) else {
            return;
        };
        let at = (far_end.ip().to_canonical(), address.port).into();
        let greeting = self.greeting(address.key, Greeting::WATCH);
        match self.dial(at, Role::Watching(peer, since), greeting) {
            Ok(()) => drop(self.watched.insert(peer)),
            Err(error) => self.sentinel_failed(peer, since, &error),
        }
    }

    /// Handles a failed sentinel. Unless the link has been silent for long, the next check opens
    /// another. If the peer's kernel answered, the data connection itself will show whether the
    /// peer has died.
    fn sentinel_failed(&mut self, peer: Peer, since: Instant, error: &io::Error) {
        use ErrorKind::{HostUnreachable, NetworkDown, NetworkUnreachable, TimedOut};
        let is_silent = matches!(
            error.kind(),
            HostUnreachable | NetworkDown | NetworkUnreachable | TimedOut
        );
        self.watched.remove(&peer);
        let mut state = self.shared.state.lock();
        state.is_looking = true;
        let is_open = state.stream(peer).is_some();
        drop(state);
        if is_open && is_silent && since.elapsed() >= self.shared.timeout / 2 {
            self.shared.report(self.shared.peers.lost(peer, error));
        }
    }

    /// Continues a handshake whose socket has had an event. Returns whether a data connection has
    /// opened.
    pub fn advance(&mut self, key: usize) -> bool {
        let Some(call) = self.calls.get_mut(key) else {
            return false;
        };
        let (role, heard) = (call.role, call.exchange_greetings());
        let greeting = call.heard;
        match (role, heard) {
            (_, Ok(false)) => {}
            (Role::Unauthenticated, Ok(true)) if greeting.shows(&self.shared.address.key) => {
                return self.answer(key, greeting);
            }
            (Role::Unauthenticated | Role::Watched, _) => drop(self.remove(key)),
            (Role::Calling { peer, at, reply }, heard) => {
                let stream = self.remove(key).stream;
                let error = match heard {
                    Err(error) => error,
                    Ok(_) if !greeting.shows(&reply) => {
                        io::Error::other("a process outside this job answered")
                    }
                    Ok(_) if greeting.purpose == Greeting::CARRY => return self.open(peer, stream),
                    Ok(_) => {
                        // Another connection will be used: the peer's, or another of ours.
                        self.connecting_to.remove(&peer);
                        return false;
                    }
                };
                self.attempt_failed(peer, at, &error);
            }
            (Role::Watching(peer, since), heard) => {
                self.remove(key);
                let error = heard.err().unwrap_or(ErrorKind::InvalidData.into());
                self.sentinel_failed(peer, since, &error);
            }
        }
        false
    }

    /// Answers a client that has sent our key.
    fn answer(&mut self, key: usize, greeting: Greeting) -> bool {
        if greeting.purpose == Greeting::WATCH {
            self.unauthenticated.retain(|&other| other != key);
            let call = &mut self.calls[key];
            (call.role, call.heard_len) = (Role::Watched, 0);
            return self.advance(key);
        }
        let mut stream = self.remove(key).stream;
        let (peers, job, rank) = (&self.shared.peers, greeting.job, greeting.rank);
        let name = Name { job, rank };
        // Take the lock first, so that the peer's number cannot be reused before this is done with
        // it.
        let mut state = self.shared.state.lock();
        // A process that we have not been told of yet will connect again.
        let Some(peer) = peers.find(name) else {
            return false;
        };
        let is_wanted = match state.connections.get(&peer).map(|it| &it.line) {
            None => true,
            Some(SocketState::Pending) => name < peers.name(peers.me()),
            Some(_) => false,
        };
        let purpose = if is_wanted {
            Greeting::CARRY
        } else {
            Greeting::NEEDLESS
        };
        let answer = self.greeting(self.shared.address.reply, purpose);
        if stream.write_all(bytemuck::bytes_of(&answer)).is_err() || !is_wanted {
            return false;
        }
        // This entry keeps the program's thread from connecting too.
        state.connections.entry(peer).or_default();
        drop(state);
        self.open(peer, stream)
    }

    /// Drops the handshakes whose roles are `chosen`.
    fn drop_calls(&mut self, chosen: impl Fn(Role) -> bool) {
        let calls = self.calls.iter().filter(|(_, call)| chosen(call.role));
        for key in calls.map(|(key, _)| key).collect::<Vec<_>>() {
            self.remove(key);
        }
    }

    fn stop_calling(&mut self, peer: Peer) {
        self.connecting_to.remove(&peer);
        self.drop_calls(|role| matches!(role, Role::Calling { peer: other, .. } if other == peer));
    }

    /// Drops all state for `peer`, whose connection has closed.
    pub fn release(&mut self, peer: Peer) {
        self.stop_calling(peer);
        if self.watched.remove(&peer) {
            self.drop_calls(|role| matches!(role, Role::Watching(other, _) if other == peer));
        }
    }

    fn open(&mut self, peer: Peer, stream: TcpStream) -> bool {
        self.stop_calling(peer);
        if let Err(error) = prepare_for_frames(&stream) {
            self.shared.report(self.shared.peers.lost(peer, error));
        }
        let mut state = self.shared.state.lock();
        state.connections.entry(peer).or_default().line = SocketState::Open(stream);
        state.opened.push(peer);
        state.is_looking = true;
        drop(state);
        self.shared.announce();
        true
    }
}
