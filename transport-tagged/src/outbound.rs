//! Packing frames and sending packets.

use std::time::Instant;

use bytemuck::bytes_of;
use oxmpi_transport::{CUT_UNIT, Fault, Peer, Sent, UNCUT};

use crate::engine::{Engine, Operation, RouteId};
use crate::packet::{self, FRAMING, HEADER, Header, kind};
use crate::{Message, Posted, Vendor};

const SPARE_BUFFERS: usize = 32;

/// Sharing a packet gains little for a longer body.
const LONGEST_HELD: usize = 16 << 10;

impl<V: Vendor> Engine<V> {
    pub fn recycle_out(&mut self, mut buffer: Vec<u8>) {
        if self.spare_out.len() < SPARE_BUFFERS {
            buffer.clear();
            self.spare_out.push(buffer);
        }
    }

    /// An empty packet, with room for its header.
    fn blank(&mut self) -> Vec<u8> {
        let mut packet = self.spare_out.pop().unwrap_or_default();
        packet.extend_from_slice(&[0; HEADER]);
        packet
    }

    pub fn has_room(&mut self, to: Peer) -> bool {
        let id = self.route_to(to);
        self.is_open(id)
    }

    /// A library may keep a pending send until it is next called, so only one that has ended has left.
    pub fn is_flushed(&mut self, to: Peer) -> bool {
        let id = self.route_to(to);
        let route = &self.routes[id];
        // A send to a peer that has gone may never end.
        route.open.is_empty() && route.sending_frames == 0 || route.may_vanish || route.is_ending()
    }

    /// The last packet may overrun the window.
    fn is_open(&self, id: RouteId) -> bool {
        let route = &self.routes[id];
        (route.spent.wrapping_sub(route.repaid) < self.window || route.is_ending())
            && !self.has_failed()
    }

