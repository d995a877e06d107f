//! Connects the socket to the channels of the peers that this process has communicated with.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use oxmpi_transport::{Bursts, CUT_UNIT, MAX_HEAD, Name, Peer, Peers, Sent, Sink, UNCUT};
use rustc_hash::FxHashMap;
use socket2::SockAddr;

use crate::frames::{self, Damaged, MAX_BODY, PREFIX, Reader};
use crate::liveness_monitor::{Order, Orders};
use crate::outbox::Outbox;
use crate::reliable::{Channel, Payload, earlier};
use crate::socket::{self, Arrival, Socket};
use crate::statistics::{Calls, Traffic};
use crate::wire::{Datagram, Header};

/// Held frames go out when they come to this many bytes.
const MOST_HELD: usize = 24 << 10;
/// A body waits for more room, rather than be cut shorter than this.
const SHORTEST_CUT: usize = 64 << 10;
/// One poll takes at most this many trains from the socket.
const TRAINS_PER_POLL: usize = 32;
/// When the channels' buffers come to more than this, each is freed as soon as it is empty.
const KEPT_BUFFERS: usize = 32 << 20;

/// The room that a frame with a body of `len` bytes waits for.
fn room_for(len: usize) -> usize {
    PREFIX + MAX_HEAD + len.min(SHORTEST_CUT)
}

/// A peer that this process has dealt with.
struct Remote {
    peer: Peer,
    name: Name,
    /// The secret of the end that was contacted first, so it can answer without reading a card.
    key: u64,
    target: SockAddr,
    channel: Channel,
    reader: Reader,
    bursts: Bursts,
    /// Its part of [`Station::footprint`].
    footprint: usize,
    /// Why the peer was lost, if that was not an error at the time. It becomes one at the next send
    /// to it.
    deferred_loss: Option<String>,
    /// Whether the caller waits for room.
    is_blocked: bool,
    /// Whether the caller waits for unsent bytes to go.
    is_awaited: bool,
    /// How many bytes at the end of the stream are of a long frame that overran the peer's window.
    blocked_frame: usize,
    is_held: bool,
    is_timed: bool,
    is_unread: bool,
    /// Whether the channel is over, and the liveness monitor will not ask about it again.
    is_released: bool,
}

/// Adds `index` to `list`, unless `is_listed` says that it is there.
fn enlist(is_listed: &mut bool, list: &mut impl Extend<usize>, index: usize) {
    if !std::mem::replace(is_listed, true) {
        list.extend([index]);
    }
}

/// The peer that was lost, and why.
pub type Loss = (Peer, String);

pub struct Station {
    socket: Arc<Socket>,
    peers: Peers,
    /// Not known before the start.
    name: Name,
    key: u64,
    window: usize,
    orders: Orders,
    remotes: Vec<Remote>,
    /// The indexes of forgotten remotes, for new ones to reuse.
    vacant: Vec<usize>,
    by_peer: FxHashMap<Peer, usize>,
    by_name: FxHashMap<Name, usize>,
    /// The remotes with frames held back.
    pub held: Vec<usize>,
    /// The remotes that may have a deadline.
    timed: Vec<usize>,
    /// The remotes with bytes that arrived while nobody was polling.
    unread: VecDeque<usize>,
    /// When [`Self::serve`] must next be called, if no datagram comes first. No remote has an
    /// earlier deadline than this.
    pub deadline: Option<Instant>,
    /// Counts the flushes, each of which ends a burst.
    flushes: u64,
    inbox: Box<[u8]>,
    outbox: Outbox,
    footprint: usize,
    traffic: Traffic,
    /// Whether a blocked or awaited remote has moved on since [`Self::take_news`].
    has_room: bool,
    is_closing: bool,
    loss: Option<Loss>,
}

impl Station {
    pub fn new(socket: Arc<Socket>, peers: Peers, key: u64, window: usize, orders: Orders) -> Self {
        Self {
            outbox: Outbox::new(socket.clone()),
            socket,
            name: Name { job: 0, rank: 0 },
            peers,
            key,
            window,
            orders,
            remotes: Vec::new(),
            vacant: Vec::new(),
            by_peer: FxHashMap::default(),
            by_name: FxHashMap::default(),
            held: Vec::new(),
            timed: Vec::new(),
            unread: VecDeque::new(),
            deadline: None,
            flushes: 0,
            inbox: vec![0; 64 << 10].into(),
            footprint: 0,
            traffic: Traffic::default(),
            has_room: false,
            is_closing: false,
            loss: None,
        }
    }

    pub fn start(&mut self) {
        self.name = self.peers.name(self.peers.me());
    }

