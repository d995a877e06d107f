//! Ordered frames out of unordered packets, with no I/O.
//!
//! A sender may be [`WINDOW`] packets ahead of what its receiver has delivered. Beyond that it
//! needs a clear-to-send, so a long body never piles up in a rank that is not receiving it.

use std::collections::VecDeque;

use oxmpi_transport::{CUT_UNIT, Flow, MAX_HEAD, Peer, ReorderBuffer, Sent, Sink, UNCUT};
use rustc_hash::FxHashMap;

use crate::packet::{Handler, Packet, Rank};

/// The longest payload, where the conduit allows that much.
pub const PACKET: usize = 16 << 10;

const HEAD_ROOM: usize = MAX_HEAD.next_multiple_of(CUT_UNIT);

/// A start packet must hold a body that may not be cut.
pub const SHORTEST_PACKET: usize = HEAD_ROOM + UNCUT;

const WINDOW: u32 = 64;

/// The index of the argument that holds the channel's generation, in every packet.
const GENERATION: usize = 2;

/// One row of the connection table. The counts are of packets, and wrap.
#[derive(Default)]
struct Connection {
    sent: u32,
    /// How many of our packets the peer has reported as delivered.
    cleared: u32,
    has_asked: bool,
    is_done: bool,
    incoming: ReorderBuffer<Packet>,
    delivered: u32,
    /// The count of delivered packets that we last reported to the peer.
    granted: u32,
    is_asked: bool,
}

impl Connection {
    fn room(&self) -> u32 {
        WINDOW.saturating_sub(self.sent.wrapping_sub(self.cleared))
    }

    /// Asks for more window when half is left, so that the answer comes while the rest is sent.
    fn ask(&mut self, node: Rank) -> Option<Packet> {
        let is_due = !self.has_asked && self.room() <= WINDOW / 2;
        self.has_asked |= is_due;
        is_due.then(|| Packet::bare(node, Handler::ReloadOrDone, 0))
    }

    fn grant(&mut self, node: Rank, handler: Handler) -> Option<Packet> {
        let is_due = self.is_asked && self.delivered.wrapping_sub(self.granted) >= WINDOW / 4;
        is_due.then(|| {
            (self.is_asked, self.granted) = (false, self.delivered);
            Packet::bare(node, handler, self.granted)
        })
    }
}

#[derive(Default)]
pub struct Channel {
    connections: FxHashMap<Rank, Connection>,
    /// Requests for GASNet. A handler may not send them itself.
    outbox: Vec<Packet>,
    due: VecDeque<Packet>,
    /// Whether a sender has got room since the last delivery.
    has_new_room: bool,
    is_closed: bool,
    /// The generation: how often the channel has been opened. A packet of an earlier one may still
    /// arrive.
    generation: u32,
}

impl Channel {
    /// Forgets everything. Every node must have done so before any sends.
    pub fn open(&mut self) {
        *self = Self {
            generation: self.generation + 1,
            ..Self::default()
        };
    }

    pub fn has_requests(&self) -> bool {
        !self.outbox.is_empty()
    }

    pub fn take_requests(&mut self) -> Vec<Packet> {
        let mut requests = std::mem::take(&mut self.outbox);
        (requests.iter_mut()).for_each(|request| request.arguments[GENERATION] = self.generation);
        requests
    }

    pub fn has_room(&self, to: Rank) -> bool {
        (self.connections.get(&to)).is_none_or(|it| it.is_done || it.room() > 0)
    }

    /// Whether [`Self::deliver`] would say that something happened.
    pub fn has_news(&self) -> bool {
        self.has_new_room || !self.due.is_empty()
    }

    /// Queues as much of a frame as the window allows, in payloads of at most `longest` bytes.
    pub fn send(&mut self, to: Rank, head: &[u8], body: &[u8], longest: usize) -> Sent {
        let connection = self.connections.entry(to).or_default();
        if connection.is_done {
            return Sent::Took(body.len());
        }
        let Some(continuations) = connection.room().checked_sub(1) else {
            return Sent::Busy;
        };
        let longest = longest - longest % CUT_UNIT;
        let (first, rest) = body.split_at(body.len().min(longest - HEAD_ROOM));
        let rest = &rest[..rest.len().min(continuations as usize * longest)];
        let start = (Handler::Start, [head, first].concat());
        let parts = (rest.chunks(longest)).map(|part| (Handler::Continuation, part.to_vec()));
        for (handler, payload) in std::iter::once(start).chain(parts) {
            self.outbox.push(Packet {
                node: to,
                handler,
                arguments: [connection.sent, head.len() as u32, 0],
                payload,
            });
            connection.sent = connection.sent.wrapping_add(1);
        }
        self.outbox.extend(connection.ask(to));
        Sent::Took(first.len() + rest.len())
    }

    /// The body of a handler. It returns the reply, if there is one.
    pub fn receive(&mut self, packet: Packet) -> Option<Packet> {
        if packet.arguments[GENERATION] != self.generation {
            return None;
        }
        let (node, argument) = (packet.node, packet.arguments[0]);
        let connection = self.connections.entry(node).or_default();
        match packet.handler {
            Handler::Start | Handler::Continuation => {
                connection.incoming.insert(argument, packet);
                self.due.extend(&mut connection.incoming);
                if self.is_closed {
                    while self.take().is_some() {}
                }
            }
            Handler::ClearToSend | Handler::ReloadReply => {
                (connection.cleared, connection.has_asked) = (argument, false);
                self.outbox.extend(connection.ask(node));
                self.has_new_room = true;
            }
            Handler::ReloadOrDone if argument == 1 => {
                connection.is_done = true;
                self.has_new_room = true;
            }
            Handler::ReloadOrDone => {
                connection.is_asked = true;
                let mut reply = connection.grant(node, Handler::ReloadReply)?;
                reply.arguments[GENERATION] = self.generation;
                return Some(reply);
            }
            Handler::Exchange => unreachable!("the exchange has its own mailbox"),
        }
        None
    }

