//! The zero-copy rendezvous: a link that has `Bulk` moves the rest of a long message without
//! frames.
//!
//! The sender offers this in its header. The receiver accepts by answering with the link's cookie
//! in place of a clear-to-send. It declines if its buffer is scattered or too short, or if the
//! message is to be reduced into it.
//!
//! An access to a peer's memory is a transfer that has only such a body.
#![allow(unsafe_code)]

use oxmpi_datatype::Buffer;
use oxmpi_transport::{Access, BodyId, Cookie, Link, Peer};
use slab::Slab;

use crate::transfer::{Role, Stage, Transfer};
use crate::wire::{Header, Signal};
use crate::{Device, Endpoint, Id};

/// The shortest message that is offered. Below this, the link's handshake costs more than the
/// copies that it saves.
const SHORTEST: usize = 128 << 10;

/// The eager part of an offered message. It is copied, so it is only long enough to keep the link
/// busy until the answer comes.
pub const EAGER_LIMIT: usize = 60 << 10;

/// An offer whose message has been matched, and which has not been answered yet.
struct Offer {
    from: Peer,
    sender: u32,
    body: Body,
}

/// A transfer's bytes from `start` on.
#[derive(Clone, Copy)]
struct Body {
    transfer: u32,
    start: usize,
}

#[derive(Default)]
pub struct Bodies {
    offers: Vec<Offer>,
    /// The bodies that the link is moving, indexed by body id.
    moving: Slab<Body>,
    /// Bodies that arrived before all of their message's eager part had.
    ahead: Vec<Body>,
}

impl Endpoint {
    /// Records an offer for the next flush to answer, since the endpoint cannot call the link.
    #[cold]
    pub(crate) fn note_offer(&mut self, from: Peer, header: Header, receive: u32) {
        let body = Body {
            transfer: receive,
            start: header.eager_len as usize,
        };
        let sender = header.transfer();
        self.bodies.offers.push(Offer { from, sender, body });
        self.queue_to(from);
        self.transfers.pause = true;
    }

    pub(crate) fn end_body(&mut self, body_id: BodyId) {
        let body = self.bodies.moving.remove(body_id as usize);
        match self.transfers.slots[body.transfer].role {
            Role::Send { .. } => self.transfers.end(body.transfer, Stage::Done),
            Role::Receive { .. } => {
                self.bodies.ahead.push(body);
                self.join_eager(body.transfer);
            }
        }
    }

    /// Completes a receive if both its eager part and its body have arrived.
    #[inline(always)]
    pub(crate) fn join_eager(&mut self, receive: u32) {
        let is_whole = |body: &Body| {
            body.transfer == receive && body.start == self.transfers.slots[receive].moved
        };
        if let Some(at) = self.bodies.ahead.iter().position(is_whole) {
            self.bodies.ahead.swap_remove(at);
            self.end_receive(receive);
            self.leave_burst();
        }
    }
}

impl<L: Link<Endpoint>> Device<L> {
    /// Whether to offer to send by `Bulk`. Such a send must wait for its receive.
    #[inline(always)]
    pub(crate) fn should_offer(&mut self, peer: Peer, send: u32) -> bool {
        let transfer = &self.endpoint.transfers.slots[send];
        transfer.len >= SHORTEST
            && self.link.bulk(peer).is_some()
            && transfer.buffer.contiguous().is_some()
    }

    #[inline(always)]
    pub(crate) fn answer_offers(&mut self) {
        if !self.endpoint.bodies.offers.is_empty() {
            self.answer_each_offer();
        }
    }

    #[cold]
    fn answer_each_offer(&mut self) {
        for Offer { from, sender, body } in std::mem::take(&mut self.endpoint.bodies.offers) {
            let receiver = body.transfer;
            let answer = match self.expect(from, body) {
                Some(cookie) => Signal::Expect { sender, cookie },
                None => Signal::ClearToSend { sender, receiver },
            };
            self.endpoint.queue_to(from).signals.push_back(answer);
        }
    }

    fn expect(&mut self, from: Peer, body: Body) -> Option<Cookie> {
        let transfer = self.endpoint.transfers.slots.get(body.transfer)?;
        let is_stored_whole = matches!(transfer.role, Role::Receive { reduction: None })
            && transfer.len <= transfer.buffer.len();
        let start = transfer.buffer.contiguous().filter(|_| is_stored_whole)?;
        let (into, len) = (start.wrapping_add(body.start), transfer.len - body.start);
        let entry = self.endpoint.bodies.moving.vacant_entry();
        // SAFETY: the buffer is valid until the receive completes, which it does only once the link
        // has returned the body id.
        let cookie = unsafe { (self.link.bulk(from)?).expect(from, into, len, entry.key() as _) }?;
        entry.insert(body);
        Some(cookie)
    }

    /// Gives the link the rest of a send whose offer was accepted.
    #[cold]
    pub(crate) fn supply(&mut self, to: Peer, send: u32, cookie: Cookie) {
        let transfer = &self.endpoint.transfers.slots[send];
        let (Some(bulk), Some(bytes)) = (self.link.bulk(to), transfer.buffer.contiguous()) else {
            self.endpoint.faulty_peer = Some(to);
            return;
        };
        let (start, len) = (transfer.moved, transfer.len - transfer.moved);
        let body_id = (self.endpoint.bodies.moving).insert(Body {
            transfer: send,
            start,
        });
        // SAFETY: the buffer is valid until the send completes, which it does only once the link
        // has returned the body id.
        unsafe { bulk.supply(to, cookie, bytes.wrapping_add(start), len, body_id as _) };
    }

    /// Starts a put or a get by the link's [`RemoteMemory`](oxmpi_transport::RemoteMemory). `None` means that
    /// there is none, or that `own` is empty or scattered.
    ///
    /// # Safety
    /// The region must be attached for `peer`, and hold the bytes.
    pub unsafe fn access(&mut self, peer: Peer, access: Access, own: &Buffer) -> Option<Id> {
        let (start, len) = (own.contiguous().filter(|_| !own.is_empty())?, own.len());
        let memory = self.link.remote_memory(peer)?;
        let transfer = self.endpoint.transfers.slots.insert(|| Transfer {
            len,
            stage: Stage::Moving,
            role: Role::Send {
                peer: peer as u32,
                eager_len: 0,
                awaits: None,
                receiver: None,
                is_flushed: true,
            },
            ..Transfer::vacant(len)
        });
        let body_id = (self.endpoint.bodies.moving).insert(Body { transfer, start: 0 });
        // SAFETY: the caller guarantees the region. The buffer is valid until the transfer completes,
        // which it does only once the link has returned the body id.
        unsafe { memory.access(peer, access, start, len, body_id as _) };
        Some(Id(transfer))
    }

    /// Whether the link is moving any long message's bytes.
    pub(crate) fn has_bodies(&self) -> bool {
        !self.endpoint.bodies.moving.is_empty()
    }
}
