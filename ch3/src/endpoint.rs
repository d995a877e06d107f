//! The receiving half of the protocol. It never sends: it queues replies for `outbound`.

use oxmpi_transport::{BodyId, Flow, Peer, Sink};
use rustc_hash::FxHashMap;
use slab::Slab;

use crate::bulk::Bodies;
use crate::connection::{Connection, Filling, cost};
use crate::credit::Pool;
use crate::marks::Marks;
use crate::matching::{Found, Posted, Unexpected};
use crate::spares::Spares;
use crate::store::Stores;
use crate::transfer::{Receiver, Role, Stage, Transfer, Transfers};
use crate::wire::{Header, Labelled, Signal};
use crate::{Envelope, Limits};

/// Each peer gets at least this much credit, however many there are.
const LEAST_CREDIT: usize = 256 << 10;

/// The shortest eager part that is worth leaving in the link. A shorter one is copied in less time
/// than a context switch takes.
const WORTH_WAITING: u32 = 16 << 10;

/// A message that a probe has taken out of matching, for one later receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim(pub u32);

/// A message that came before its receive.
pub(crate) struct UnexpectedMessage {
    pub header: Header,
    pub from: Peer,
    /// As much of the eager part as has arrived.
    pub bytes: Vec<u8>,
    /// How many messages came before it.
    pub arrival: u64,
    /// The credit that goes back to its sender when it is received or cancelled.
    pub charge: i64,
    pub place: Place,
    /// Whether an internal transfer is still fetching its bytes. Until that completes, `bytes` is
    /// empty.
    pub is_filling: bool,
}

/// Whether an unexpected message can still be matched.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Queued,
    Claimed,
    /// It has matched this receive, which gets it once all its bytes are here.
    Matched(u32),
}

impl UnexpectedMessage {
    #[inline(always)]
    pub fn new(header: Header, from: Peer, arrival: u64) -> Self {
        Self {
            header,
            from,
            bytes: Vec::new(),
            arrival,
            charge: cost(header.eager_len as usize),
            place: Place::Queued,
            is_filling: false,
        }
    }
}

/// The rendezvous receives that overlap in time. If their total outgrows the cache, their stores
/// bypass it.
#[derive(Default)]
struct Burst {
    unfinished: usize,
    bytes: usize,
}

/// The device's state, apart from its link. Links deliver to it.
#[derive(Default)]
pub struct Endpoint {
    pub(crate) transfers: Transfers,
    pub(crate) connections: Vec<Connection>,
    /// The peers that have something queued.
    pub(crate) sending_to: Vec<Peer>,
    pub(crate) posted: Posted,
    pub(crate) unexpected: Unexpected,
    pub(crate) unexpected_messages: Slab<UnexpectedMessage>,
    pub(crate) labelled_unexpected: Marks,
    /// The unexpected messages that their senders can still cancel, by sender and transfer.
    pub(crate) cancellable: FxHashMap<(Peer, u32), u32>,
    /// How many messages have arrived.
    pub(crate) arrivals: u64,
    pub(crate) stores: Stores,
    pub(crate) pool: Pool,
    /// Whether this poll leaves long unexpected messages in the link.
    pub(crate) leaves_long: bool,
    /// A peer that sent a frame which is not in the protocol.
    pub(crate) faulty_peer: Option<Peer>,
    pub(crate) bodies: Bodies,
    pub(crate) spares: Spares,
    burst: Burst,
    cached_bytes: usize,
}

impl Endpoint {
    pub(crate) fn new(peers: usize, limits: Limits) -> Self {
        let half = limits.unexpected_bytes / 2;
        let allowance = (half / peers).clamp(LEAST_CREDIT, i32::MAX as usize) as i64;
        Self {
            connections: (0..peers).map(|_| Connection::new(allowance)).collect(),
            pool: Pool::new(half),
            cached_bytes: limits.cached_bytes,
            ..Self::default()
        }
    }

