//! The state of a network, and the handling of its library's events.

use std::collections::VecDeque;
use std::fmt::Display;
use std::time::Instant;

use oxmpi_transport::{Fault, Name, Peer, Peers, Setup};
use rustc_hash::FxHashMap;
use slab::Slab;

use crate::bodies::Bodies;
use crate::inbound::Arrival;
use crate::packet::HEADER;
use crate::route::Route;
use crate::{CallError, Event, Limits, Message, Posted, Rdma, Token, Vendor};

/// The flow-control windows of all of a rank's peers add up to this, as long as each stays within
/// the bounds below.
const ALL_WINDOWS: usize = 64 << 20;
const WIDEST_WINDOW: usize = 2 << 20;
const FEWEST_PACKETS: usize = 4;

/// Indexes [`Engine::routes`].
pub type RouteId = usize;

/// A send or a receive that has not ended. Its token is one more than its key.
pub enum Operation {
    /// The buffer is empty, and its capacity is being filled.
    PacketIn(Vec<u8>),
    PacketOut(RouteId, Vec<u8>),
    PieceIn {
        route: RouteId,
        body: usize,
        len: usize,
    },
    PieceOut {
        route: RouteId,
        body: usize,
    },
}

pub struct Engine<V: Vendor> {
    pub vendor: V,
    pub limits: Limits,
    pub peers: Peers,
    pub me: Name,
    pub window: u32,
    pub routes: Vec<Route<Option<V::Connection>>>,
    /// The indexes of forgotten routes, for new ones to reuse.
    vacant: Vec<RouteId>,
    by_peer: FxHashMap<Peer, RouteId>,
    by_name: FxHashMap<Name, RouteId>,
    /// The routes that have something to do.
    pub listed: Vec<RouteId>,
    /// The routes whose acknowledgements can wait until the library is next driven or armed.
    pub deferred: Vec<RouteId>,
    pub operations: Slab<Operation>,
    /// Receives that the library was too busy for.
    pub unposted: VecDeque<Message>,
    /// How many receives of packets there are among the operations.
    pub listening: usize,
    /// How many sends there are among them.
    pub sending: usize,
    /// Packets that are next in order from their senders.
    pub arrivals: VecDeque<Arrival>,
    pub spare_in: Vec<Vec<u8>>,
    pub spare_out: Vec<Vec<u8>>,
    pub bodies: Bodies,
    events: Vec<Event>,
    /// How often the program has polled.
    pub polls: u64,
    /// How often held frames have been due to go, which ends a burst.
    pub flushes: u64,
    /// The first failure. Nothing moves after it.
    fault: Option<String>,
    pub is_closing: bool,
    pub is_closed: bool,
}

impl<V: Vendor> Engine<V> {
    pub fn new(vendor: V, setup: &Setup) -> Self {
        let limits = vendor.limits();
        let window = (ALL_WINDOWS / setup.ranks.max(1)).min(WIDEST_WINDOW);
        Self {
            vendor,
            limits,
            peers: setup.peers.clone(),
            me: Name { job: 0, rank: 0 },
            window: window.max(FEWEST_PACKETS * limits.packet) as u32,
            routes: Vec::new(),
            vacant: Vec::new(),
            by_peer: FxHashMap::default(),
            by_name: FxHashMap::default(),
            listed: Vec::new(),
            deferred: Vec::new(),
            operations: Slab::new(),
            unposted: VecDeque::new(),
            listening: 0,
            sending: 0,
            arrivals: VecDeque::new(),
            spare_in: Vec::new(),
            spare_out: Vec::new(),
            bodies: Bodies::default(),
            events: Vec::new(),
            polls: 0,
            flushes: 0,
            fault: None,
            is_closing: false,
            is_closed: false,
        }
    }

    pub fn route_to(&mut self, peer: Peer) -> RouteId {
        *self.by_peer.entry(peer).or_insert_with(|| {
            let id = self.vacant.pop().unwrap_or(self.routes.len());
            if id == self.routes.len() {
                self.routes.push(Route::default());
            }
            self.routes[id].peer = peer;
            id
        })
    }

    pub fn can_forget(&self, peer: Peer) -> bool {
        self.by_peer
            .get(&peer)
            .is_none_or(|&id| self.routes[id].is_over() && self.arrivals.is_empty())
    }

    pub fn forget(&mut self, peer: Peer) {
        let Some(id) = self.by_peer.remove(&peer) else {
            return;
        };
        self.by_name.retain(|_, other| *other != id);
        for list in [&mut self.listed, &mut self.deferred] {
            list.retain(|&other| other != id);
        }
        self.routes[id] = Route::default();
        self.vacant.push(id);
    }

    pub fn route_from(&mut self, name: Name) -> Option<RouteId> {
        if let Some(&id) = self.by_name.get(&name) {
            return Some(id);
        }
        let id = self.route_to(self.peers.find(name)?);
        self.by_name.insert(name, id);
        Some(id)
    }

    /// Queues a route for [`Self::attend`].
    pub fn list(&mut self, id: RouteId) {
        if !std::mem::replace(&mut self.routes[id].is_listed, true) {
            self.listed.push(id);
        }
    }

    pub fn begin(&mut self, operation: Operation) -> Token {
        self.operations.insert(operation) + 1
    }

    /// The library's puts and gets, while it is open.
    pub fn rdma(&mut self) -> Option<&mut dyn Rdma<V::Connection>> {
        self.vendor.rdma().filter(|_| !self.is_closed)
    }

