//! Stopping a collective whose ranks disagree, and saying how they do.
//!
//! Every message and every round in a shared area carries the [`Label`] of its call. A rank that meets
//! another label than its own stops at once, so it passes nothing wrong on. It then sends the others
//! a *notice*, which ends the call for any that is left waiting. The algorithms know nothing of this:
//! their future is dropped once its transfers are over.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::task::{Context, Poll, ready};

use oxmpi_ch3::{Envelope, Id, Outcome};
use oxmpi_check::{Kind, Label};
use oxmpi_coll::inlined;
use oxmpi_datatype::Buffer;
use oxmpi_engine::operation::Scope;
use oxmpi_engine::request::task;
use oxmpi_engine::status::{Completion, Status};
use oxmpi_engine::{flush, job};
use oxmpi_objects::group::{Group, Process};
use oxmpi_objects::op;
use oxmpi_process::{Error, ErrorClass, Result};
use oxmpi_transport_shm::Stamp;

use super::channel::{self, or_fail, with_device};
use super::history::{NOTICE_TAG, form_of};
use super::owner::owner_label;
use super::{Comm, mismatch_record};
use crate::access;

/// A notice goes in one frame.
const LONGEST_NOTICE: usize = oxmpi_transport::UNCUT;

/// What went wrong in a call.
#[derive(Clone)]
pub enum Fault {
    /// A peer's message or slot has another label.
    Differs {
        peer: Process,
        theirs: Option<Label>,
    },
    /// The same in a complete round, which all the area's members have seen.
    InArea {
        peer: Process,
        theirs: Option<Label>,
        is_ahead: bool,
    },
    /// A block's length differed from that of its receive buffer.
    Misfit {
        peer: Process,
        arrived: usize,
        room: usize,
    },
    /// A block's type signature differed from that of its receive buffer.
    Types {
        peer: Process,
        given: String,
        expected: String,
    },
    /// A peer is in `MPI_Finalize`, and did not make the call.
    Finalized { peer: Process },
    /// A peer has stopped, for this reason.
    Notice { peer: Process, cause: String },
}

impl Fault {
    /// The process whose call does not match this one's.
    fn peer(&self) -> Process {
        match *self {
            Self::Differs { peer, .. }
            | Self::InArea { peer, .. }
            | Self::Misfit { peer, .. }
            | Self::Types { peer, .. }
            | Self::Finalized { peer }
            | Self::Notice { peer, .. } => peer,
        }
    }
}

/// This rank's part in one collective call. It checks that the peers' calls match it.
pub struct Invocation {
    context: u64,
    source: Process,
    /// It changes only if this rank finds that it has missed calls.
    tag: AtomicU32,
    pub label: Label,
    fault: OnceLock<Box<Fault>>,
    is_stopped: AtomicBool,
    /// Whether a peer's elements have another width, so that no block may be short.
    widths_differ: AtomicBool,
    /// Whether the algorithm has asked for a shared area. If there is one, it is then this call's to use.
    pub wants_area: AtomicBool,
}