    /// The connection to `peer`, for the caller to queue something on.
    pub(crate) fn queue_to(&mut self, peer: Peer) -> &mut Connection {
        let connection = &mut self.connections[peer];
        if !std::mem::replace(&mut connection.listed, true) {
            self.sending_to.push(peer);
        }
        connection
    }

    #[inline(never)]
    pub(crate) fn signal(&mut self, to: Peer, signal: Signal) {
        self.queue_to(to).signals.push_back(signal);
        self.transfers.pause = true;
    }

    #[inline(always)]
    fn open(&mut self, from: Peer, mut header: Header, body: &[u8]) {
        if header.envelope.source == Envelope::SENDER {
            std::hint::cold_path();
            header.envelope.source = from as u32;
        }
        let arrival = self.arrivals;
        self.arrivals += 1;
        match self.posted.take(header.envelope) {
            Some(receive) => {
                self.pair(receive, from, arrival, header, body);
                self.return_credit(from, cost(header.eager_len as usize), Some(receive));
            }
            // Passing the header itself would make the compiler spill it to memory on the path that
            // matches, too.
            None => self.keep(UnexpectedMessage::new(header, from, arrival), body),
        }
    }

    /// Joins a receive to its message, of which `bytes` have arrived.
    #[inline(always)]
    pub(crate) fn pair(
        &mut self,
        receive: u32,
        from: Peer,
        arrival: u64,
        header: Header,
        bytes: &[u8],
    ) {
        let mut transfer = &mut self.transfers.slots[receive];
        transfer.envelope = header.envelope;
        (transfer.from, transfer.order) = (from as u32, arrival);
        if header.label != 0 && std::mem::replace(&mut transfer.label, header.label) == 0 {
            self.transfers.labelled.set(receive);
        }
        // `moved` is zero already. Setting it lets the compiler simplify `store_bytes`.
        (transfer.len, transfer.moved) = (header.len as usize, 0);
        transfer.store_bytes(bytes, false);
        if header.len as usize > transfer.buffer.len() {
            self.transfers.keep_excess(receive, bytes);
            transfer = &mut self.transfers.slots[receive];
        }
        if bytes.len() as u64 == header.len {
            transfer.stage = Stage::Done;
            let on_completion = transfer.on_completion;
            self.transfers.note_end(receive, on_completion);
        } else {
            transfer.stage = Stage::Moving;
            if bytes.len() < header.eager_len as usize {
                self.connections[from].filling = Some(Filling::Receive(receive));
            }
        }
        if header.sender != Header::NO_CTS {
            let (sender, receiver) = (header.transfer(), receive);
            if header.sender & Header::OFFER == 0 {
                self.signal(from, Signal::ClearToSend { sender, receiver });
            } else {
                self.note_offer(from, header, receive);
            }
            if header.len > header.eager_len.into() {
                self.burst.unfinished += 1;
                self.burst.bytes = self.burst.bytes.saturating_add(header.len as usize);
            }
        }
    }

    #[inline(never)]
    fn keep(&mut self, mut unexpected: UnexpectedMessage, body: &[u8]) {
        let UnexpectedMessage {
            header,
            from,
            arrival,
            ..
        } = unexpected;
        unexpected.bytes = self.spares.take(header.eager_len as usize);
        unexpected.bytes.extend_from_slice(body);
        self.connections[from].held += unexpected.charge;
        let message = self.add_unexpected(unexpected);
        self.unexpected.push(header.envelope, message);
        if body.len() < header.eager_len as usize {
            self.connections[from].filling = Some(Filling::Unexpected(message));
            // End this poll: if a probe is waiting, the receive that follows it can take the
            // remaining frames without the extra copy.
            self.transfers.pause = true;
        }
        if header.sender != Header::NO_CTS {
            self.cancellable.insert((from, header.transfer()), message);
            if header.sender & Header::OUT_OF_CREDIT != 0 {
                self.pool.starved.insert(arrival, message);
                self.lend();
            }
        }
    }