    pub fn has_failed(&self) -> bool {
        self.fault.is_some()
    }

    pub fn check(&self) -> Result<(), Fault> {
        self.fault.as_deref().map_or(Ok(()), |it| Err(it.into()))
    }

    #[cold]
    pub fn fail(&mut self, cause: impl Display) {
        if self.fault.is_none() {
            let here = self.peers.describe(self.peers.me());
            self.fault = Some(format!("the network of {here} is down: {cause}"));
        }
    }

    /// Handles a broken connection. That is not an error once the peer has said goodbye.
    #[cold]
    pub fn lose(&mut self, id: RouteId, cause: impl Display) {
        let route = &mut self.routes[id];
        if route.heard_goodbye && route.expecting == 0 {
            return;
        }
        if route.said_goodbye {
            // Its goodbye may be waiting in the library, behind other packets.
            (route.trouble).get_or_insert_with(|| (Instant::now(), cause.to_string()));
        } else {
            self.give_up(id, cause);
        }
    }

    #[cold]
    pub fn give_up(&mut self, id: RouteId, cause: impl Display) {
        if self.routes[id].may_vanish || self.peers.has_parted(self.routes[id].peer) {
            let route = &mut self.routes[id];
            (route.heard_goodbye, route.is_abandoned) = (true, true);
            self.list(id);
        } else if self.fault.is_none() {
            self.fault = Some(self.peers.lost(self.routes[id].peer, cause).to_string());
        }
    }

    /// Posts receives, in order, until the library is busy.
    pub fn post_receives(&mut self) {
        while let Some(&message) = self.unposted.front()
            && !self.has_failed()
        {
            // SAFETY: the operation owns a packet's memory, and a body's was guaranteed by its
            // caller.
            match unsafe { self.vendor.receive(message) } {
                Ok(Posted::Busy) => return,
                Ok(_) => drop(self.unposted.pop_front()),
                Err(error) => self.fail(error),
            }
        }
    }

    /// Gives the library all that is waiting for it.
    pub fn catch_up(&mut self) {
        self.listen();
        while let Some(id) = self.deferred.pop() {
            self.list(id);
        }
        self.attend();
    }

    /// Drives the library once, and says whether anything happened.
    pub fn drive(&mut self) -> bool {
        self.catch_up();
        if self.has_failed() {
            return false;
        }
        if let Err(error) = self.vendor.progress(&mut self.events) {
            self.fail(error);
        }
        if self.events.is_empty() {
            return false;
        }
        let mut events = std::mem::take(&mut self.events);
        // Handle the completions first: a goodbye among them makes a later failure harmless.
        for event in &events {
            if let Event::Done { token, len } = *event {
                self.end(token, Ok(len));
            }
        }
        for event in events.drain(..) {
            match event {
                Event::Done { .. } | Event::Working => {}
                Event::Failed { token, error } => self.end(token, Err(error)),
                Event::Lost { peer, error } => {
                    let id = self.route_to(peer);
                    self.lose(id, error);
                }
            }
        }
        self.events = events;
        self.attend();
        true
    }

    /// Retires an operation.
    pub fn end(&mut self, token: Token, outcome: Result<usize, CallError>) {
        let Some(operation) = self.operations.try_remove(token.wrapping_sub(1)) else {
            return self.fail("the network's library completed an operation that was not pending");
        };
        match operation {
            Operation::PacketIn(buffer) => {
                self.listening -= 1;
                match outcome {
                    Ok(len) => self.accept(buffer, len),
                    Err(error) => self.fail(error),
                }
            }
            Operation::PacketOut(route, buffer) => {
                self.routes[route].sending_frames -= usize::from(buffer.len() > HEADER);
                self.recycle_out(buffer);
                self.end_send(route, outcome);
            }
            Operation::PieceOut { route, body } => {
                self.end_send(route, outcome);
                self.end_piece(route, body);
            }
            Operation::PieceIn { route, body, len } => {
                match outcome {
                    Ok(got) if got == len => {}
                    Ok(got) => self.lose(route, format_args!("{got} of {len} bytes arrived")),
                    Err(error) => self.lose(route, error),
                }
                self.routes[route].expecting -= 1;
                self.bodies.expecting -= 1;
                self.end_piece(route, body);
            }
        }
    }

    fn end_send(&mut self, id: RouteId, outcome: Result<usize, CallError>) {
        self.sending -= 1;
        self.routes[id].sending -= 1;
        if let Err(error) = outcome {
            self.lose(id, error);
        }
        if self.is_closing || self.routes[id].is_ending() {
            self.list(id);
        }
    }

    /// Whether a poll would give the program something.
    pub fn has_news(&self) -> bool {
        !self.arrivals.is_empty() || !self.bodies.finished.is_empty() || self.has_failed()
    }

    /// Whether something waits for the library to be called again, which no event may announce.
    pub fn has_backlog(&self) -> bool {
        !self.listed.is_empty() || !self.unposted.is_empty()
    }

    /// Whether data is known to be on its way.
    pub fn is_under_way(&self) -> bool {
        self.has_backlog() || self.sending > 0 || self.bodies.expecting > 0
    }
}

impl<V: Vendor> Drop for Engine<V> {
    /// Closes the endpoint first, so that the library is done with the buffers before they are
    /// freed.
    fn drop(&mut self) {
        self.release();
    }
}
