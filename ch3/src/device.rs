//! The device's public calls.

use bytemuck::bytes_of;
use oxmpi_datatype::{Buffer, ReduceOnReceive};
use oxmpi_transport::{Fault, Link, Peer, PeerMask, Sent, UNCUT};

use crate::connection::{Connection, Queued, cost};
use crate::endpoint::Place;
use crate::outbound::{LONGEST_PIECE, PackedPiece, SHORTEST_PIECE, as_slice};
use crate::trace::SlowPath;
use crate::transfer::{OnCompletion, Role, Stage, Transfer};
use crate::wire::{LONGEST_EAGER, Labelled};
use crate::{Claim, Endpoint, Envelope, Id, Outcome, WaitReason};

/// The longest eager part. Sending it keeps both ranks busy while the clear-to-send travels, but it
/// is copied twice if the message is unexpected.
const USUAL_EAGER_LIMIT: usize = 256 << 10;
const OVERSUBSCRIBED_EAGER_LIMIT: usize = LONGEST_EAGER;

/// The credit between processes of different jobs. It is fixed, since jobs of different sizes must
/// agree on it.
const OTHER_JOB_CREDIT: i64 = 1 << 20;

/// Sizes that suit the machine and the job.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Memory for messages that arrive before their receives. Half is divided equally among the
    /// senders, and half is lent to those that need more. Every rank must give the same.
    pub unexpected_bytes: usize,
    /// Once the long messages that are arriving together exceed this many bytes, they are written
    /// with non-temporal stores, which bypass the caches.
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
    /// It buffers them, so that they do not block the messages behind them.
    Take,
    /// It may leave long ones in the link, to save that copy. They may hide what the caller is
    /// waiting for, so the caller must soon ask for [`Self::Take`].
    LeaveLong,
}