    #[inline(always)]
    pub(crate) fn add_unexpected(&mut self, unexpected: UnexpectedMessage) -> u32 {
        let is_labelled = unexpected.header.label != 0;
        let message = self.unexpected_messages.insert(unexpected) as u32;
        if is_labelled {
            self.labelled_unexpected.set(message);
        }
        message
    }

    pub(crate) fn find_unexpected(&mut self, pattern: Envelope) -> Option<Found> {
        (self.unexpected).find(pattern, |message| {
            self.unexpected_messages[message as usize].arrival
        })
    }

    #[inline(always)]
    fn take_unexpected(&mut self, message: u32) -> UnexpectedMessage {
        let unexpected = self.unexpected_messages.remove(message as usize);
        if unexpected.header.sender != Header::NO_CTS {
            self.cancellable
                .remove(&(unexpected.from, unexpected.header.transfer()));
            self.pool.starved.remove(&unexpected.arrival);
        }
        unexpected
    }

    /// Joins a receive to an unexpected message that has left the queue.
    pub(crate) fn pair_unexpected(&mut self, receive: u32, message: u32) {
        if self.unexpected_messages[message as usize].is_filling {
            return self.await_store(receive, message);
        }
        let unexpected = self.take_unexpected(message);
        self.pair(
            receive,
            unexpected.from,
            unexpected.arrival,
            unexpected.header,
            &unexpected.bytes,
        );
        self.release_credit(unexpected.from, unexpected.charge, Some(receive));
        self.spares.give_back(unexpected.bytes);
    }

    /// Stores more of the message that the last frame from `from` belongs to, if it has that much left.
    fn fill(&mut self, from: Peer, body: &[u8]) -> Option<()> {
        match self.connections[from].target()? {
            Filling::Unexpected(message) => {
                let unexpected = self.unexpected_messages.get_mut(message as usize)?;
                let len = unexpected.bytes.len() + body.len();
                (len <= unexpected.header.eager_len as usize)
                    .then(|| unexpected.bytes.extend(body))?;
            }
            Filling::Receive(receive) => {
                let transfer = self.transfers.slots.get_mut(receive)?;
                transfer.expects(body.len()).then_some(())?;
                transfer.store_bytes(body, self.burst.bytes > self.cached_bytes);
                if transfer.len > transfer.buffer.len() {
                    self.transfers.keep_excess(receive, body);
                }
                self.stored(from, receive);
            }
        }
        Some(())
    }

    fn stored(&mut self, from: Peer, receive: u32) {
        let transfer = &self.transfers.slots[receive];
        if transfer.moved == transfer.len {
            self.end_receive(receive);
            if self.connections[from].rendezvous_receive.is_some() {
                self.leave_burst();
            }
        } else {
            self.join_eager(receive);
        }
        // End this poll if we have sends queued, so that they reuse memory that is still in the
        // cache.
        self.transfers.pause |= !self.sending_to.is_empty();
    }

    #[inline]
    pub(crate) fn has_rendezvous_receives(&self) -> bool {
        self.burst.unfinished > 0
    }

    pub(crate) fn leave_burst(&mut self) {
        self.burst.unfinished = self.burst.unfinished.saturating_sub(1);
        if self.burst.unfinished == 0 {
            self.burst.bytes = 0;
        }
    }

    #[inline(always)]
    fn flow(&self) -> Flow {
        if self.transfers.pause {
            Flow::Pause
        } else {
            Flow::Continue
        }
    }

    fn receive_being_filled(&self, from: Peer) -> Option<u32> {
        match self.connections[from].target()? {
            Filling::Receive(receive) => Some(receive),
            Filling::Unexpected(_) => None,
        }
    }

    fn clear_to_send(&mut self, from: Peer, send: u32, to: Receiver) -> Option<()> {
        let transfer = self.transfers.slots.get_mut(send)?;
        match &mut transfer.role {
            Role::Send { receiver, .. } if receiver.is_none() => match transfer.stage {
                // The eager part is still going out, and `send_eager` resumes the send after it.
                Stage::Moving => *receiver = Some(to),
                Stage::AwaitingCts => {
                    *receiver = Some(to);
                    self.resume(from, send);
                }
                _ => return None,
            },
            _ => return None,
        }
        Some(())
    }

