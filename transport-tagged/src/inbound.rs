//! Receiving packets, putting them in order, and delivering their frames.

use oxmpi_transport::{Flow, Sink};

use crate::engine::{Engine, Operation, RouteId};
use crate::packet::{self, HEADER, Header, kind};
use crate::{Message, Vendor};

/// How many receives of packets stay posted. The library keeps any further packets itself.
const RECEIVES: usize = 16;

/// A packet whose frames are due.
pub struct Arrival {
    route: RouteId,
    packet: Vec<u8>,
    /// Where the next frame starts.
    at: usize,
    wants_ack: bool,
}

impl<V: Vendor> Engine<V> {
    /// Replaces the receives that have ended.
    pub fn listen(&mut self) {
        while self.listening < RECEIVES {
            let len = self.limits.packet;
            let mut buffer = (self.spare_in.pop()).unwrap_or_else(|| Vec::with_capacity(len));
            // These go first, so that bodies cannot take all the library's room for receives.
            let start = buffer.as_mut_ptr();
            let token = self.begin(Operation::PacketIn(buffer));
            self.unposted.push_front(Message {
                tag: packet::TAG,
                start,
                len,
                token,
                is_last: false,
                access: None,
            });
            self.listening += 1;
        }
        self.post_receives();
    }

    fn recycle_in(&mut self, mut buffer: Vec<u8>) {
        if buffer.capacity() >= self.limits.packet && self.spare_in.len() < RECEIVES {
            buffer.clear();
            self.spare_in.push(buffer);
        }
    }

    /// Shrinks a packet that must wait, so that it takes no more memory than it counts for in its
    /// sender's window.
    fn shrunk(&mut self, packet: Vec<u8>) -> Vec<u8> {
        if packet.len() >= packet.capacity() / 2 {
            return packet;
        }
        let copy = packet.clone();
        self.recycle_in(packet);
        copy
    }

    /// Shrinks the arrivals from index `first` on.
    pub fn shrink_arrivals(&mut self, first: usize) {
        for at in first..self.arrivals.len() {
            let packet = std::mem::take(&mut self.arrivals[at].packet);
            self.arrivals[at].packet = self.shrunk(packet);
        }
    }

    /// Takes a buffer into which the library has put `len` bytes.
    pub fn accept(&mut self, mut packet: Vec<u8>, len: usize) {
        if len > self.limits.packet {
            return self
                .fail("the network's library received more bytes than it was given room for");
        }
        // SAFETY: the capacity is at least the limit, and the library has written this much.
        unsafe { packet.set_len(len) };
        let known = Header::read(&packet).and_then(|it| Some((it, self.route_from(it.sender())?)));
        // It may be a stray, meant for a process that had this address before.
        let Some((header, id)) = known else {
            return self.recycle_in(packet);
        };
        let route = &mut self.routes[id];
        route.silences = 0;
        route.has_spoken = true;
        route.repay(header.consumed);
        match header.kind {
            kind::ACK => {}
            kind::NOTICE_ACK => route.awaits_note = false,
            kind::PROBE => {
                route.owes_ack = true;
                self.list(id);
            }
            _ => {
                if !route.incoming.is_next(header.number) {
                    packet = self.shrunk(packet);
                }
                self.routes[id].incoming.insert(header.number, packet);
                return self.accept_in_order(id);
            }
        }
        self.recycle_in(packet);
    }

    fn accept_in_order(&mut self, id: RouteId) {
        while let Some(packet) = self.routes[id].incoming.next() {
            match Header::read(&packet).map(|header| header.kind) {
                Some(kind @ (kind::FRAMES | kind::FRAMES_FOR_ACK)) => {
                    self.arrivals.push_back(Arrival {
                        route: id,
                        packet,
                        at: HEADER,
                        wants_ack: kind == kind::FRAMES_FOR_ACK,
                    })
                }
                Some(kind::GOODBYE) => {
                    self.routes[id].heard_goodbye = true;
                    self.list(id);
                }
                Some(kind::NOTICE) => {
                    self.routes[id].may_vanish = true;
                    // If we have said goodbye, that serves as the acknowledgement.
                    if !self.routes[id].is_ending() {
                        self.send_bare(id, kind::NOTICE_ACK);
                    }
                }
                _ => self.lose(id, "it sent a packet of an unknown kind"),
            }
        }
    }

    /// Delivers frames until the sink has had enough, or a bound is reached.
    pub fn deliver(&mut self, sink: &mut dyn Sink) {
        for _ in 0..RECEIVES {
            let Some(arrival) = self.arrivals.front_mut() else {
                return;
            };
            let id = arrival.route;
            let from = self.routes[id].peer;
            let mut frames = &arrival.packet[arrival.at..];
            let mut flow = Flow::Continue;
            while flow == Flow::Continue && !frames.is_empty() {
                let Some((head, body)) = packet::next_frame(&mut frames) else {
                    return self.fail("a damaged packet arrived");
                };
                flow = sink.deliver(from, head, body);
            }
            arrival.at = arrival.packet.len() - frames.len();
            if let Some(arrival) = self.arrivals.pop_front_if(|it| it.at == it.packet.len()) {
                self.consume(arrival);
            }
            if flow == Flow::Pause {
                return;
            }
        }
    }

    fn consume(&mut self, arrival: Arrival) {
        let route = &mut self.routes[arrival.route];
        route.consumed = (route.consumed).wrapping_add(packet::cost(arrival.packet.len()));
        if arrival.wants_ack {
            route.owes_ack = true;
            // While the sender has room, defer the acknowledgement: a reply may carry it for free.
            if route.consumed.wrapping_sub(route.reported) < self.window / 2 {
                self.deferred.push(arrival.route);
            } else {
                self.list(arrival.route);
            }
        }
        self.recycle_in(arrival.packet);
    }
}