/// One rank's device: its connections, its queues and its transfers.
///
/// Methods that take an [`Id`] or a [`Claim`] panic if it is no longer valid.
pub struct Device<L> {
    pub(crate) link: L,
    pub(crate) endpoint: Endpoint,
    pub(crate) piece: Box<PackedPiece>,
    pub(crate) eager_limit: usize,
    pub(crate) slow_path: SlowPath<L>,
    /// The peers of the sends that have had to wait, since the last time that none was in progress.
    destinations: PeerMask,
    /// A failure in a call that could not return it. The next `progress` does.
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
            destinations: PeerMask::EMPTY,
            fault: None,
        }
    }

    /// Makes sure that there is a connection to each peer below `peers`. New peers belong to other
    /// jobs.
    pub fn reach(&mut self, peers: usize) {
        let connections = &mut self.endpoint.connections;
        let peers = peers.max(connections.len());
        connections.resize_with(peers, || Connection::new(OTHER_JOB_CREDIT));
    }

    /// Whether no transfer, unexpected message or queued frame refers to `peer`, a process of
    /// another job. It scans all of them.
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

    /// Resets the connection numbered `peer`, for another process to use. [`Self::can_forget`] must
    /// have returned true.
    pub fn forget(&mut self, peer: Peer) {
        let fresh = Connection::new(OTHER_JOB_CREDIT);
        let old = std::mem::replace(&mut self.endpoint.connections[peer], fresh);
        self.endpoint.pool.lent -= old.lent;
        self.endpoint.lend();
    }

    /// The underlying link.
    #[inline(always)]
    pub fn link(&mut self) -> &mut L {
        &mut self.link
    }

    /// Whether any frame is waiting for the link to have room, or the link is moving a body.
    pub fn has_queued(&self) -> bool {
        !self.endpoint.sending_to.is_empty() || self.has_bodies()
    }

    /// Whether a send is in progress for whose peer and context `chosen` returns true.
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

    /// A set that holds the peer of every send in progress, and is empty if there is none.
    #[inline]
    pub fn send_destinations(&self) -> PeerMask {
        match self.is_sending(|_, _| true) {
            true => self.destinations,
            false => PeerMask::EMPTY,
        }
    }

    /// Whether a receive is waiting for its message, or for the rest of a long one.
    #[inline]
    pub fn is_receiving(&self) -> bool {
        !self.endpoint.posted.is_empty() || self.endpoint.has_rendezvous_receives()
    }

    /// Whether a receive is waiting for the rest of a long message.
    pub fn is_receiving_long_message(&self) -> bool {
        self.endpoint.has_rendezvous_receives()
    }

    /// Raises the eager limit, for an oversubscribed job. There, waiting for a clear-to-send costs
    /// more than copying an unexpected message.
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

    /// As [`Self::send`], with a label, which the receiver reads in [`Outcome::label`].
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
            // Each arm has a head of constant length, so it goes from registers to the link.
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

    /// Whether a message that fits one frame could be sent now, without creating a transfer.
    #[inline(always)]
    fn may_send_whole(&self, to: Peer, len: usize, until: SendUntil) -> bool {
        let connection = &self.endpoint.connections[to];
        until == SendUntil::Buffered
            && connection.backlog.is_empty()
            && connection.credit - cost(len) >= self.slow_path.reserve
    }

    /// The slow path of a send, for data that is too long or too scattered for the inlined one. The
    /// message may still fit one frame.
    #[inline(never)]
    pub(crate) fn send_slow(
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
            // A rank that only sends never polls, so look for returned credit now.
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
                    is_flushed: false,
                    peer: to as u32,
                    eager_len: 0,
                    awaits: (until == SendUntil::Matched).then_some(WaitReason::Match),
                    receiver: None,
                },
                stage: Stage::Unsent,
                on_completion: OnCompletion::Nothing,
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
        self.destinations = self.send_destinations().with(to);
        self.endpoint.transfers.sends.set(send);
        if label != 0 {
            self.endpoint.transfers.labelled.set(send);
        }
        Some(Id(send))
    }

    /// Makes a send that was just started, and is not done, continue from a copy of its data.
    pub fn send_from(&mut self, id: Id, copy: Buffer) {
        let transfer = &mut self.endpoint.transfers.slots[id.0];
        assert!(
            matches!(transfer.role, Role::Send { receiver: None, .. })
                && copy.len() == transfer.len,
            "the copy is of a send that has had no clear-to-send"
        );
        transfer.buffer = copy;
    }

    /// Starts a receive. With a `reduction`, the message is combined into the buffer instead of
    /// copied, and the buffer must be contiguous.
    #[inline(always)]
    pub fn receive(
        &mut self,
        pattern: Envelope,
        into: Buffer,
        reduction: Option<ReduceOnReceive>,
    ) -> Id {
        self.receive_labelled(pattern, 0, into, reduction)
    }

    /// As [`Self::receive`], with the label that the message is expected to have.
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

    /// Takes the message that [`Self::probe`] would find out of matching, as `MPI_Mprobe` does.
    pub fn claim(&mut self, pattern: Envelope) -> Option<Claim> {
        let found = self.endpoint.find_unexpected(pattern)?;
        self.endpoint.unexpected.remove(found);
        self.endpoint.unexpected_messages[found.message as usize].place = Place::Claimed;
        Some(Claim(found.message))
    }

    /// The envelope and length of a claimed message, if the claim is still valid.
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
        let transfer = &endpoint.transfers.slots[id.0];
        let envelope = transfer.envelope;
        match (transfer.stage, &transfer.role) {
            (Stage::Posted, _) => {
                endpoint.posted.remove(envelope, id.0);
                endpoint.transfers.end(id.0, Stage::Cancelled);
            }
            (Stage::Unsent, &Role::Send { peer, .. }) => {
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
                let cancel_message = Queued::Cancel(id.0);
                endpoint
                    .queue_to(peer as usize)
                    .backlog
                    .push_back(cancel_message);
                self.flush();
            }
            _ => {}
        }
    }

    /// Receives and sends a bounded amount, and says whether anything moved. Once `awaited`
    /// completes, later frames are left in the link, since their receives may be about to be
    /// posted.
    #[inline(always)]
    pub fn progress(
        &mut self,
        awaited: Option<Id>,
        unexpected: UnexpectedMessages,
    ) -> Result<bool, Fault> {
        self.endpoint.leaves_long = unexpected == UnexpectedMessages::LeaveLong;
        self.endpoint.transfers.awaited = awaited;
        self.endpoint.transfers.pause = false;
        let mut any = self.link.poll(&mut self.endpoint)?;
        if !self.endpoint.sending_to.is_empty() {
            any |= self.flush();
        }
        if self.endpoint.faulty_peer.is_some() || self.fault.is_some() {
            return Err(self.take_fault());
        }
        Ok(any)
    }

    #[cold]
    fn take_fault(&mut self) -> Fault {
        match self.endpoint.faulty_peer.take() {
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

    /// Whether `id` is still valid.
    #[inline(always)]
    pub fn knows(&self, id: Id) -> bool {
        (self.endpoint.transfers.slots.get(id.0))
            .is_some_and(|transfer| !matches!(transfer.on_completion, OnCompletion::Forget))
    }

    /// How many transfers have been started and not finished.
    pub fn transfers(&self) -> usize {
        self.endpoint.transfers.slots.len()
    }

    /// Whether a transfer has ended.
    #[inline(always)]
    pub fn is_done(&self, id: Id) -> bool {
        self.endpoint.transfers.slots[id.0].is_over()
    }

    /// How a transfer that is done ended.
    #[inline(always)]
    pub fn outcome(&self, id: Id) -> Outcome {
        self.endpoint.transfers.slots[id.0].outcome()
    }

    /// Notes that the link has sent every frame of a transfer that is done.
    pub fn note_flushed(&mut self, id: Id) {
        if let Role::Send { is_flushed, .. } = &mut self.endpoint.transfers.slots[id.0].role {
            *is_flushed = true;
        }
    }

    /// Frees a transfer that is done, and returns its outcome.
    #[inline(always)]
    pub fn finish(&mut self, id: Id) -> Outcome {
        let outcome = self.outcome(id);
        debug_assert!(self.is_done(id));
        self.endpoint.transfers.remove(id.0);
        outcome
    }

    fn set_on_completion(&mut self, id: Id, on_completion: OnCompletion) {
        self.endpoint.transfers.slots[id.0].on_completion = on_completion;
        if self.is_done(id) {
            self.endpoint.transfers.run_on_completion(id.0);
        }
    }

    /// Gives up the id of a transfer, which continues and is freed when it completes.
    pub fn abandon(&mut self, id: Id) {
        self.endpoint.stop_keeping_excess(id.0);
        self.set_on_completion(id, OnCompletion::Forget);
    }

    /// Makes [`Self::next_report`] return `token` once the transfer has completed.
    pub fn watch(&mut self, id: Id, token: u32) {
        self.set_on_completion(id, OnCompletion::Report(token));
    }

    /// The token of a watched transfer that has ended.
    #[inline(always)]
    pub fn next_report(&mut self) -> Option<u32> {
        self.endpoint.transfers.reports.pop()
    }
}
