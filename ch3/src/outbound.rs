//! The sending half of the protocol: moves what is queued onto the link.
#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::bytes_of;
use oxmpi_datatype::Buffer;
use oxmpi_transport::{CUT_UNIT, Link, Peer, Sent, UNCUT};

use crate::connection::{Queued, cost};
use crate::transfer::{Receiver, Role, Stage};
use crate::wire::{Header, Labelled, Signal};
use crate::{Device, Endpoint, WaitReason, bulk};

/// Programs rely on messages up to this length being buffered, so the last quarter of the credit is
/// kept for them.
const ALWAYS_BUFFERED: usize = 16 << 10;
/// Scattered data is packed a piece at a time, and a message takes about this many pieces. Shorter
/// ones would let the receiver start sooner, and longer ones would cost less for each byte.
const PIECES: usize = 16;
pub const SHORTEST_PIECE: usize = 8 << 10;
pub const LONGEST_PIECE: usize = 32 << 10;
/// One flush sends this many frames of rendezvous data to a peer, and then lets the device receive.
const CLEARED_FRAMES: usize = 2;

#[repr(align(64))]
pub struct PackedPiece(pub [u8; LONGEST_PIECE]);

/// The bytes of a buffer, if it is contiguous.
#[inline(always)]
pub fn as_slice(buffer: &Buffer) -> Option<&[u8]> {
    if buffer.is_empty() {
        return Some(&[]);
    }
    // SAFETY: whoever made the buffer guaranteed these bytes. It is not empty, so the pointer is
    // not null.
    (buffer.contiguous()).map(|start| unsafe { std::slice::from_raw_parts(start, buffer.len()) })
}

impl PackedPiece {
    /// Tries to send a frame with a part of `data`. If the data is scattered, the part must fit in
    /// a piece.
    #[inline(always)]
    pub fn send(
        &mut self,
        link: &mut impl Link<Endpoint>,
        to: Peer,
        head: &[u8],
        data: &Buffer,
        part: Range<usize>,
    ) -> Sent {
        let (len, pack) = (part.len(), |into: &mut [u8]| data.read(part.start, into));
        let body = match as_slice(data) {
            Some(bytes) => &bytes[part.clone()],
            None if link.try_fill(to, head, len, &pack) => return Sent::Took(len),
            None if link.has_room(to, len) => {
                pack(&mut self.0[..len]);
                &self.0[..len]
            }
            None => return Sent::Busy,
        };
        link.try_send(to, head, body)
    }
}

impl<L: Link<Endpoint>> Device<L> {
    /// Sends what the link takes from every queue. Returns whether it took anything.
    #[inline(never)]
    pub(crate) fn flush(&mut self) -> bool {
        self.answer_offers();
        let mut any = false;
        let mut at = 0;
        while let Some(&peer) = self.endpoint.sending_to.get(at) {
            any |= self.flush_to(peer);
            let connection = &mut self.endpoint.connections[peer];
            connection.listed = connection.has_queued();
            if connection.listed {
                at += 1;
            } else {
                self.endpoint.sending_to.swap_remove(at);
            }
        }
        any
    }

    pub(crate) fn flush_to(&mut self, peer: Peer) -> bool {
        let mut any = false;
        let mut cleared_frames = 0;
        loop {
            let connection = &mut self.endpoint.connections[peer];
            let sent = if let Some(signal) = connection.signals.front() {
                let sent = self.link.try_send(peer, &signal.encode(), &[]) != Sent::Busy;
                connection.signals.pop_front_if(|_| sent).is_some()
            } else if let Some(&queued) = connection.backlog.front() {
                match queued {
                    Queued::Message(send) => self.send_eager(peer, send),
                    Queued::Cancel(sender) => {
                        let cancel_message = Signal::Cancel { sender }.encode();
                        let sent = self.link.try_send(peer, &cancel_message, &[]) != Sent::Busy;
                        sent.then(|| connection.dequeue()).is_some()
                    }
                    Queued::Cancelled => {
                        connection.dequeue();
                        true
                    }
                }
            } else if let Some(&send) = connection.cleared.front() {
                cleared_frames += 1;
                cleared_frames <= CLEARED_FRAMES && self.send_rest(peer, send)
            } else {
                false
            };
            if !sent {
                return any;
            }
            any = true;
        }
    }

    /// Sends one frame of a transfer's bytes, up to `end`. Returns whether the link took it.
    fn send_frame(&mut self, peer: Peer, send: u32, head: &[u8], end: usize) -> bool {
        let transfer = &mut self.endpoint.transfers.slots[send];
        let even = (transfer.len / PIECES).next_power_of_two();
        let most = match transfer.buffer.contiguous() {
            Some(_) => usize::MAX,
            None => even.clamp(SHORTEST_PIECE, LONGEST_PIECE),
        };
        let part = transfer.moved..end.min(transfer.moved.saturating_add(most));
        let Sent::Took(len) = (self.piece).send(&mut self.link, peer, head, &transfer.buffer, part)
        else {
            return false;
        };
        transfer.moved += len;
        true
    }

