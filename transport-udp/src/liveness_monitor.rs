//! The source that tells a dead peer or a cut link from a peer that is only stopped.
//!
//! Each process listens for TCP on the number of its UDP port. Its kernel answers there whatever
//! the process is doing, so a [`sentinel`], which is an idle connection, fails only if the process
//! has gone or the link is cut. A process that is running also greets each connection with one
//! byte. Repeated greetings from a peer that answers no datagram show that something on the path
//! drops UDP.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use oxmpi_sys::progress::{Next, Waker};
use oxmpi_sys::sentinel;
use oxmpi_transport::Peer;
use rustc_hash::FxHashMap;

use crate::background::Shared;
use crate::network::Finder;

/// The delay before a sentinel is opened, so that a short job opens none and a broken one is not
/// reopened at once.
const PAUSE: Duration = Duration::from_millis(200);

/// How many accepted connections are kept beyond one for each peer. Past that the oldest is closed,
/// and if it was a peer's, the peer opens another.
const SPARE_ACCEPTED: usize = 32;

/// This many greetings, over a third of the time-out, show that datagrams are being dropped.
const GREETINGS: u32 = 4;

/// The first token of an accepted connection. A lower token is twice a peer's number, plus one for
/// its probe connection.
const FIRST_ACCEPTED: usize = usize::MAX / 2;
const LISTENER: Token = Token(usize::MAX);

pub enum Order {
    /// Datagrams now go to this peer, at this address.
    Watch(Peer, SocketAddr),
    /// Find out whether this silent peer is running.
    TcpProbe(Peer),
    /// Stop watching this peer, whose channel is over.
    Release(Peer),
}

#[derive(Clone)]
pub struct Orders {
    queue: mpsc::Sender<Order>,
    pub waker: Waker,
    timeout: Duration,
}

impl Orders {
    pub fn give(&self, order: Order) {
        // The send fails only if the monitor has been dropped, and then needs no orders.
        if self.queue.send(order).is_ok() {
            self.waker.wake();
        }
    }

