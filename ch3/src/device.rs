//! The device's public calls.

use bytemuck::bytes_of;
use oxmpi_datatype::{Buffer, ReduceOnReceive};
use oxmpi_transport::{Fault, Link, Peer, Sent, UNCUT};

use crate::connection::{Connection, Queued, cost};
use crate::endpoint::Place;
use crate::outbound::{LONGEST_PIECE, PackedPiece, SHORTEST_PIECE, as_slice};
use crate::trace::SlowPath;
use crate::transfer::{Role, Sequel, Stage, Transfer};
use crate::wire::Labelled;
use crate::{Claim, Endpoint, Envelope, Holdup, Id, Outcome};

/// Sent unasked, an eager part keeps both ranks busy while the clear-to-send comes. An unexpected one is copied twice.
const USUAL_EAGER_LIMIT: usize = 256 << 10;
const OVERSUBSCRIBED_EAGER_LIMIT: usize = 1 << 20;

/// Jobs of different sizes must agree on the credit between them, so it is fixed.
const STRANGER_CREDIT: i64 = 1 << 20;

/// Sizes that suit the machine and the job.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Memory for messages that arrive before their receives. Half is divided equally among the
    /// senders, and half is lent to those that need more. Every rank must give the same.
    pub unexpected_bytes: usize,
    /// Past this many bytes of long messages arriving together, they are stored past the caches.
    pub cached_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            unexpected_bytes: 128 << 20,
            cached_bytes: 16 << 20,
        }
    }
}

/// When a send is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendUntil {
    /// Once its buffer may be reused.
    Buffered,
    /// Once a receive has matched it as well.
    Matched,
}

/// What progress does with messages that have no receive yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnexpectedMessages {
    /// It keeps a copy, so that they block nothing.
    Take,
    /// It may leave long ones in the link, to save that copy. They may hide what the caller is
    /// waiting for, so the caller must soon ask for [`Self::Take`].
    LeaveLong,
}

/// One rank's device.
///
/// Methods that take an [`Id`] or a [`Claim`] panic if it is not current.
pub struct Device<L> {
    pub(crate) link: L,
    pub(crate) endpoint: Endpoint,
    pub(crate) piece: Box<PackedPiece>,
    pub(crate) eager_limit: usize,
    pub(crate) slow_path: SlowPath<L>,
    /// A failure met by a call that cannot report it.
    fault: Option<Fault>,
}

impl<L: Link<Endpoint>> Device<L> {
    /// A device whose link reaches ranks 0 to `peers - 1`.
    pub fn new(link: L, peers: usize, limits: Limits) -> Self {
        Self {
            link,
            endpoint: Endpoint::new(peers, limits),
            piece: Box::new(PackedPiece([0; LONGEST_PIECE])),
            eager_limit: USUAL_EAGER_LIMIT,
            slow_path: SlowPath::UNTRACED,
            fault: None,
        }
    }

    /// Makes sure of a connection to each peer below `peers`. The new ones are of other jobs.
    pub fn reach(&mut self, peers: usize) {
        let connections = &mut self.endpoint.connections;
        let peers = peers.max(connections.len());
        connections.resize_with(peers, || Connection::new(STRANGER_CREDIT));
    }

    /// Whether no transfer, unexpected message or queued frame concerns `peer`, which is of another
    /// job. It takes time that grows with their number.
    pub fn can_forget(&self, peer: Peer) -> bool {
        let endpoint = &self.endpoint;
        let mut peers = (endpoint.transfers.slots.iter()).map(|(_, it)| match it.role {
            Role::Send { peer, .. } => peer,
            Role::Receive { .. } => it.from,
        });
        !endpoint.connections[peer].listed
            && peers.all(|other| other as Peer != peer)
            && endpoint
                .unexpected_messages
                .iter()
                .all(|(_, it)| it.from != peer)
    }

    /// Readies the number `peer` for another process, once [`Self::can_forget`] has allowed that.
    pub fn forget(&mut self, peer: Peer) {
        let fresh = Connection::new(STRANGER_CREDIT);
        let old = std::mem::replace(&mut self.endpoint.connections[peer], fresh);
        self.endpoint.pool.lent -= old.lent;
        self.endpoint.lend();
    }