/// The ranks that take part in a collective, for naming them in errors and sending them notices.
#[derive(Clone, Copy)]
pub enum Participants<'a> {
    Comm(&'a Comm),
    Group(&'a Group),
}

/// A future that is ready at once if `can` is true, and otherwise never.
#[inline(always)]
pub fn go_on_if(can: bool) -> impl Future<Output = ()> {
    poll_fn(move |_| if can { Poll::Ready(()) } else { Poll::Pending })
}

impl Invocation {
    #[inline(always)]
    pub fn new(envelope: Envelope, label: Label) -> Self {
        Self {
            context: envelope.context,
            source: envelope.source,
            tag: envelope.tag.into(),
            label,
            fault: OnceLock::new(),
            is_stopped: false.into(),
            widths_differ: false.into(),
            wants_area: false.into(),
        }
    }

    /// What its messages carry. The source is a process, not a rank, so that overlapping groups can
    /// share a context.
    #[inline(always)]
    pub fn envelope(&self) -> Envelope {
        Envelope {
            context: self.context,
            source: self.source,
            tag: self.tag.load(Relaxed),
        }
    }

    /// Makes this the call with a later tag.
    pub fn skip_to(&self, tag: u32) {
        self.tag.store(tag, Relaxed);
    }

    #[inline(always)]
    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    /// Whether a peer's label is one of this call.
    pub fn agrees_with(&self, theirs: u64) -> bool {
        Label::from_bits(theirs).is_some_and(|theirs| self.label.agrees_with(theirs))
    }

    /// Notes the width of the elements of a peer that agrees.
    pub fn note_width(&self, theirs: u64) {
        if Label::from_bits(theirs).is_some_and(|theirs| self.label.differs_in_width(theirs)) {
            self.widths_differ.store(true, Relaxed);
        }
    }

    #[inline(always)]
    pub fn stamp(&self) -> Stamp {
        Stamp {
            call: self.envelope().tag,
            label: self.label.bits(),
        }
    }

    /// Runs an algorithm until it ends or is stopped. A `BLOCKING` one is pending only then.
    #[inline(always)]
    pub fn run<const BLOCKING: bool, F: Future<Output = ()>>(
        &self,
        start: impl FnOnce() -> F,
    ) -> impl Future<Output = ()> {
        inlined(
            #[inline(always)]
            async move {
                let mut algorithm = pin!(start());
                let has_ended = poll_fn(
                    #[inline(always)]
                    |context| match algorithm.as_mut().poll(context) {
                        Poll::Pending if !BLOCKING && !self.is_stopped() => Poll::Pending,
                        poll => Poll::Ready(poll.is_ready()),
                    },
                );
                if !has_ended.await {
                    // The algorithm may own the memory of its transfers, so it outlives them.
                    Box::pin(self.cancel_transfers::<BLOCKING>()).await;
                }
            },
        )
    }

    /// Waits for one of this call's transfers, and gives its length, or stops if it shows a mismatch.
    #[inline(never)]
    pub fn poll_transfer<const BLOCKING: bool>(
        &self,
        id: Id,
        may_be_empty: bool,
        context: &Context<'_>,
    ) -> Poll<usize> {
        let outcome = match BLOCKING {
            true => or_fail(access::finish_blocking(id)),
            false => ready!(access::poll_finish(id, context)),
        };
        let is_usual =
            outcome.label == self.label.bits() && outcome.len == outcome.room && !outcome.cancelled;
        // Passing a copy lets the fast path keep `outcome` in registers.
        if !is_usual && let Some(fault) = self.find_fault(Outcome { ..outcome }, may_be_empty) {
            self.stop(fault);
            return Poll::Pending;
        }
        Poll::Ready(outcome.len)
    }

    /// Decides whether to stop the call, after a transfer with an unexpected label or length.
    #[cold]
    #[inline(never)]
    fn find_fault(&self, outcome: Outcome, may_be_empty: bool) -> Option<Fault> {
        let (peer, arrived, room) = (outcome.envelope.source, outcome.len, outcome.room);
        if outcome.cancelled {
            let fault = mismatch_record::take(self.envelope().context, self.envelope().tag);
            return fault.or_else(|| {
                let cause = "MPI_Cancel was given a request that had been completed".to_owned();
                let peer = self.envelope().source;
                Some(Fault::Notice { peer, cause })
            });
        }
        if !self.agrees_with(outcome.label) {
            let theirs = Label::from_bits(outcome.label);
            return Some(Fault::Differs { peer, theirs });
        }
        self.note_width(outcome.label);
        let fault = self.length_fault(peer, arrived, room)?;
        if arrived == 0 && may_be_empty {
            None
        } else if self.label.is_standard() && !self.label.is_unnumbered() {
            Some(fault)
        } else {
            // The call goes on, and fails at its end. Other ranks could not tell which unnumbered call a
            // notice was about, and the library's own calls have later steps that all ranks must reach.
            self.record(fault);
            None
        }
    }

    fn length_fault(&self, peer: Process, arrived: usize, room: usize) -> Option<Fault> {
        let widths_differ = self.widths_differ.load(Relaxed);
        let may_be_short = self.label.admits_short_blocks() && !widths_differ;
        (arrived > room || arrived < room && !may_be_short).then_some(Fault::Misfit {
            peer,
            arrived,
            room,
        })
    }

    /// Records a block of the wrong length, where that does not keep the call from going on.
    #[cold]
    #[inline(never)]
    pub fn misfit(&self, peer: Process, arrived: usize, room: usize) {
        if let Some(fault) = self.length_fault(peer, arrived, room) {
            self.record(fault);
        }
    }

    fn record(&self, fault: Fault) {
        self.fault.get_or_init(|| Box::new(fault));
    }

    /// Stops the call. What its algorithm is waiting for must then stay pending.
    #[cold]
    #[inline(never)]
    pub fn stop(&self, fault: Fault) {
        self.record(fault);
        self.is_stopped.store(true, Relaxed);
    }

    /// Cancels this call's transfers, and waits until they are over.
    async fn cancel_transfers<const BLOCKING: bool>(&self) {
        let Envelope { context, tag, .. } = self.envelope();
        let cancelled = with_device(|device| {
            let transfers = device.labelled_transfers();
            let own =
                transfers.filter(|it| (it.envelope.context, it.envelope.tag) == (context, tag));
            let ids: Vec<_> = own.map(|transfer| transfer.id).collect();
            ids.iter().for_each(|&id| device.cancel(id));
            ids
        });
        for id in cancelled {
            if BLOCKING {
                or_fail(access::finish_blocking(id));
            } else {
                access::finish(id).await;
            }
        }
    }

    /// The call's result, once its algorithm is over.
    #[inline(always)]
    pub fn end(&mut self, participants: Participants<'_>) -> Result<()> {
        match self.fault.take() {
            None => Ok(()),
            Some(fault) => Err(self.fail(participants, fault)),
        }
    }

    #[cold]
    #[inline(never)]
    fn fail(&self, participants: Participants<'_>, fault: Box<Fault>) -> Error {
        let error = self.explain(participants, &fault);
        if let Participants::Comm(comm) = participants {
            comm.collectives.note_failure();
        }
        mismatch_record::take(self.envelope().context, self.envelope().tag);
        let is_unaware = |process: Process| match *fault {
            Fault::Notice { .. } => false,
            Fault::InArea { is_ahead, .. } => is_ahead || !participants.shares_area_with(process),
            _ => true,
        };
        if self.is_stopped() {
            let label = mismatch_record::notice_label(self.envelope().tag);
            self.notify(participants, is_unaware, &error, label);
        }
        error
    }

    /// Sends the other members that are `chosen` a notice with this label.
    pub fn notify(
        &self,
        participants: Participants<'_>,
        chosen: impl Fn(Process) -> bool,
        cause: &Error,
        label: u64,
    ) {
        let others = participants
            .members()
            .filter(|&it| it != self.envelope().source);
        let (members, mut cause): (Vec<_>, _) =
            (others.filter(|&it| chosen(it)).collect(), cause.to_string());
        cause.truncate(cause.floor_char_boundary(LONGEST_NOTICE));
        let mut cause = cause.into_bytes();
        let envelope = Envelope {
            tag: NOTICE_TAG,
            ..self.envelope()
        };
        let sending = task::spawn(Scope::Local, async move {
            // SAFETY: the task keeps the text until the sends are over.
            let text = unsafe { Buffer::from_bytes(cause.as_mut_ptr(), cause.len()) };
            let sends = members.into_iter();
            let sends = sends.filter_map(|to| channel::send(to, &envelope, label, &text));
            for id in sends.collect::<Vec<_>>() {
                access::finish(id).await;
            }
            Completion::of(Status::EMPTY)
        });
        or_fail(sending.and_then(|request| request.free()));
        flush::try_all();
    }

    /// The error for a fault, which names both sides.
    pub fn explain(&self, participants: Participants<'_>, fault: &Fault) -> Error {
        let (own, place) = (self.label, participants.name());
        let me = participants.who(self.envelope().source);
        let mine = own.describe(form_of(self.envelope().tag), op::name);
        let disagree = format!("the ranks of {place} disagree on");
        let differ = format!("of {mine} on {place} differ");
        let (peer, mut class) = (participants.who(fault.peer()), ErrorClass::NotSame);
        let text = match *fault {
            Fault::InArea {
                theirs,
                is_ahead: true,
                ..
            } => format!(
                "{disagree} the order of their collectives: {me} called {mine}, and {peer} has made more collective calls and is now in {}",
                self.describe(theirs)
            ),
            Fault::Finalized { .. } => {
                format!("{disagree} the call: {me} called {mine}, and {peer} called MPI_Finalize")
            }
            Fault::Differs { theirs, .. } | Fault::InArea { theirs, .. } => {
                if theirs.is_some_and(|theirs| theirs.outgrows(own)) {
                    class = ErrorClass::Truncate;
                }
                let what = theirs.map_or("the call", |theirs| own.difference(theirs));
                let hint = theirs.and_then(|theirs| participants.omission(theirs));
                let (theirs, hint) = (self.describe(theirs), hint.unwrap_or_default());
                format!("{disagree} {what}: {me} called {mine}, and {peer} called {theirs}{hint}")
            }
            Fault::Misfit { arrived, room, .. } => {
                if arrived > room {
                    class = ErrorClass::Truncate;
                }
                let sizes = format!("{peer} sent {arrived} bytes, and {me} expects {room}");
                match (own.is_standard(), self.widths_differ.load(Relaxed)) {
                    (false, _) => format!(
                        "{disagree} the call or its arguments: {me} called {mine}, and what {peer} sent does not belong to it"
                    ),
                    (true, false) => format!("the counts {differ}: {sizes}"),
                    (true, true) => {
                        format!("the datatypes {differ}: {sizes}, in elements of another size")
                    }
                }
            }
            Fault::Types {
                ref given,
                ref expected,
                ..
            } => {
                class = ErrorClass::Type;
                format!(
                    "the type signatures {differ}: {peer} gives {given}, and {me} expects {expected}"
                )
            }
            Fault::Notice { ref cause, .. } => format!("{peer} found that {cause}"),
        };
        Error::new(class, text)
    }

    fn describe(&self, theirs: Option<Label>) -> String {
        let theirs = theirs.unwrap_or(Label::bare(Kind::Other));
        theirs.describe(form_of(self.envelope().tag), op::name)
    }
}

impl<'a> Participants<'a> {
    fn groups(self) -> (&'a Group, Option<&'a Group>) {
        match self {
            Self::Comm(comm) => (&comm.group, comm.is_inter.then_some(&comm.peers)),
            Self::Group(group) => (group, None),
        }
    }

    fn members(self) -> impl Iterator<Item = Process> {
        let (local, remote) = self.groups();
        (local.processes()).chain(remote.into_iter().flat_map(Group::processes))
    }

    fn shares_area_with(self, process: Process) -> bool {
        let Self::Comm(comm) = self else { return false };
        (comm.collectives.area.get()).is_some_and(|area| area.has_member(process))
    }

    /// The end of a message about a peer's call, if this rank has given such a call no room.
    pub fn omission(self, theirs: Label) -> Option<String> {
        let Self::Comm(comm) = self else { return None };
        comm.collectives.has_omitted(theirs.kind()).then(|| {
            let me = self.who(comm.own_process());
            format!("; {me} has given such a call a count of 0, which may be wrong")
        })
    }

    pub fn name(self) -> String {
        match self {
            Self::Comm(comm) => comm.title(),
            Self::Group(_) => "the group".to_owned(),
        }
    }

    /// A member's rank, and its rank in the job if that is another.
    pub fn who(self, process: Process) -> String {
        let (local, remote) = self.groups();
        let remote_rank = remote.and_then(|remote| remote.rank_of(process));
        let rank = local
            .rank_of(process)
            .or(remote_rank)
            .unwrap_or(process as usize);
        let side = if remote_rank.is_some() { "remote " } else { "" };
        let is_of_job = job::current().is_some_and(|job| (process as usize) < job.size);
        match is_of_job && rank != process as usize {
            true => format!("{side}rank {rank} (world rank {process})"),
            false => format!("{side}rank {rank}"),
        }
    }
}

impl Comm {
    /// What a message calls it.
    pub fn title(&self) -> String {
        match owner_label(self) {
            Some((kind, name)) if name.is_empty() => return format!("an unnamed {kind}"),
            Some((kind, name)) => return format!("{kind} {:?}", String::from_utf8_lossy(&name)),
            None => {}
        }
        let name = self.name.lock();
        match self.handle() {
            _ if name.is_empty() => format!("an unnamed communicator of size {}", self.size()),
            Some(handle) if handle.is_predefined() => name.escape_ascii().to_string(),
            _ => format!("communicator {:?}", String::from_utf8_lossy(&name)),
        }
    }

    /// What a message calls the peer with this rank.
    pub(super) fn peer_title(&self, rank: usize) -> String {
        Participants::Comm(self).who(self.peers.process(rank))
    }
}