    pub fn report_silence(&self, peer: Peer, since: Instant, now: Instant) {
        if now - since >= sentinel::look_interval(self.timeout) {
            self.give(Order::TcpProbe(peer));
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// There is no sentinel yet.
    Pausing,
    /// One is connecting to the address in use.
    Trying,
    /// They are connecting to all of the peer's addresses.
    TryingAll,
    Connected,
}

struct Watch {
    address: SocketAddr,
    stage: Stage,
    /// When the stage ends.
    due: Option<Instant>,
    sentinels: Vec<(SocketAddr, TcpStream)>,
    first_failure: Option<io::Error>,
    tcp_probe: Option<TcpStream>,
    /// When the peer first greeted a probe connection during this silence, and how many it has
    /// greeted.
    greetings: Option<(Instant, u32)>,
}

pub struct LivenessMonitor {
    poll: Poll,
    listener: TcpListener,
    /// The connections that it has accepted, by token.
    accepted: BTreeMap<usize, TcpStream>,
    visits: usize,
    orders: mpsc::Receiver<Order>,
    watches: FxHashMap<Peer, Watch>,
    /// When stages end. An entry is stale if its stage has ended early.
    timers: BTreeSet<(Instant, Peer)>,
    finder: Finder,
    timeout: Duration,
}

/// What has become of a connection.
enum Sign {
    Connecting,
    Connected {
        is_greeted: bool,
    },
    /// The other kernel ended it, as it does when the process closes it or exits.
    Ended,
    Failed(io::Error),
}

fn examine(mut stream: &TcpStream) -> Sign {
    let mut is_greeted = false;
    // The greeting, and perhaps the end.
    for _ in 0..2 {
        match stream.read(&mut [0]) {
            Ok(0) => return Sign::Ended,
            Ok(_) => is_greeted = true,
            Err(error) if error.kind() == ErrorKind::ConnectionReset => return Sign::Ended,
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Sign::Failed(error),
            Err(_) => break,
        }
    }
    match stream.peer_addr() {
        Ok(_) => Sign::Connected { is_greeted },
        Err(_) => Sign::Connecting,
    }
}

/// Whether a failure lies with this host, and so says nothing of the peer.
fn is_shortage(error: &io::Error) -> bool {
    use libc::{EADDRNOTAVAIL, EMFILE, ENFILE, ENOBUFS, ENOMEM, ENOSPC};
    matches!(
        error.raw_os_error(),
        Some(EADDRNOTAVAIL | EMFILE | ENFILE | ENOBUFS | ENOMEM | ENOSPC)
    )
}

impl LivenessMonitor {
    pub fn new(
        mut listener: TcpListener,
        finder: Finder,
        timeout: Duration,
    ) -> io::Result<(Self, Orders)> {
        let poll = Poll::new()?;
        poll.registry()
            .register(&mut listener, LISTENER, Interest::READABLE)?;
        let (queue, orders) = mpsc::channel();
        let liveness_monitor = Self {
            poll,
            listener,
            accepted: BTreeMap::new(),
            visits: 0,
            orders,
            watches: FxHashMap::default(),
            timers: BTreeSet::new(),
            finder,
            timeout,
        };
        let orders = Orders {
            queue,
            waker: Waker::default(),
            timeout,
        };
        Ok((liveness_monitor, orders))
    }

    /// The source.
    pub fn poll(&mut self, shared: &Shared) -> Next {
        let mut events = Events::with_capacity(64);
        // After a failure the descriptor is still readable, so the call is repeated.
        let _ = self.poll.poll(&mut events, Some(Duration::ZERO));
        while let Ok(order) = self.orders.try_recv() {
            match order {
                Order::Watch(peer, address) => self.watch(peer, address),
                Order::TcpProbe(peer) => self.tcp_probe(peer),
                Order::Release(peer) => self.release(peer, shared),
            }
        }
        for event in &events {
            match event.token() {
                LISTENER => self.greet(shared),
                // A peer never sends on an accepted connection, so this one has closed or is an
                // outsider's.
                Token(token @ FIRST_ACCEPTED..) => drop(self.accepted.remove(&token)),
                Token(token) if token % 2 == 0 => self.examine_sentinels(token / 2, shared),
                Token(token) => self.examine_tcp_probe(token / 2, shared),
            }
        }
        while let Some((due, peer)) = self.next_timer()
            && due <= Instant::now()
        {
            self.timers.pop_first();
            self.advance(peer, shared);
        }
        Next {
            readable: Some(self.poll.as_raw_fd()),
            within: self.next_timer().map(|(due, _)| due - Instant::now()),
        }
    }

    /// The first timer, once those of stages that ended early are gone.
    fn next_timer(&mut self) -> Option<(Instant, Peer)> {
        loop {
            let &(due, peer) = self.timers.first()?;
            if self.watches.get(&peer).and_then(|it| it.due) == Some(due) {
                return Some((due, peer));
            }
            self.timers.pop_first();
        }
    }

    fn greet(&mut self, shared: &Shared) {
        while let Ok((mut client, _)) = self.listener.accept() {
            // Serve the socket first: a greeting promises that the datagrams which got here have
            // been answered.
            shared.visit(|_| {});
            let _ = client.write(&[1]);
            let token = FIRST_ACCEPTED + self.visits;
            self.visits += 1;
            if (self.poll.registry())
                .register(&mut client, Token(token), Interest::READABLE)
                .is_ok()
            {
                self.accepted.insert(token, client);
            }
            if self.accepted.len() > self.watches.len() + SPARE_ACCEPTED {
                self.accepted.pop_first();
            }
        }
    }

    fn watch(&mut self, peer: Peer, address: SocketAddr) {
        let watch = Watch {
            address,
            stage: Stage::Pausing,
            due: None,
            sentinels: Vec::new(),
            first_failure: None,
            tcp_probe: None,
            greetings: None,
        };
        self.watches.insert(peer, watch);
        self.enter(peer, Stage::Pausing);
    }

    fn release(&mut self, peer: Peer, shared: &Shared) {
        if shared.visit(|station| station.release(peer)) {
            self.watches.remove(&peer);
        }
    }

    fn enter(&mut self, peer: Peer, stage: Stage) {
        let lasts = match stage {
            Stage::Pausing => Some(PAUSE.min(sentinel::look_interval(self.timeout))),
            Stage::Trying => Some(self.timeout / 6),
            Stage::TryingAll | Stage::Connected => None,
        };
        if let Some(watch) = self.watches.get_mut(&peer) {
            (watch.stage, watch.due) = (stage, lasts.map(|lasts| Instant::now() + lasts));
            self.timers.extend(watch.due.map(|due| (due, peer)));
        }
    }

    fn connect(&self, address: SocketAddr, token: usize) -> io::Result<TcpStream> {
        let mut stream = TcpStream::from_std(sentinel::open(address, self.timeout)?);
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll
            .registry()
            .register(&mut stream, Token(token), interest)?;
        Ok(stream)
    }

    /// Goes on from a stage whose time is up, or whose sentinels have all failed.
    fn advance(&mut self, peer: Peer, shared: &Shared) {
        let Some(mut watch) = self.watches.remove(&peer) else {
            return;
        };
        if shared.visit(|station| station.channel(peer).is_over()) {
            return;
        }
        let (stage, addresses) = match watch.stage {
            Stage::Pausing => (Stage::Trying, vec![watch.address]),
            Stage::Trying => {
                let (_, mut others) = self.finder.find(peer).unwrap_or_default();
                others.retain(|&other| other != watch.address);
                (Stage::TryingAll, others)
            }
            Stage::TryingAll | Stage::Connected => {
                let cause = match watch.first_failure {
                    Some(error) if error.kind() != ErrorKind::ConnectionRefused => {
                        format!("no answer from {}: {error}", watch.address.ip())
                    }
                    _ => format!(
                        "the process has gone ({} refuses connections)",
                        watch.address
                    ),
                };
                return shared.visit(|station| station.lose(peer, cause));
            }
        };
        for address in addresses {
            match self.connect(address, 2 * peer) {
                Ok(stream) => watch.sentinels.push((address, stream)),
                Err(error) if is_shortage(&error) && stage == Stage::Trying => {
                    return self.watch(peer, address);
                }
                Err(error) => _ = watch.first_failure.get_or_insert(error),
            }
        }
        let have_all_failed = watch.sentinels.is_empty();
        self.watches.insert(peer, watch);
        self.enter(peer, stage);
        if have_all_failed {
            self.advance(peer, shared);
        }
    }

    fn examine_sentinels(&mut self, peer: Peer, shared: &Shared) {
        let watch = self.watches.get_mut(&peer);
        let Some(watch) = watch.filter(|it| !it.sentinels.is_empty()) else {
            return;
        };
        for (address, stream) in std::mem::take(&mut watch.sentinels) {
            match examine(&stream) {
                Sign::Connecting => watch.sentinels.push((address, stream)),
                Sign::Failed(error) => _ = watch.first_failure.get_or_insert(error),
                Sign::Ended => return self.watch(peer, address),
                Sign::Connected { .. } => {
                    if std::mem::replace(&mut watch.address, address) != address {
                        shared.visit(|station| station.redirect(peer, address));
                        watch.tcp_probe = None;
                    }
                    (watch.sentinels, watch.first_failure) = (vec![(address, stream)], None);
                    return self.enter(peer, Stage::Connected);
                }
            }
        }
        if watch.sentinels.is_empty() {
            self.advance(peer, shared);
        }
    }

    fn tcp_probe(&mut self, peer: Peer) {
        if let Some(watch) = self.watches.get(&peer).filter(|it| it.tcp_probe.is_none()) {
            let tcp_probe = self.connect(watch.address, 2 * peer + 1).ok();
            self.watches
                .entry(peer)
                .and_modify(|it| it.tcp_probe = tcp_probe);
        }
    }

    fn examine_tcp_probe(&mut self, peer: Peer, shared: &Shared) {
        let Some(watch) = self.watches.get_mut(&peer) else {
            return;
        };
        match watch.tcp_probe.as_ref().map(examine) {
            Some(Sign::Connected { is_greeted: true }) => watch.tcp_probe = None,
            Some(Sign::Ended | Sign::Failed(_)) => return watch.tcp_probe = None,
            Some(Sign::Connecting | Sign::Connected { .. }) | None => return,
        }
        shared.visit(|station| {
            let Some(since) = station.channel(peer).sender.silent_since else {
                return;
            };
            watch.greetings.take_if(|(first, _)| *first < since);
            let (first, count) = watch.greetings.get_or_insert((Instant::now(), 0));
            *count += 1;
            if *count >= GREETINGS && first.elapsed() >= self.timeout / 3 {
                let cause = format!(
                    "{} answers by TCP but not by UDP, which a firewall may be dropping",
                    watch.address
                );
                station.lose(peer, cause);
            }
        });
    }
}