    /// The link, for what the device does not do with it.
    #[inline(always)]
    pub fn link(&mut self) -> &mut L {
        &mut self.link
    }

    /// Whether any frame is waiting for the link to have room, or the link is moving a body.
    pub fn has_queued(&self) -> bool {
        !self.endpoint.sending_to.is_empty() || self.has_bodies()
    }

    /// Whether a send is under way whose peer and context are `chosen`.
    pub fn is_sending(&self, chosen: impl Fn(Peer, u64) -> bool) -> bool {
        let transfers = &self.endpoint.transfers;
        let mut sends = transfers.sends.find_all(|number| {
            let transfer = transfers.slots.get(number).filter(|it| !it.is_over())?;
            match transfer.role {
                Role::Send { peer, .. } => Some((peer as Peer, transfer.envelope.context)),
                Role::Receive { .. } => None,
            }
        });
        sends.any(|(peer, context)| chosen(peer, context))
    }

    /// Sends longer eager parts from now on, for ranks that take turns on the cores: there, waiting for
    /// a clear-to-send costs more than the copy of an unexpected message.
    pub fn expect_oversubscription(&mut self) {
        self.eager_limit = OVERSUBSCRIBED_EAGER_LIMIT;
    }

    /// Starts a send. `None` means that it is done already.
    #[inline(always)]
    pub fn send(
        &mut self,
        to: Peer,
        envelope: Envelope,
        data: &Buffer,
        until: SendUntil,
    ) -> Option<Id> {
        self.send_labelled(to, envelope, 0, data, until)
    }

    /// As [`Self::send`], with a word for the receive's [`Outcome::label`].
    #[inline(always)]
    pub fn send_labelled(
        &mut self,
        to: Peer,
        envelope: Envelope,
        label: u64,
        data: &Buffer,
        until: SendUntil,
    ) -> Option<Id> {
        if data.len() <= UNCUT
            && self.may_send_whole(to, data.len(), until)
            && let Some(body) = as_slice(data)
            // A head whose length is a constant goes from registers to the link.
            && Sent::Busy != match label {
                0 => self.link.try_send(to, bytes_of(&envelope), body),
                _ => self.link.try_send(to, bytes_of(&Labelled { envelope, label }), body),
            }
        {
            self.endpoint.connections[to].credit -= cost(data.len());
            return None;
        }
        (self.slow_path.send)(self, to, envelope, label, data, until)
    }

    /// Whether a send that takes one frame could go now, with no transfer.
    #[inline(always)]
    fn may_send_whole(&self, to: Peer, len: usize, until: SendUntil) -> bool {
        let connection = &self.endpoint.connections[to];
        until == SendUntil::Buffered
            && connection.backlog.is_empty()
            && connection.credit - cost(len) >= self.slow_path.reserve
    }

    /// A send that is too long or too scattered to inline. It may yet take only one frame.
    #[inline(never)]
    pub(crate) fn send_at_length(
        &mut self,
        to: Peer,
        envelope: Envelope,
        label: u64,
        data: &Buffer,
        until: SendUntil,
    ) -> Option<Id> {
        let len = data.len();
        if len <= self.link.uncut(to).min(SHORTEST_PIECE) && self.may_send_whole(to, len, until) {
            let head = Labelled { envelope, label };
            if self
                .piece
                .send(&mut self.link, to, head.bytes(), data, 0..len)
                != Sent::Busy
            {
                self.endpoint.connections[to].credit -= cost(len);
                return None;
            }
        }
        self.queue_send(to, envelope, label, data, until)
    }

    #[inline(never)]
    fn queue_send(
        &mut self,
        to: Peer,
        envelope: Envelope,
        label: u64,
        data: &Buffer,
        until: SendUntil,
    ) -> Option<Id> {
        if self.lacks_credit(to, data.len()) {
            // A rank that only sends has not seen the credit that came back.
            if let Err(fault) = self.drain() {
                self.fault = Some(fault);
            }
        }
        let order = self.endpoint.connections[to].next_place();
        let send = self.endpoint.transfers.slots.insert(
            #[inline(always)]
            || Transfer {
                buffer: data.clone(),
                envelope,
                label,
                len: data.len(),
                moved: 0,
                order,
                from: 0,
                role: Role::Send {
                    peer: to as u32,
                    eager_len: 0,
                    awaits: (until == SendUntil::Matched).then_some(Holdup::Match),
                    receiver: None,
                },
                stage: Stage::Unopened,
                sequel: Sequel::Nothing,
            },
        );
        self.endpoint.connections[to]
            .backlog
            .push_back(Queued::Message(send));
        self.flush_to(to);
        if self.endpoint.connections[to].has_queued() {
            self.endpoint.queue_to(to);
        }
        if self.is_done(Id(send)) {
            self.finish(Id(send));
            return None;
        }
        self.endpoint.transfers.sends.set(send);
        if label != 0 {
            self.endpoint.transfers.labelled.set(send);
        }
        Some(Id(send))
    }

