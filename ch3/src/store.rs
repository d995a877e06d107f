//! Unexpected messages whose bytes are, or were, moved by a receive transfer. There are two kinds:
//! those that the pool buffers for a sender that is out of credit, and those that a withdrawn
//! receive puts back.

use oxmpi_datatype::Buffer;
use oxmpi_transport::{Link, Peer};
use rustc_hash::FxHashMap;

use crate::endpoint::{Place, UnexpectedMessage};
use crate::transfer::{OnCompletion, Role, Stage};
use crate::wire::Header;
use crate::{Device, Endpoint, Id, Outcome};

#[derive(Default)]
pub struct Stores {
    /// By transfer: the unexpected message that it is fetching.
    filling: FxHashMap<u32, u32>,
    /// By receive: the message that it matched while that was still being fetched.
    waiting: FxHashMap<u32, u32>,
}

impl Endpoint {
    /// Tells the sender of an unexpected rendezvous message to send the rest now.
    pub(crate) fn fetch(&mut self, message: u32) {
        let unexpected = &mut self.unexpected_messages[message as usize];
        let (from, arrival, header) = (unexpected.from, unexpected.arrival, unexpected.header);
        let eager_part = std::mem::take(&mut unexpected.bytes);
        unexpected.header = Header::whole(header.envelope, header.label, header.len as usize);
        unexpected.is_filling = true;
        self.cancellable.remove(&(from, header.transfer()));
        // The receive has an empty buffer, so all of the message is kept as its excess.
        let transfer = (self.transfers).new_receive(header.envelope, 0, Buffer::empty(), None);
        let room = Vec::with_capacity(header.len as usize);
        self.transfers.excess.insert(transfer, room);
        self.stores.filling.insert(transfer, message);
        let unlabelled = Header { label: 0, ..header };
        self.pair(transfer, from, arrival, unlabelled, &eager_part);
        self.spares.give_back(eager_part);
        self.transfers.slots[transfer].on_completion = OnCompletion::Forget;
        if self.transfers.slots[transfer].is_over() {
            self.end_receive(transfer);
        }
    }

    /// Ends a receive whose last bytes have arrived.
    #[inline(always)]
    pub(crate) fn end_receive(&mut self, receive: u32) {
        if self.stores.filling.is_empty() || !self.store(receive) {
            self.transfers.end(receive, Stage::Done);
        }
    }

    /// Gives a complete transfer's bytes to the unexpected message that it was for, if there is one.
    #[cold]
    fn store(&mut self, transfer: u32) -> bool {
        let Some(message) = self.stores.filling.remove(&transfer) else {
            return false;
        };
        let unexpected = &mut self.unexpected_messages[message as usize];
        (unexpected.bytes, unexpected.is_filling) = (self.transfers.take_message(transfer), false);
        self.transfers.end(transfer, Stage::Cancelled);
        if let Place::Matched(receive) = unexpected.place {
            self.stores.waiting.remove(&receive);
            self.pair_unexpected(receive, message);
        }
        true
    }

    /// Makes a receive wait for an unexpected message that another transfer is still fetching.
    #[cold]
    pub(crate) fn await_store(&mut self, receive: u32, message: u32) {
        self.unexpected_messages[message as usize].place = Place::Matched(receive);
        self.transfers.slots[receive].stage = Stage::Moving;
        self.stores.waiting.insert(receive, message);
    }

    /// Frees the excess bytes of an abandoned transfer, unless they belong to a message that was
    /// put back.
    pub(crate) fn stop_keeping_excess(&mut self, transfer: u32) {
        if !self.transfers.excess.is_empty() && !self.stores.filling.contains_key(&transfer) {
            self.transfers.excess.remove(&transfer);
        }
    }

    /// Makes the message of a matched receive unexpected again, unless some of it has been lost.
    fn unmatch(&mut self, receive: u32) -> Option<u32> {
        if let Some(message) = self.stores.waiting.remove(&receive) {
            self.transfers.end(receive, Stage::Cancelled);
            return Some(message);
        }
        if self.stores.filling.contains_key(&receive) || !self.transfers.has_kept_all(receive) {
            return None;
        }
        let transfer = &self.transfers.slots[receive];
        let label = Some(transfer.label).filter(|&it| it != Outcome::CUT);
        let header = Header::whole(transfer.envelope, label.unwrap_or(0), transfer.len);
        let mut unexpected = UnexpectedMessage::new(header, transfer.from as Peer, transfer.order);
        // Its credit went back when it matched.
        (unexpected.charge, unexpected.is_filling) = (0, transfer.stage == Stage::Moving);
        if !unexpected.is_filling {
            unexpected.bytes = self.transfers.take_message(receive);
            self.transfers.slots[receive].stage = Stage::Cancelled;
        }
        let is_filling = unexpected.is_filling;
        let message = self.add_unexpected(unexpected);
        if is_filling {
            self.stores.filling.insert(receive, message);
        }
        Some(message)
    }

    /// Gives a message to the oldest posted receive that accepts it, or else its old place in the queue.
    fn put_back(&mut self, message: u32) {
        let unexpected = &mut self.unexpected_messages[message as usize];
        unexpected.place = Place::Queued;
        match self.posted.take(unexpected.header.envelope) {
            Some(receive) => self.pair_unexpected(receive, message),
            None => {
                (self.unexpected).put_back(unexpected.header.envelope, message, unexpected.arrival)
            }
        }
    }
}

impl<L: Link<Endpoint>> Device<L> {
    /// From now on, a receive keeps the bytes that its buffer has no room for until it is finished,
    /// so that [`Self::withdraw`] can put back a message that was too long for it.
    pub fn keep_excess(&mut self) {
        self.endpoint.transfers.keeps_excess = true;
    }

    /// As [`Self::cancel`], but also cancels a receive that has matched. Its message goes to the
    /// next receive that accepts it, ahead of those that arrived later. The buffer may have been
    /// written, and stays in use until the receive is done. A receive that reduces is left to
    /// complete.
    pub fn withdraw(&mut self, id: Id) {
        let transfer = &self.endpoint.transfers.slots[id.0];
        match (&transfer.role, transfer.stage) {
            (Role::Receive { reduction: None }, Stage::Moving | Stage::Done) => {
                if let Some(message) = self.endpoint.unmatch(id.0) {
                    self.endpoint.put_back(message);
                    self.flush();
                }
            }
            _ => self.cancel(id),
        }
    }
}