    fn allowed_eager_len(&self, peer: Peer, len: usize) -> Option<usize> {
        let quarter = self.endpoint.connections[peer].allowance / 4;
        let eager_len = len
            .min(self.eager_limit)
            .min(quarter as usize / CUT_UNIT * CUT_UNIT);
        let reserve = if len <= ALWAYS_BUFFERED { 0 } else { quarter };
        (self.endpoint.connections[peer].credit - cost(eager_len) >= reserve).then_some(eager_len)
    }

    /// Whether a message of `len` bytes would have to wait for its receive for lack of credit.
    pub(crate) fn lacks_credit(&self, peer: Peer, len: usize) -> bool {
        self.allowed_eager_len(peer, len).is_none()
    }

    fn send_header(&mut self, peer: Peer, send: u32) -> bool {
        let is_offered = self.should_offer(peer, send);
        let transfer = &self.endpoint.transfers.slots[send];
        let (envelope, label, len) = (transfer.envelope, transfer.label, transfer.len);
        let allowed = self.allowed_eager_len(peer, len);
        let awaits = match transfer.role {
            Role::Send { awaits, .. } if awaits.is_some() => awaits,
            _ if is_offered || len > self.eager_limit => Some(WaitReason::Length),
            _ => (allowed != Some(len)).then_some(WaitReason::Credit),
        };
        let mut eager_len = allowed.unwrap_or(0);
        let mut sender = match awaits {
            None => Header::NO_CTS,
            Some(WaitReason::Credit) => send | Header::OUT_OF_CREDIT,
            Some(_) => send,
        };
        if is_offered {
            eager_len = eager_len.min(bulk::EAGER_LIMIT);
            sender |= Header::OFFER;
        }
        let header = Header {
            eager_len: eager_len as u32,
            sender,
            ..Header::whole(envelope, label, len)
        };
        let is_short = len <= UNCUT && awaits.is_none();
        let labelled = Labelled { envelope, label };
        let head = if is_short {
            labelled.bytes()
        } else {
            bytes_of(&header)
        };
        if !self.send_frame(peer, send, head, eager_len) {
            return false;
        }
        self.endpoint.connections[peer].credit -= cost(eager_len);
        let transfer = &mut self.endpoint.transfers.slots[send];
        transfer.stage = Stage::Moving;
        transfer.role = Role::Send {
            is_flushed: false,
            peer: peer as u32,
            eager_len: header.eager_len,
            awaits,
            receiver: None,
        };
        true
    }

    /// Sends the next frame of the message at the front of the backlog.
    fn send_eager(&mut self, peer: Peer, send: u32) -> bool {
        let transfer = &self.endpoint.transfers.slots[send];
        let sent = match transfer.role {
            Role::Send { eager_len, .. } if transfer.stage == Stage::Moving => {
                transfer.moved == eager_len as usize
                    || self.send_frame(peer, send, &Signal::Eager.encode(), eager_len as usize)
            }
            _ => self.send_header(peer, send),
        };
        let transfer = &mut self.endpoint.transfers.slots[send];
        if let Role::Send {
            eager_len,
            awaits,
            receiver,
            ..
        } = transfer.role
            && sent
            && transfer.moved == eager_len as usize
        {
            // A send is not complete while its last bytes are stuck in this process.
            if self.link.is_blocked(peer) {
                return false;
            }
            self.endpoint.connections[peer].dequeue();
            if awaits.is_some() && receiver.is_none() {
                transfer.stage = Stage::AwaitingCts;
            } else {
                self.endpoint.resume(peer, send);
            }
        }
        sent
    }

    /// Sends the next frame of the oldest send that has had its clear-to-send.
    fn send_rest(&mut self, peer: Peer, send: u32) -> bool {
        let transfer = &self.endpoint.transfers.slots[send];
        let Role::Send {
            receiver: Some(receiver),
            ..
        } = transfer.role
        else {
            unreachable!("only cleared sends are in this queue");
        };
        let receiver = match receiver {
            Receiver::Frames(receiver) => receiver,
            Receiver::Bulk(cookie) => {
                self.endpoint.connections[peer].cleared.pop_front();
                self.supply(peer, send, cookie);
                return true;
            }
        };
        let len = transfer.len;
        let sent = transfer.moved == len
            || self.send_frame(peer, send, &Signal::Rest { receiver }.encode(), len);
        if self.endpoint.transfers.slots[send].moved == len {
            if self.link.is_blocked(peer) {
                return false;
            }
            self.endpoint.connections[peer].cleared.pop_front();
            self.endpoint.transfers.end(send, Stage::Done);
        }
        sent
    }
}