    /// Has a send that has just been started, and is not done, go on from a copy of its data.
    pub fn send_from(&mut self, id: Id, copy: Buffer) {
        let transfer = &mut self.endpoint.transfers[id.0];
        assert!(
            matches!(transfer.role, Role::Send { receiver: None, .. })
                && copy.len() == transfer.len,
            "the copy is of a send that has had no clear-to-send"
        );
        transfer.buffer = copy;
    }

    /// Starts a receive. With a `reduction`, the message is combined into the buffer, which must be one
    /// run, instead of copied.
    #[inline(always)]
    pub fn receive(
        &mut self,
        pattern: Envelope,
        into: Buffer,
        reduction: Option<ReduceOnReceive>,
    ) -> Id {
        self.receive_labelled(pattern, 0, into, reduction)
    }

    /// As [`Self::receive`], with the label that the message ought to have.
    #[inline(always)]
    pub fn receive_labelled(
        &mut self,
        pattern: Envelope,
        label: u64,
        into: Buffer,
        reduction: Option<ReduceOnReceive>,
    ) -> Id {
        let receive = self
            .endpoint
            .transfers
            .new_receive(pattern, label, into, reduction);
        if self.endpoint.unexpected.is_empty() || !self.receive_unexpected(pattern, receive) {
            self.endpoint.posted.push(pattern, receive);
        }
        Id(receive)
    }

    #[inline(never)]
    fn receive_unexpected(&mut self, pattern: Envelope, receive: u32) -> bool {
        let Some(found) = self.endpoint.find_unexpected(pattern) else {
            return false;
        };
        self.endpoint.unexpected.remove(found);
        self.pair_unexpected(receive, found.message);
        true
    }

    fn pair_unexpected(&mut self, receive: u32, message: u32) {
        self.endpoint.pair_unexpected(receive, message);
        // The sender may be waiting for its clear-to-send or its credit.
        if !self.endpoint.sending_to.is_empty() {
            self.flush();
        }
    }

    /// The envelope and length of the message that a receive with `pattern` would get now.
    pub fn probe(&mut self, pattern: Envelope) -> Option<(Envelope, usize)> {
        let found = self.endpoint.find_unexpected(pattern)?;
        let header = self.endpoint.unexpected_messages[found.message as usize].header;
        Some((header.envelope, header.len as usize))
    }

    /// Sets aside the message that [`Self::probe`] would find.
    pub fn claim(&mut self, pattern: Envelope) -> Option<Claim> {
        let found = self.endpoint.find_unexpected(pattern)?;
        self.endpoint.unexpected.remove(found);
        self.endpoint.unexpected_messages[found.message as usize].place = Place::Claimed;
        Some(Claim(found.message))
    }

    /// The envelope and length of a claimed message, if the claim is current.
    pub fn claimed(&self, claim: Claim) -> Option<(Envelope, usize)> {
        let unexpected = self.endpoint.unexpected_messages.get(claim.0 as usize)?;
        (unexpected.place == Place::Claimed)
            .then_some((unexpected.header.envelope, unexpected.header.len as usize))
    }

    /// Starts the receive of a claimed message.
    pub fn receive_claimed(&mut self, claim: Claim, into: Buffer) -> Id {
        let (envelope, _) = self.claimed(claim).expect("the claim is current");
        let receive = self.endpoint.transfers.new_receive(envelope, 0, into, None);
        self.pair_unexpected(receive, claim.0);
        Id(receive)
    }