    /// Makes a channel to `peer`, unless there is one, and returns its index.
    pub fn meet(&mut self, peer: Peer, key: u64, address: SocketAddr) -> usize {
        if let Some(&index) = self.by_peer.get(&peer) {
            return index;
        }
        let name = self.peers.name(peer);
        let datagram = socket::longest_datagram(address).unwrap_or(socket::SAFE_DATAGRAM);
        let mut channel = Channel::new(self.window, datagram);
        if self.is_closing {
            channel.close();
        }
        let remote = Remote {
            peer,
            name,
            key,
            target: self.socket.target(address),
            channel,
            reader: Reader::default(),
            bursts: Bursts::default(),
            footprint: 0,
            deferred_loss: None,
            is_blocked: false,
            is_awaited: false,
            blocked_frame: 0,
            is_held: false,
            is_timed: false,
            is_unread: false,
            is_released: false,
        };
        let index = self.vacant.pop().unwrap_or(self.remotes.len());
        match self.remotes.get_mut(index) {
            Some(old) => self.footprint -= std::mem::replace(old, remote).footprint,
            None => self.remotes.push(remote),
        }
        self.by_peer.insert(peer, index);
        self.by_name.insert(name, index);
        self.orders.give(Order::Watch(peer, address));
        index
    }

    pub fn has_room(&mut self, to: Peer, len: usize) -> bool {
        let index = self.by_peer.get(&to).copied();
        self.loss.is_none() && index.is_none_or(|index| self.fits(index, len))
    }

    fn fits(&mut self, index: usize, len: usize) -> bool {
        let remote = &mut self.remotes[index];
        let fits = remote.channel.room() >= room_for(len);
        remote.is_blocked |= !fits;
        fits
    }

    /// Takes a frame if there is room. Returns `None` if there is no channel to the peer yet.
    pub fn send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Option<Sent> {
        let index = *self.by_peer.get(&to)?;
        if let Some(cause) = self.remotes[index].deferred_loss.take() {
            self.report_loss(index, cause);
        }
        if self.loss.is_some() || !self.fits(index, body.len()) {
            return Some(Sent::Busy);
        }
        let remote = &mut self.remotes[index];
        let room = (remote.channel.room() - PREFIX - head.len()).min(MAX_BODY);
        let len = if body.len() <= room {
            body.len()
        } else {
            room - room % CUT_UNIT
        };
        remote.channel.write(&frames::prefix(head.len(), len));
        remote.channel.write(head);
        let may_hold = remote.channel.sender.unsent() + len < MOST_HELD;
        if may_hold && remote.bursts.holds(self.flushes, Instant::now) {
            remote.channel.write(&body[..len]);
            enlist(&mut remote.is_held, &mut self.held, index);
        } else {
            self.stream(index, &body[..len], Instant::now());
            (self.remotes[index].bursts).note_write(self.flushes, Instant::now());
        }
        let remote = &mut self.remotes[index];
        remote.blocked_frame = match remote.channel.sender.is_past_limit() && len > UNCUT {
            true => PREFIX + head.len() + len,
            false => 0,
        };
        Some(Sent::Took(len))
    }

    /// Whether `wait` is true of the channel to `to`. If so, the channel's next progress wakes the
    /// caller.
    fn awaits(&mut self, to: Peer, wait: impl Fn(&Remote) -> bool) -> bool {
        self.by_peer.get(&to).is_some_and(|&index| {
            let remote = &mut self.remotes[index];
            let must_wait = wait(remote);
            remote.is_awaited |= must_wait;
            must_wait
        })
    }

    pub fn is_blocked(&mut self, to: Peer) -> bool {
        self.awaits(to, |remote| remote.channel.sender.is_past_limit())
    }

    pub fn is_flushed(&mut self, to: Peer) -> bool {
        !self.awaits(to, |remote| match remote.channel.sender.is_past_limit() {
            true => remote.channel.sender.unsent() > remote.blocked_frame,
            false => remote.channel.sender.unsent() > 0,
        })
    }

    /// Sends `body` a train at a time, while each is still in the cache.
    fn stream(&mut self, index: usize, mut body: &[u8], now: Instant) {
        loop {
            let channel = &mut self.remotes[index].channel;
            let load = Outbox::trainload(channel.sender.payload());
            let (piece, rest) =
                body.split_at(body.len().min(load - channel.sender.unsent() % load));
            channel.write(piece);
            self.transmit(index, now);
            self.outbox.send();
            if rest.is_empty() {
                return;
            }
            body = rest;
        }
    }