    pub fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        let id = self.route_to(to);
        if !self.is_open(id) {
            return Sent::Busy;
        }
        if self.routes[id].is_ending() {
            return Sent::Took(body.len());
        }
        let longest = (self.limits.packet - HEADER - FRAMING) / CUT_UNIT * CUT_UNIT;
        debug_assert!(longest >= UNCUT);
        let body = &body[..body.len().min(longest)];
        if self.routes[id].open.len() + FRAMING + body.len() > self.limits.packet {
            self.seal_in_burst(id);
        }
        if self.routes[id].open.is_empty() {
            self.routes[id].open = self.blank();
        }
        packet::append_frame(&mut self.routes[id].open, head, body);
        if body.len() <= LONGEST_HELD && self.should_hold(id) {
            self.list(id);
        } else {
            self.seal_in_burst(id);
        }
        Sent::Took(body.len())
    }

    fn should_hold(&mut self, id: RouteId) -> bool {
        let route = &mut self.routes[id];
        !route.unsent.is_empty()
            || self.limits.is_send_costly && route.bursts.holds(self.flushes, Instant::now)
    }

    /// Sends the open packet while the caller is still sending frames.
    fn seal_in_burst(&mut self, id: RouteId) {
        self.seal(id);
        if self.limits.is_send_costly {
            (self.routes[id].bursts).note_write(self.flushes, Instant::now());
        }
    }

    /// Sends the open packet, if there is one.
    fn seal(&mut self, id: RouteId) {
        let route = &mut self.routes[id];
        if route.open.is_empty() {
            return;
        }
        let packet = std::mem::take(&mut route.open);
        route.sending_frames += 1;
        route.spent = route.spent.wrapping_add(packet::cost(packet.len()));
        let mut kind = kind::FRAMES;
        if route.spent.wrapping_sub(route.asked_at) >= self.window / 4 {
            route.asked_at = route.spent;
            kind = kind::FRAMES_FOR_ACK;
        }
        self.send_packet(id, kind, packet);
    }

    pub fn send_bare(&mut self, id: RouteId, kind: u32) {
        let packet = self.blank();
        self.send_packet(id, kind, packet);
    }

    fn send_packet(&mut self, id: RouteId, kind: u32, mut packet: Vec<u8>) {
        let route = &mut self.routes[id];
        let header = Header {
            job: self.me.job,
            rank: self.me.rank,
            kind,
            number: route.next_out,
            consumed: route.consumed,
        };
        if kind <= kind::NOTICE {
            route.next_out = route.next_out.wrapping_add(1);
        }
        (route.owes_ack, route.reported) = (false, route.consumed);
        packet[..HEADER].copy_from_slice(bytes_of(&header));
        let (start, len) = (packet.as_mut_ptr(), packet.len());
        let message = Message {
            tag: packet::TAG,
            start,
            len,
            token: self.begin(Operation::PacketOut(id, packet)),
            is_last: kind == kind::GOODBYE,
            access: None,
        };
        self.send(id, message);
    }

    /// Sends the message of an operation that has begun, now or when the library has room.
    pub fn send(&mut self, id: RouteId, message: Message) {
        self.sending += 1;
        let route = &mut self.routes[id];
        route.sending += 1;
        if !route.unsent.is_empty() || !self.post(id, message) {
            self.routes[id].unsent.push_back(message);
            self.list(id);
        }
    }

    /// Tries to post a send. Returns false if the library was busy, so that it must be tried again.
    fn post(&mut self, id: RouteId, message: Message) -> bool {
        if self.routes[id].connection.is_none()
            && !self.is_futile(id)
            && let Err(error) = self.connect(id)
        {
            self.give_up(id, error);
        }
        if !self.is_futile(id)
            && let Some(connection) = &mut self.routes[id].connection
        {
            // SAFETY: the operation owns a packet's memory, and a body's was guaranteed by its
            // caller.
            let posted = unsafe {
                match message
                    .access
                    .and_then(|it| Some((it, self.vendor.rdma()?)))
                {
                    Some((access, rdma)) => rdma.access(connection, access, message),
                    None => self.vendor.send(connection, message),
                }
            };
            match posted {
                Ok(Posted::Busy) => return false,
                Ok(Posted::Pending) => return true,
                Ok(Posted::Done) => {}
                // A peer cannot have left normally yet: it waits for our goodbye, which is our last
                // send.
                Err(error) => self.give_up(id, error),
            }
        }
        self.end(message.token, Ok(message.len));
        true
    }

    fn is_futile(&self, id: RouteId) -> bool {
        self.has_failed() || self.routes[id].is_abandoned
    }

    /// Makes the library's connection, unless there is one or the route is ending.
    pub fn ensure_connected(&mut self, to: Peer) -> Result<RouteId, Fault> {
        let id = self.route_to(to);
        let route = &self.routes[id];
        if route.connection.is_none()
            && !route.is_ending()
            && !self.is_futile(id)
            && !self.is_closed
        {
            self.connect(id)?;
        }
        Ok(id)
    }

    #[cold]
    fn connect(&mut self, id: RouteId) -> Result<(), Fault> {
        let peer = self.routes[id].peer;
        let connection = self.vendor.connect(peer, &self.peers.address(peer, "")?)?;
        self.routes[id].connection = Some(connection);
        Ok(())
    }

    /// Does the pending work of the queued routes.
    pub fn attend(&mut self) {
        self.flushes += 1;
        let mut at = 0;
        while let Some(&id) = self.listed.get(at) {
            self.attend_to(id);
            let route = &mut self.routes[id];
            route.is_listed = !route.unsent.is_empty();
            if route.is_listed {
                at += 1;
            } else {
                self.listed.swap_remove(at);
            }
        }
    }

    fn attend_to(&mut self, id: RouteId) {
        while let Some(&message) = self.routes[id].unsent.front() {
            if !self.post(id, message) {
                return;
            }
            self.routes[id].unsent.pop_front();
        }
        let route = &mut self.routes[id];
        if self.limits.is_send_costly && !route.open.is_empty() {
            route.bursts.note_flush(Instant::now());
        }
        self.seal(id);
        let route = &mut self.routes[id];
        if !route.is_ending() {
            if std::mem::take(&mut route.owes_probe) {
                self.send_bare(id, kind::PROBE);
            } else if route.owes_ack {
                self.send_bare(id, kind::ACK);
            }
        }
        self.part(id);
    }
}
