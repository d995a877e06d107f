//! Making connections, on the progress thread's thread.
//!
//! A caller sends a greeting with the listener's key, and the listener answers with its reply. No frame
//! travels before that, so a connection that turns out to be needless is dropped with nothing lost.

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

use crate::state::{Line, Shared};
use crate::wire::{Address, Greeting, Secret};

/// The next address is tried after this long, while the earlier attempts go on.
const STAGGER: Duration = Duration::from_millis(250);
/// Past this many callers that have not greeted, the oldest is dropped. One of ours calls again.
const MOST_UNPROVEN: usize = 128;
/// How often a listener may hang up before the peer is given up.
const MOST_RETRIES: u32 = 40;

#[derive(Clone, Copy)]
enum Role {
    /// We called, to carry frames.
    Calling {
        peer: Peer,
        at: SocketAddr,
        reply: Secret,
    },
    /// We called, to learn if the link is cut. Data for the peer had been stuck since then.
    Watching(Peer, Instant),
    /// Someone called, and has not greeted.
    Unproven,
    /// A peer's sentinel.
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

/// The effort to reach one peer.
struct Errand {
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
    unproven: VecDeque<usize>,
    errands: FxHashMap<Peer, Errand>,
    watched: FxHashSet<Peer>,
}

impl Call {
    /// Sends and receives what it can, and says whether the whole greeting has come.
    fn converse(&mut self) -> io::Result<bool> {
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

/// Whether the other kernel answered, though the call failed.
fn is_hang_up(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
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
            unproven: VecDeque::new(),
            errands: FxHashMap::default(),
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

    fn add(
        &mut self,
        stream: TcpStream,
        role: Role,
        to_say: Option<Greeting>,
    ) -> io::Result<usize> {
        let (token, interest) = (
            Token(self.calls.vacant_key()),
            Interest::READABLE | Interest::WRITABLE,
        );
        (self.registry).register(&mut SourceFd(&stream.as_raw_fd()), token, interest)?;
        Ok(self.calls.insert(Call {
            stream,
            role,
            to_say,
            heard: Greeting::zeroed(),
            heard_len: 0,
        }))
    }

    fn remove(&mut self, key: usize) -> Call {
        let call = self.calls.remove(key);
        let _ = self
            .registry
            .deregister(&mut SourceFd(&call.stream.as_raw_fd()));
        self.unproven.retain(|&other| other != key);
        call
    }

    pub fn accept_all(&mut self, listener: &TcpListener) -> io::Result<()> {
        loop {
            let stream = match listener.accept() {
                Ok((stream, _)) => stream,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => match error.raw_os_error() {
                    Some(
                        nix::libc::EMFILE
                        | nix::libc::ENFILE
                        | nix::libc::ENOMEM
                        | nix::libc::ENOBUFS,
                    ) => {
                        // Strangers must not be able to end the job by taking its descriptors.
                        let oldest = self.unproven.front().copied().ok_or(error)?;
                        self.remove(oldest);
                        continue;
                    }
                    // The rest belong to the one connection: see accept(2).
                    _ => continue,
                },
            };
            if self.unproven.len() == MOST_UNPROVEN {
                self.remove(self.unproven[0]);
            }
            stream.set_nonblocking(true)?;
            sentinel::keep_alive(SockRef::from(&stream), self.shared.timeout)?;
            let key = self.add(stream, Role::Unproven, None)?;
            self.unproven.push_back(key);
            self.advance(key);
        }
    }

    pub fn next_attempt(&self) -> Option<Instant> {
        let waiting = self
            .errands
            .values()
            .filter(|errand| !errand.untried.is_empty());
        waiting.map(|errand| errand.next_at).min()
    }

    /// Takes on new errands, and makes the attempts that are due.
    pub fn attempt(&mut self, new: Vec<(Peer, Address)>, now: Instant) {
        for (peer, address) in new {
            let ips = interfaces::worth_trying(
                &self.interfaces,
                &address.ips,
                self.shared.peers.is_intra_node(peer),
            );
            let errand = Errand {
                untried: ips
                    .into_iter()
                    .map(|ip| SocketAddr::new(ip, address.port))
                    .collect(),
                address,
                next_at: now,
                under_way: 0,
                retries: 0,
                failures: Vec::new(),
            };
            if matches!(
                self.shared.state.lock().connections[&peer].line,
                Line::Pending
            ) {
                self.errands.insert(peer, errand);
            }
        }
        let due = self
            .errands
            .iter_mut()
            .filter(|(_, errand)| errand.next_at <= now);
        let due = due.filter_map(|(&peer, errand)| {
            let at = errand.untried.pop_front()?;
            errand.next_at = now + STAGGER;
            errand.under_way += 1;
            Some((peer, at, errand.address.key, errand.address.reply))
        });
        for (peer, at, key, reply) in due.collect::<Vec<_>>() {
            let (role, greeting) = (
                Role::Calling { peer, at, reply },
                self.greeting(key, Greeting::CARRY),
            );
            let stream = sentinel::open(at, self.shared.timeout);
            if let Err(error) = stream.and_then(|stream| self.add(stream, role, Some(greeting))) {
                self.attempt_failed(peer, at, &error);
            }
        }
    }

    fn attempt_failed(&mut self, peer: Peer, at: SocketAddr, error: &io::Error) {
        let Some(errand) = self.errands.get_mut(&peer) else {
            return;
        };
        errand.under_way -= 1;
        if is_hang_up(error) && errand.retries < MOST_RETRIES {
            errand.retries += 1;
            errand.untried.push_back(at);
            return;
        }
        errand.next_at = Instant::now();
        errand.failures.push(format!("{at}: {error}"));
        if errand.under_way == 0 && errand.untried.is_empty() {
            let cause = format!(
                "cannot connect ({}); check the firewall, or name an interface with -iface",
                errand.failures.join("; ")
            );
            self.errands.remove(&peer);
            self.shared.report(self.shared.peers.lost(peer, cause));
        }
    }

    pub fn has_sentinel(&self, peer: Peer) -> bool {
        self.watched.contains(&peer)
    }

    pub fn post_sentinel(&mut self, peer: Peer, since: Instant) {
        let state = self.shared.state.lock();
        let Some(Ok(far_end)) = state.connections[&peer]
            .line
            .stream()
            .map(TcpStream::peer_addr)
        else {
            return;
        };
        drop(state);
        let address = self.shared.peers.address(peer, "");
        let Ok(address) = address.and_then(|bytes| Address::decode(&bytes)) else {
            return;
        };
        let at = (far_end.ip().to_canonical(), address.port).into();
        let (role, greeting) = (
            Role::Watching(peer, since),
            self.greeting(address.key, Greeting::WATCH),
        );
        let stream = sentinel::open(at, self.shared.timeout);
        match stream.and_then(|stream| self.add(stream, role, Some(greeting))) {
            Ok(_) => drop(self.watched.insert(peer)),
            Err(error) => self.sentinel_failed(peer, since, &error),
        }
    }

    /// Unless the link has been silent for long, the next look posts another sentinel. If the peer's
    /// kernel answered, the line itself will tell whether the peer has died.
    fn sentinel_failed(&mut self, peer: Peer, since: Instant, error: &io::Error) {
        use ErrorKind::{HostUnreachable, NetworkDown, NetworkUnreachable, TimedOut};
        let is_silent = matches!(
            error.kind(),
            HostUnreachable | NetworkDown | NetworkUnreachable | TimedOut
        );
        self.watched.remove(&peer);
        let mut state = self.shared.state.lock();
        state.is_looking = true;
        let is_open = state.connections[&peer].line.stream().is_some();
        drop(state);
        if is_open && is_silent && since.elapsed() >= self.shared.timeout / 2 {
            self.shared.report(self.shared.peers.lost(peer, error));
        }
    }

    /// Goes on with a call whose socket has had an event. Says whether a line has opened.
    pub fn advance(&mut self, key: usize) -> bool {
        let Some(call) = self.calls.get_mut(key) else {
            return false;
        };
        let (role, heard) = (call.role, call.converse());
        let greeting = call.heard;
        match (role, heard) {
            (_, Ok(false)) => {}
            (Role::Unproven, Ok(true)) if greeting.shows(&self.shared.address.key) => {
                return self.answer(key, greeting);
            }
            (Role::Unproven | Role::Watched, _) => drop(self.remove(key)),
            (Role::Calling { peer, at, reply }, heard) => {
                let stream = self.remove(key).stream;
                let error = match heard {
                    Err(error) => error,
                    Ok(_) if !greeting.shows(&reply) => {
                        io::Error::other("a process outside this job answered")
                    }
                    Ok(_) if greeting.purpose == Greeting::CARRY => return self.open(peer, stream),
                    Ok(_) => {
                        // The connection that will serve is the peer's call, or another of ours.
                        self.errands.remove(&peer);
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

    /// Answers a caller that has shown our key.
    fn answer(
        &mut self,
        key: usize,
        Greeting {
            job, rank, purpose, ..
        }: Greeting,
    ) -> bool {
        if purpose == Greeting::WATCH {
            self.unproven.retain(|&other| other != key);
            let call = &mut self.calls[key];
            (call.role, call.heard_len) = (Role::Watched, 0);
            return self.advance(key);
        }
        let mut stream = self.remove(key).stream;
        let (peers, name) = (&self.shared.peers, Name { job, rank });
        // The lock comes first, so that the number cannot be forgotten before it is used.
        let mut state = self.shared.state.lock();
        // A process that we have not been told of yet calls again.
        let Some(peer) = peers.find(name) else {
            return false;
        };
        let is_wanted = match state
            .connections
            .get(&peer)
            .map(|connection| &connection.line)
        {
            None => true,
            Some(Line::Pending) => name < peers.name(peers.me()),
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
        // With this entry, the caller's thread makes no call of its own.
        state.connections.entry(peer).or_default();
        drop(state);
        self.open(peer, stream)
    }

    /// Drops the calls whose roles are `chosen`.
    fn hang_up(&mut self, chosen: impl Fn(Role) -> bool) {
        let calls = self.calls.iter().filter(|(_, call)| chosen(call.role));
        for key in calls.map(|(key, _)| key).collect::<Vec<_>>() {
            self.remove(key);
        }
    }

    fn stop_calling(&mut self, peer: Peer) {
        self.errands.remove(&peer);
        self.hang_up(|role| matches!(role, Role::Calling { peer: other, .. } if other == peer));
    }

    /// Drops all that concerns `peer`, whose line has closed.
    pub fn release(&mut self, peer: Peer) {
        self.stop_calling(peer);
        if self.watched.remove(&peer) {
            self.hang_up(|role| matches!(role, Role::Watching(other, _) if other == peer));
        }
    }

    fn open(&mut self, peer: Peer, stream: TcpStream) -> bool {
        self.stop_calling(peer);
        if let Err(error) = prepare_for_frames(&stream) {
            self.shared.report(self.shared.peers.lost(peer, error));
        }
        let mut state = self.shared.state.lock();
        state.connections.entry(peer).or_default().line = Line::Open(stream);
        state.opened.push(peer);
        state.is_looking = true;
        drop(state);
        self.shared.announce();
        true
    }
}