    fn take(&mut self) -> Option<Packet> {
        let packet = self.due.pop_front()?;
        let connection = self.connections.entry(packet.node).or_default();
        connection.delivered = connection.delivered.wrapping_add(1);
        (self.outbox).extend(connection.grant(packet.node, Handler::ClearToSend));
        Some(packet)
    }

    /// Delivers a bounded number of packets, and says whether anything has happened.
    pub fn deliver(&mut self, sink: &mut dyn Sink) -> bool {
        let has_news = self.has_news();
        self.has_new_room = false;
        for packet in std::iter::from_fn(|| self.take()).take(WINDOW as usize) {
            let from = packet.node as Peer;
            let flow = if packet.handler == Handler::Start {
                let (head, body) = packet.payload.split_at(packet.arguments[1] as usize);
                sink.deliver(from, head, body)
            } else {
                sink.extend(from, &packet.payload)
            };
            if flow == Flow::Pause {
                break;
            }
        }
        has_news
    }

    /// Tells the peers not to wait for a clear-to-send, and drops what arrives from now on.
    pub fn close(&mut self) {
        self.is_closed = true;
        while self.take().is_some() {}
        let done = |&node| Packet::bare(node, Handler::ReloadOrDone, 1);
        self.outbox.extend(self.connections.keys().map(done));
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[derive(Default)]
    struct Frames(Vec<(Vec<u8>, Vec<u8>)>);

    impl Sink for Frames {
        fn deliver(&mut self, _from: Peer, head: &[u8], body: &[u8]) -> Flow {
            self.0.push((head.to_vec(), body.to_vec()));
            Flow::Pause
        }

        fn extend(&mut self, _from: Peer, part: &[u8]) -> Flow {
            let body = &mut self.0.last_mut().unwrap().1;
            assert!(body.len().is_multiple_of(CUT_UNIT));
            body.extend(part);
            Flow::Continue
        }
    }

    /// Two ends, and a wire that holds any packet for any time.
    #[derive(Default)]
    struct Pair {
        ends: [Channel; 2],
        wire: Vec<Packet>,
    }

    impl Pair {
        fn move_one(&mut self, chance: &mut Rng) -> bool {
            (self.wire).extend(self.ends.iter_mut().flat_map(Channel::take_requests));
            if self.wire.is_empty() {
                return false;
            }
            let mut packet = self.wire.swap_remove(chance.usize(..self.wire.len()));
            let to = packet.node;
            packet.node = 1 - to;
            self.wire.extend(self.ends[to as usize].receive(packet));
            true
        }
    }

    #[test]
    fn frames_survive_any_order_and_the_wrap_of_their_numbers() {
        for seed in 0..20 {
            let mut chance = Rng::with_seed(seed);
            let mut pair = Pair::default();
            let near_wrap = u32::MAX - 100;
            for (end, other) in pair.ends.iter_mut().zip([1, 0]) {
                let it = end.connections.entry(other).or_default();
                [it.sent, it.cleared, it.delivered, it.granted] = [near_wrap; 4];
                it.incoming = ReorderBuffer::starting_at(near_wrap);
            }
            let longest = chance.usize(SHORTEST_PACKET..2 * SHORTEST_PACKET);
            let bytes: Vec<_> = (0..100_000).map(|at| (at % 251) as u8).collect();
            let (mut sent, mut got) = (Frames::default(), Frames::default());
            while sent.0.len() < 100 {
                let head = &bytes[sent.0.len()..][..chance.usize(..=MAX_HEAD)];
                let len = chance.usize(..bytes.len()) >> chance.u32(..17);
                let body = &bytes[bytes.len() - len..];
                if let Sent::Took(took) = pair.ends[0].send(1, head, body, longest) {
                    assert!(took == len || took >= UNCUT && took.is_multiple_of(CUT_UNIT));
                    sent.0.push((head.to_vec(), body[..took].to_vec()));
                }
                for _ in 0..chance.u32(..8) {
                    pair.move_one(&mut chance);
                }
                pair.ends[1].deliver(&mut got);
            }
            while pair.move_one(&mut chance) || pair.ends[1].deliver(&mut got) {}
            assert!(sent.0 == got.0, "seed {seed}");
        }
    }

    #[test]
    fn a_sender_waits_for_a_receiver_until_that_delivers_or_closes() {
        let (mut pair, mut chance) = (Pair::default(), Rng::with_seed(1));
        let mut fill = |pair: &mut Pair| {
            while pair.move_one(&mut chance) {}
            let mut count = 0;
            while count < 1000 && pair.ends[0].send(1, &[], &[], PACKET) != Sent::Busy {
                while pair.move_one(&mut chance) {}
                count += 1;
            }
            count
        };
        assert_eq!(fill(&mut pair), WINDOW);
        while pair.ends[1].deliver(&mut Frames::default()) {}
        assert_eq!(fill(&mut pair), WINDOW);
        pair.ends[1].close();
        assert_eq!(fill(&mut pair), 1000);

        pair.ends[1].close();
        pair.wire.extend(pair.ends[1].take_requests());
        pair.ends.iter_mut().for_each(Channel::open);
        assert_eq!(fill(&mut pair), WINDOW, "an old goodbye is ignored");
    }
}
