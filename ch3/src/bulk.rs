//! The rest of a long message, where the link can move it without frames.
//!
//! The sender offers that in its header. The receiver answers with the link's cookie in place of a
//! clear-to-send, unless its buffer is scattered or short, or is to be reduced into.
#![allow(unsafe_code)]

use oxmpi_transport::{BodyId, Cookie, Link, Peer};
use slab::Slab;

use crate::transfer::{Role, Stage};
use crate::wire::{Header, Signal};
use crate::{Device, Endpoint};

/// A shorter message gains less from saving the copies than the link's own handshake costs.
const SHORTEST: usize = 128 << 10;

/// The eager part of a message that is offered. It is copied, so it only has to last until the answer.
pub const EAGER_LIMIT: usize = 60 << 10;

/// A matched message whose sender has offered, and has had no answer.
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
    /// By body id.
    moving: Slab<Body>,
    /// Those that arrived before all of their eager part had.
    ahead: Vec<Body>,
}

impl Endpoint {
    /// Notes an offer, for the next flush to answer: only that may call the link.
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
        match self.transfers[body.transfer].role {
            Role::Send { .. } => self.transfers.end(body.transfer, Stage::Done),
            Role::Receive { .. } => {
                self.bodies.ahead.push(body);
                self.join_eager(body.transfer);
            }
        }
    }

    /// Ends a receive if both its eager part and its body are there.
    #[inline(always)]
    pub(crate) fn join_eager(&mut self, receive: u32) {
        let is_whole =
            |body: &Body| body.transfer == receive && body.start == self.transfers[receive].moved;
        if let Some(at) = self.bodies.ahead.iter().position(is_whole) {
            self.bodies.ahead.swap_remove(at);
            self.end_receive(receive);
            self.leave_burst();
        }
    }
}

impl<L: Link<Endpoint>> Device<L> {
    /// Whether to offer a send, which must then wait for its receive.
    #[inline(always)]
    pub(crate) fn should_offer(&mut self, peer: Peer, send: u32) -> bool {
        let transfer = &self.endpoint.transfers[send];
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
        let transfer = &self.endpoint.transfers[body.transfer];
        let is_stored_whole = matches!(transfer.role, Role::Receive { reduction: None })
            && transfer.len <= transfer.buffer.len();
        let start = transfer.buffer.contiguous().filter(|_| is_stored_whole)?;
        let (into, len) = (start.wrapping_add(body.start), transfer.len - body.start);
        let entry = self.endpoint.bodies.moving.vacant_entry();
        // SAFETY: the buffer's maker vouched for it until the receive ends, which the body id does.
        let cookie = unsafe { (self.link.bulk(from)?).expect(from, into, len, entry.key() as _) }?;
        entry.insert(body);
        Some(cookie)
    }

    /// Gives the link the rest of a send whose offer was taken.
    #[cold]
    pub(crate) fn supply(&mut self, to: Peer, send: u32, cookie: Cookie) {
        let transfer = &self.endpoint.transfers[send];
        let (Some(bulk), Some(bytes)) = (self.link.bulk(to), transfer.buffer.contiguous()) else {
            self.endpoint.offender = Some(to);
            return;
        };
        let (start, len) = (transfer.moved, transfer.len - transfer.moved);
        let body_id = (self.endpoint.bodies.moving).insert(Body {
            transfer: send,
            start,
        });
        // SAFETY: the buffer's maker vouched for it until the send ends, which the body id does.
        unsafe { bulk.supply(to, cookie, bytes.wrapping_add(start), len, body_id as _) };
    }

    /// Whether the link is moving any long message's bytes.
    pub(crate) fn has_bodies(&self) -> bool {
        !self.endpoint.bodies.moving.is_empty()
    }
}