    /// Gathers what one channel has to send, and notes what it then waits for.
    fn transmit(&mut self, index: usize, now: Instant) {
        let remote = &mut self.remotes[index];
        self.outbox.turn();
        let output = |mut header: Header, payload: Payload<'_>| {
            (header.key, header.job, header.rank) = (remote.key, self.name.job, self.name.rank);
            self.outbox.put(&remote.target, &header, payload);
        };
        remote.channel.transmit(now, output, &mut self.traffic);
        if let Some(deadline) = remote.channel.deadline() {
            self.deadline = earlier(self.deadline, Some(deadline));
            enlist(&mut remote.is_timed, &mut self.timed, index);
        }
        if remote.is_blocked && remote.channel.room() >= room_for(usize::MAX) {
            (remote.is_blocked, self.has_room) = (false, true);
        }
        self.has_room |= std::mem::take(&mut remote.is_awaited);
        if self.footprint > KEPT_BUFFERS || remote.channel.is_over() {
            remote.channel.shrink();
        }
        self.footprint -= std::mem::replace(&mut remote.footprint, remote.channel.footprint());
        self.footprint += remote.footprint;
    }

    /// Sends the frames that were held back.
    pub fn flush(&mut self) {
        self.flushes += 1;
        if self.held.is_empty() {
            return;
        }
        let now = Instant::now();
        while let Some(index) = self.held.pop() {
            self.remotes[index].is_held = false;
            self.remotes[index].bursts.note_flush(now);
            self.transmit(index, now);
        }
        self.outbox.send();
    }

    /// Does all that is due, and says if anything came. Without a `sink`, frames are kept for one.
    pub fn serve<'a>(&mut self, mut sink: Option<&mut (dyn Sink + 'a)>) -> bool {
        self.flush();
        let mut any = sink
            .as_deref_mut()
            .is_some_and(|sink| self.deliver_unread(sink));
        let mut inbox = std::mem::take(&mut self.inbox);
        for _ in 0..TRAINS_PER_POLL {
            let Some(arrival) = self.socket.receive(&mut inbox) else {
                break;
            };
            let (is_ours, is_paused) =
                self.take_train(&mut inbox[..arrival.len], &arrival, sink.as_deref_mut());
            any |= is_ours;
            if is_paused {
                break;
            }
        }
        self.inbox = inbox;
        if let Some(deadline) = self.deadline
            && let now = Instant::now()
            && deadline <= now
        {
            self.run_timers(now);
        }
        any
    }

    /// Says if the train was from a peer, and if the sink asked for a pause.
    fn take_train<'a>(
        &mut self,
        mut train: &mut [u8],
        arrival: &Arrival,
        mut sink: Option<&mut (dyn Sink + 'a)>,
    ) -> (bool, bool) {
        let now = Instant::now();
        let (mut sender, mut is_paused) = (None, false);
        while !train.is_empty() {
            let before = train.len();
            let datagram = Datagram::take(&mut train, arrival.segment);
            let count = datagram.map_or(1, |it| it.count);
            let index = datagram.and_then(|it| self.identify(&it.header, &arrival.from));
            // A train comes from one socket, so it has one sender.
            let index = index.filter(|&it| it == *sender.get_or_insert(it));
            let Some((datagram, index)) = datagram.zip(index) else {
                self.traffic.rejected += count;
                continue;
            };
            self.traffic.datagrams_received += count;
            self.traffic.bytes_received += (before - train.len()) as u64;
            let remote = &mut self.remotes[index];
            let data = (remote.channel).receive(now, &datagram, sink.is_some(), &mut self.traffic);
            if let Some(sink) = sink.as_deref_mut() {
                let outcome = remote.reader.feed(data, remote.peer, sink);
                is_paused |= self.check(index, outcome);
            }
        }
        if let Some(index) = sender {
            let remote = &mut self.remotes[index];
            if remote.channel.receiver.unread() > 0 {
                match sink {
                    Some(sink) => is_paused |= self.deliver(index, sink),
                    None => enlist(&mut remote.is_unread, &mut self.unread, index),
                }
            }
            self.transmit(index, now);
            self.outbox.send();
        }
        (sender.is_some(), is_paused)
    }

    /// The remote that sent a datagram, if it knows a secret.
    fn identify(&mut self, header: &Header, from: &SockAddr) -> Option<usize> {
        if let Some(&index) = self.by_name.get(&header.sender()) {
            return [self.key, self.remotes[index].key]
                .contains(&header.key)
                .then_some(index);
        }
        if header.key != self.key || header.sender() == self.name {
            return None;
        }
        let (peer, mut address) = (self.peers.find(header.sender())?, from.as_socket()?);
        address.set_ip(address.ip().to_canonical());
        Some(self.meet(peer, self.key, address))
    }

    fn deliver_unread(&mut self, sink: &mut dyn Sink) -> bool {
        let any = !self.unread.is_empty();
        while let Some(index) = self.unread.pop_front() {
            self.remotes[index].is_unread = false;
            let is_paused = self.deliver(index, sink);
            self.transmit(index, Instant::now());
            if is_paused {
                break;
            }
        }
        self.outbox.send();
        any
    }

    /// Gives `sink` what a channel has kept, and says if that asked for a pause.
    fn deliver(&mut self, index: usize, sink: &mut dyn Sink) -> bool {
        let remote = &mut self.remotes[index];
        let mut feed = |part: &[u8]| remote.reader.feed(part, remote.peer, sink);
        let read = |[front, back]: [&[u8]; 2]| Ok(feed(front)? | feed(back)?);
        let outcome = remote.channel.receiver.read(read);
        self.check(index, outcome)
    }

    fn check(&mut self, index: usize, outcome: Result<bool, Damaged>) -> bool {
        outcome.unwrap_or_else(|Damaged| {
            let peer = self.remotes[index].peer;
            self.loss
                .get_or_insert((peer, "it sent a damaged message".into()));
            true
        })
    }

    fn run_timers(&mut self, now: Instant) {
        self.deadline = None;
        for index in std::mem::take(&mut self.timed) {
            let remote = &mut self.remotes[index];
            remote.is_timed = false;
            let is_due = remote.channel.deadline().is_some_and(|due| due <= now);
            if let Some(since) = remote.channel.sender.silent_since.filter(|_| is_due) {
                self.orders.report_silence(remote.peer, since, now);
            }
            self.transmit(index, now);
        }
        self.outbox.send();
    }

    /// Whether a poll would now give a frame or a fault, or a blocked send would succeed. The last
    /// is said only once.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_room) || !self.unread.is_empty() || self.loss.is_some()
    }

    /// The first failure, once all that arrived before it has been delivered.
    pub fn loss(&self) -> Option<&Loss> {
        self.loss.as_ref().filter(|_| self.unread.is_empty())
    }

    pub fn channel(&self, peer: Peer) -> &Channel {
        &self.remotes[self.by_peer[&peer]].channel
    }

    /// Sends to `peer` by another of its addresses from now on.
    pub fn redirect(&mut self, peer: Peer, address: SocketAddr) {
        self.remotes[self.by_peer[&peer]].target = self.socket.target(address);
    }

    /// Gives up on `peer`. That is not an error if it has left, or lacks only our FIN.
    pub fn lose(&mut self, peer: Peer, cause: String) {
        let index = self.by_peer[&peer];
        let channel = &self.remotes[index].channel;
        if !(channel.is_over() || self.is_closing && channel.is_drained()) {
            self.report_loss(index, cause);
        }
        self.remotes[index].channel.abandon();
        self.transmit(index, Instant::now());
        self.outbox.send();
    }

    fn report_loss(&mut self, index: usize, cause: String) {
        let remote = &mut self.remotes[index];
        if self.peers.has_parted(remote.peer) {
            remote.deferred_loss = Some(cause);
        } else {
            self.loss.get_or_insert((remote.peer, cause));
        }
    }

    pub fn can_forget(&self, peer: Peer) -> bool {
        let Some(remote) = self.by_peer.get(&peer).map(|&index| &self.remotes[index]) else {
            return true;
        };
        if remote.channel.is_over() && !remote.is_released {
            self.orders.give(Order::Release(peer));
        }
        remote.is_released && remote.channel.receiver.unread() == 0
    }

    /// Says whether the liveness monitor may stop watching `peer`, and notes it if so. It may not
    /// if its order was for an earlier process with that number.
    pub fn release(&mut self, peer: Peer) -> bool {
        self.by_peer.get(&peer).is_none_or(|&index| {
            let remote = &mut self.remotes[index];
            remote.is_released = remote.channel.is_over();
            remote.is_released
        })
    }

    pub fn forget(&mut self, peer: Peer) {
        let Some(index) = self.by_peer.remove(&peer) else {
            return;
        };
        self.by_name.remove(&self.remotes[index].name);
        self.held.retain(|&other| other != index);
        self.timed.retain(|&other| other != index);
        self.unread.retain(|&other| other != index);
        self.vacant.push(index);
    }

    /// Starts to close every channel.
    pub fn close(&mut self) {
        self.is_closing = true;
        let now = Instant::now();
        for index in 0..self.remotes.len() {
            self.remotes[index].channel.close();
            self.transmit(index, now);
        }
        self.outbox.send();
    }

    pub fn is_closed(&self) -> bool {
        self.remotes.iter().all(|remote| remote.channel.is_over())
    }

    pub fn statistics(&self) -> (Calls, Traffic) {
        (self.outbox.calls, self.traffic)
    }
}