    /// Continues a send whose eager part has gone, and that needs no clear-to-send or has had it.
    pub(crate) fn resume(&mut self, to: Peer, send: u32) {
        let transfer = &mut self.transfers.slots[send];
        if transfer.moved == transfer.len {
            self.transfers.end(send, Stage::Done);
        } else {
            transfer.stage = Stage::Moving;
            self.queue_to(to).cleared.push_back(send);
        }
    }

    fn cancel_message(&mut self, from: Peer, sender: u32) {
        if let Some(&message) = self.cancellable.get(&(from, sender))
            && self.unexpected_messages[message as usize].place == Place::Queued
        {
            let found = self.unexpected.locate(message);
            self.unexpected.remove(found);
            let unexpected = self.take_unexpected(message);
            self.release_credit(from, unexpected.charge, None);
            self.signal(from, Signal::CancelAck { sender });
        }
    }

    /// Handles any frame but a whole short message. Returns `None` if the frame is malformed.
    #[inline(never)]
    fn handle(&mut self, from: Peer, head: &[u8], body: &[u8]) -> Option<()> {
        self.connections[from].rendezvous_receive = None;
        if let Some(header) = Header::decode(head) {
            return (header.is_sound(body.len())).then(|| self.open(from, header, body));
        }
        match Signal::decode(head)? {
            Signal::Cancel { sender } => self.cancel_message(from, sender),
            Signal::Eager => self.fill(from, body)?,
            Signal::Rest { receiver } => {
                self.connections[from].rendezvous_receive = Some(receiver);
                self.fill(from, body)?;
            }
            Signal::ClearToSend { sender, receiver } => {
                self.clear_to_send(from, sender, Receiver::Frames(receiver))?
            }
            Signal::Expect { sender, cookie } => {
                self.clear_to_send(from, sender, Receiver::Bulk(cookie))?
            }
            Signal::CancelAck { sender } => {
                // The request to cancel was queued behind the eager part, so that has gone.
                (self.transfers.slots.get_mut(sender))
                    .filter(|it| it.stage == Stage::AwaitingCts)?;
                self.transfers.end(sender, Stage::Cancelled)
            }
            Signal::Credit { bytes } => self.connections[from].credit += i64::from(bytes),
        }
        Some(())
    }
}

impl Sink for Endpoint {
    #[inline(always)]
    fn deliver(&mut self, from: Peer, head: &[u8], body: &[u8]) -> Flow {
        if let Some(Labelled { envelope, label }) = Labelled::decode(head) {
            self.open(from, Header::whole(envelope, label, body.len()), body);
        } else if self.handle(from, head, body).is_none() {
            self.faulty_peer = Some(from);
        }
        self.flow()
    }

    fn extend(&mut self, from: Peer, part: &[u8]) -> Flow {
        if self.fill(from, part).is_none() {
            self.faulty_peer = Some(from);
        }
        self.flow()
    }

    fn room(&mut self, from: Peer) -> &mut [u8] {
        let receive = self.receive_being_filled(from);
        (receive.and_then(|receive| self.transfers.slots.get_mut(receive)))
            .map_or(&mut [], Transfer::room)
    }

    fn filled(&mut self, from: Peer, len: usize) -> Flow {
        if let Some(receive) = self.receive_being_filled(from) {
            self.transfers.slots[receive].moved += len;
            self.stored(from, receive);
        }
        self.flow()
    }

    #[expect(unsafe_code, reason = "it only takes the link's promise")]
    unsafe fn moved(&mut self, body_id: BodyId) {
        self.end_body(body_id);
    }

    /// A long message with no receive may stay in the link, since buffering it costs a second copy.
    #[inline(never)]
    fn can_wait(&mut self, head: &[u8]) -> bool {
        self.leaves_long
            && matches!(Header::decode(head), Some(header)
                if header.eager_len >= WORTH_WAITING && !self.posted.may_accept(header.envelope))
    }
}