    /// Cancels a transfer unless it has been matched. It must still be finished.
    pub fn cancel(&mut self, id: Id) {
        let endpoint = &mut self.endpoint;
        let transfer = &endpoint.transfers[id.0];
        let envelope = transfer.envelope;
        match (transfer.stage, &transfer.role) {
            (Stage::Posted, _) => {
                endpoint.posted.remove(envelope, id.0);
                endpoint.transfers.end(id.0, Stage::Cancelled);
            }
            (Stage::Unopened, &Role::Send { peer, .. }) => {
                endpoint.connections[peer as usize].cancel_at(transfer.order);
                endpoint.transfers.end(id.0, Stage::Cancelled);
            }
            (
                Stage::Moving | Stage::AwaitingCts,
                &Role::Send {
                    peer,
                    awaits: Some(_),
                    receiver: None,
                    ..
                },
            ) => {
                let recall = Queued::Recall(id.0);
                endpoint.queue_to(peer as usize).backlog.push_back(recall);
                self.flush();
            }
            _ => {}
        }
    }

    /// Receives and sends a bounded amount, and says whether anything moved. It leaves what follows
    /// the end of `awaited` in the link, since the receive for that may be about to be posted.
    #[inline(always)]
    pub fn progress(
        &mut self,
        awaited: Option<Id>,
        unexpected: UnexpectedMessages,
    ) -> Result<bool, Fault> {
        self.endpoint.is_patient = unexpected == UnexpectedMessages::LeaveLong;
        self.endpoint.transfers.awaited = awaited;
        self.endpoint.transfers.pause = false;
        let mut any = self.link.poll(&mut self.endpoint)?;
        if !self.endpoint.sending_to.is_empty() {
            any |= self.flush();
        }
        if self.endpoint.offender.is_some() || self.fault.is_some() {
            return Err(self.take_fault());
        }
        Ok(any)
    }

    #[cold]
    fn take_fault(&mut self) -> Fault {
        match self.endpoint.offender.take() {
            Some(peer) => format!(
                "process {peer} sent data that is not in this library's protocol; \
                 check that every process uses the same version of oxmpi"
            )
            .into(),
            None => self.fault.take().expect("there is a fault"),
        }
    }

    /// Makes progress until nothing more moves, within a bound. Says whether anything did.
    pub fn drain(&mut self) -> Result<bool, Fault> {
        const ROUNDS: usize = 64;
        let mut rounds = 0;
        while rounds < ROUNDS && self.progress(None, UnexpectedMessages::Take)? {
            rounds += 1;
        }
        Ok(rounds > 0)
    }

    /// Whether `id` is current.
    #[inline(always)]
    pub fn knows(&self, id: Id) -> bool {
        (self.endpoint.transfers.slots.get(id.0))
            .is_some_and(|transfer| !matches!(transfer.sequel, Sequel::Forget))
    }

    /// How many transfers have been started and not finished.
    pub fn transfers(&self) -> usize {
        self.endpoint.transfers.slots.len()
    }

    /// Whether a transfer has ended.
    #[inline(always)]
    pub fn is_done(&self, id: Id) -> bool {
        self.endpoint.transfers[id.0].is_over()
    }

    /// How a transfer that is done ended.
    #[inline(always)]
    pub fn outcome(&self, id: Id) -> Outcome {
        self.endpoint.transfers[id.0].outcome()
    }

    /// Retires a transfer that is done.
    #[inline(always)]
    pub fn finish(&mut self, id: Id) -> Outcome {
        let outcome = self.outcome(id);
        debug_assert!(self.is_done(id));
        self.endpoint.transfers.remove(id.0);
        outcome
    }

    fn set_sequel(&mut self, id: Id, sequel: Sequel) {
        self.endpoint.transfers[id.0].sequel = sequel;
        if self.is_done(id) {
            self.endpoint.transfers.run_sequel(id.0);
        }
    }

    /// Lets a transfer run on and retire itself.
    pub fn abandon(&mut self, id: Id) {
        self.endpoint.stop_keeping_excess(id.0);
        self.set_sequel(id, Sequel::Forget);
    }

    /// Has [`Self::next_report`] give `token` once the transfer has ended.
    pub fn watch(&mut self, id: Id, token: u32) {
        self.set_sequel(id, Sequel::Report(token));
    }

    /// The token of a watched transfer that has ended.
    #[inline(always)]
    pub fn next_report(&mut self) -> Option<u32> {
        self.endpoint.transfers.reports.pop()
    }
}
