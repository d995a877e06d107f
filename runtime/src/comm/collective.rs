//! Running a collective on a communicator: blocking, nonblocking or persistent.

use std::borrow::Borrow;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use oxmpi_ch3::Envelope;
use oxmpi_check::{Form, Kind, Label, Member};
use oxmpi_coll::{Collective, Hosts, Operator, Reduction, inlined};
use oxmpi_datatype::{Kernel, Layout, Operation, Primitive};
use oxmpi_transport_shm::Seat;

use super::Comm;
use super::board::{Board, Sitting};
use super::channel::{Channel, block_on, expect_send, hosts_of, lend, spread_of};
use super::create::Meeting;
use super::mismatch::{Scene, Turn};
use crate::group::Group;
use crate::p2p::Status;
use crate::request::task::{self, Scope};
use crate::request::{Conclusion, Plan, Request, Start};
use crate::{Result, check, flush, job, observer, profile};

/// Each rank reads every other's slot, so larger groups do better with logarithmic algorithms.
const BOARD_RANKS: std::ops::RangeInclusive<usize> = 2..=64;
/// Seats are few, so a communicator asks for a board only once it has proved busy.
const BOARD_AFTER: u64 = 4;

/// Persistent collectives keep their tags, so those come from a range of their own.
const PERSISTENT_TAGS: u32 = 1 << 30;
/// So do those of nonblocking ones: programs written for MPICH start one before a barrier on some
/// ranks and after it on others.
const NONBLOCKING_TAGS: u32 = 2 << 30;
/// The tag of a rank's notice that it has given up a call.
pub const NOTICE_TAG: u32 = 3 << 30;

/// How many of the last calls of each form have their labels kept.
const REMEMBERED: usize = 16;

/// The form of the call that has this tag.
pub fn form_of(tag: u32) -> Form {
    match tag {
        ..PERSISTENT_TAGS => Form::Blocking,
        PERSISTENT_TAGS..NONBLOCKING_TAGS => Form::Persistent,
        _ => Form::Nonblocking,
    }
}

/// Whether one blocking call's tag comes after another's.
pub fn is_later(tag: u32, other: u32) -> bool {
    (1..PERSISTENT_TAGS / 2).contains(&(tag.wrapping_sub(other) % PERSISTENT_TAGS))
}

/// What a communicator remembers of its collectives. It is the same on all ranks of a host, and
/// the tags are on all hosts.
///
/// MPI has the program keep a communicator's collective calls in order, so no update races.
#[derive(Default)]
pub struct History {
    calls: Series,
    started: Series,
    prepared: Series,
    blocking_calls: AtomicU64,
    /// Set by the first blocking reduction, so that the later ones round as it did.
    is_board_settled: AtomicBool,
    /// Set once a blocking call has nothing to do but run.
    is_routine: AtomicBool,
    has_failed: AtomicBool,
    trail: profile::Trail,
    board: OnceLock<Arc<Board>>,
    spread: OnceLock<Option<Hosts>>,
}

/// The calls of one form. Any thread may read it.
#[derive(Default)]
struct Series {
    next: AtomicU32,
    labels: [AtomicU64; REMEMBERED],
}

impl Series {
    #[inline(always)]
    fn peek(&self) -> u32 {
        self.next.load(Ordering::Acquire)
    }

    /// The number of the call being made.
    #[inline(always)]
    fn take(&self, label: Label) -> u32 {
        let number = self.next.load(Ordering::Relaxed);
        self.labels[number as usize % REMEMBERED].store(label.bits(), Ordering::Release);
        self.resume_after(number);
        number
    }

    #[inline(always)]
    fn resume_after(&self, number: u32) {
        self.next
            .store((number + 1) % PERSISTENT_TAGS, Ordering::Release);
    }

    fn label_of(&self, number: u32) -> Option<Label> {
        let is_recent = || {
            let age = self.peek().wrapping_sub(number) % PERSISTENT_TAGS;
            (1..REMEMBERED as u32).contains(&age)
        };
        let read = || self.labels[number as usize % REMEMBERED].load(Ordering::Acquire);
        Label::from_bits(is_recent().then(read).filter(|_| is_recent())?)
    }
}

impl History {
    pub fn note_failure(&self) {
        self.has_failed.store(true, Ordering::Relaxed);
    }

    /// Whether a call has failed here, and so may have left messages behind.
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    /// Counts the blocking calls up to the one with this tag as made, with no labels.
    pub fn resume_after(&self, tag: u32) {
        for label in &self.calls.labels {
            label.store(0, Ordering::Relaxed);
        }
        self.calls.resume_after(tag);
    }

    /// Whether the blocking call with this tag is past.
    pub fn has_made(&self, tag: u32) -> bool {
        is_later(self.calls.peek(), tag)
    }

    /// The label of a call that has been made, unless that was long ago.
    pub fn label_of(&self, tag: u32) -> Option<Label> {
        let series = match form_of(tag) {
            Form::Blocking => &self.calls,
            Form::Nonblocking => &self.started,
            Form::Persistent => &self.prepared,
        };
        series.label_of(tag % PERSISTENT_TAGS)
    }
}

/// A collective that runs as a task, once or at each start.
struct Deferred {
    comm: Arc<Comm>,
    tag: u32,
    label: Label,
    collective: Collective,
}

impl Deferred {
    #[inline(always)]
    fn spawn<D>(make: impl FnOnce() -> D) -> Result<Request>
    where
        D: Borrow<Self> + Send + 'static,
    {
        if check::is_on() {
            return make().borrow().spawn_checked();
        }
        expect_send();
        task::spawn_with(
            Scope::Collective,
            #[inline(always)]
            || {
                let this = make();
                async move {
                    let it = this.borrow();
                    let performing =
                        (it.comm).perform::<false>(Among::All, it.tag, it.label, &it.collective);
                    it.comm.conclusion(performing.await)
                }
            },
        )
    }

    #[cold]
    fn spawn_checked(&self) -> Result<Request> {
        (self.comm).spawn_checked(self.tag, self.label, self.collective.clone())
    }
}

impl Start for Deferred {
    fn start(self: Arc<Self>) -> Result<Request> {
        Self::spawn(|| self)
    }
}

/// Which members of an intercommunicator a collective involves.
#[derive(Clone, Copy, PartialEq)]
pub enum Among {
    All,
    OwnGroup,
}

impl Comm {
    /// The tag of the collective call being made.
    #[inline(always)]
    pub(super) fn next_tag(&self, label: Label) -> u32 {
        self.collectives.calls.take(label)
    }

    /// What this process's messages for the call with this tag carry.
    #[inline(always)]
    pub(super) fn envelope(&self, tag: u32) -> Envelope {
        Envelope {
            context: self.context().collective(),
            source: self.own_process(),
            tag,
        }
    }

    #[inline(always)]
    pub(super) fn member(&self) -> Member {
        Member {
            rank: self.rank,
            is_inter: self.is_inter,
        }
    }

    /// Says that a blocking call in which all hear from all is about to be made. Other ranks hold the
    /// line that it will write first, and taking that back can overlap the checks of its arguments.
    #[inline(always)]
    pub fn expect_exchange(&self) {
        if let Some(board) = self.collectives.board.get() {
            board.expect_round();
        }
    }

    /// Notes that a blocking collective's arguments were refused here. Other ranks may have made it.
    #[cold]
    pub fn note_refusal(&self) {
        let history = &self.collectives;
        history.note_failure();
        if let Some(board) = history.board.get() {
            board.note_refusal(history.calls.peek());
        }
    }

    /// Where the local group is. An intracommunicator on one host has no need to know.
    #[inline(always)]
    fn spread(&self) -> Option<&Hosts> {
        let find = || match self.is_inter {
            true => Some(hosts_of(&self.group)),
            false => spread_of(&self.group),
        };
        self.collectives.spread.get_or_init(find).as_ref()
    }

    /// Performs this rank's part of a collective.
    #[inline(always)]
    pub(super) fn perform<const BLOCKING: bool>(
        &self,
        among: Among,
        tag: u32,
        label: Label,
        collective: &Collective,
    ) -> impl Future<Output = Result<()>> {
        inlined(
            #[inline(always)]
            async move {
                let (mut turn, history) = (Turn::new(self.envelope(tag), label), &self.collectives);
                let local = Channel::<BLOCKING> {
                    peers: &self.group,
                    rank: self.rank,
                    turn: &turn,
                    board: history.board.get().map(|board| Sitting {
                        board,
                        turn: &turn,
                        history,
                    }),
                };
                let spread = self.spread();
                if let Some(hosts) = spread
                    && self.is_inter
                    && among == Among::All
                {
                    let remote = Channel {
                        peers: &self.peers,
                        ..local
                    };
                    // Boxed, so that its size does not weigh on every other task.
                    let start =
                        || Box::pin(oxmpi_coll::run_between(&local, hosts, &remote, collective));
                    turn.run::<BLOCKING, _>(start).await;
                    if BLOCKING {
                        flush::to(|it| self.group.contains(it) || self.peers.contains(it))?;
                    }
                } else {
                    local.run(spread, collective).await;
                }
                turn.end(Scene::Comm(self))
            },
        )
    }

    #[inline(never)]
    pub(super) fn run_among(
        &self,
        among: Among,
        label: Label,
        collective: &Collective,
    ) -> Result<()> {
        block_on(self.perform::<true>(among, self.next_tag(label), label, collective))
    }

    /// Performs a collective, and waits for it.
    #[inline(always)]
    pub fn run(&self, collective: &Collective) -> Result<()> {
        use Collective::{Bcast, Gather, Reduce, Scatter, Sparse};
        match collective {
            Bcast { .. } | Gather { .. } | Scatter { .. } | Reduce { .. } | Sparse { .. } => {
                expect_send()
            }
            _ => self.expect_exchange(),
        }
        let label = Label::of(collective, self.member());
        if self.collectives.is_routine.load(Ordering::Relaxed) {
            self.run_among(Among::All, label, collective)
        } else {
            self.run_with_care(label, collective)
        }
    }

    /// Performs a collective that is part of another call, which errors are to name.
    pub(crate) fn run_for(&self, call: Kind, collective: &Collective) -> Result<()> {
        let label = Label::bare(call);
        // Under `--check` more follows, so the ranks must agree on that.
        let thorough = (call == Kind::Finalize).then(|| self.thorough(label));
        self.run_with_care(thorough.flatten().unwrap_or(label), collective)
    }

    #[inline(never)]
    fn run_with_care(&self, label: Label, collective: &Collective) -> Result<()> {
        let history = &self.collectives;
        let _attendance = profile::Attendance::begin(self, history.calls.peek());
        if check::is_on() && label.is_standard() {
            return self.run_checked(label, collective);
        }
        self.consider_board(label, collective)?;
        let is_routine = history.is_board_settled.load(Ordering::Relaxed) && !observer::is_wanted();
        history.is_routine.store(is_routine, Ordering::Relaxed);
        self.run_among(Among::All, label, collective)
    }

    pub(crate) fn trail(&self) -> &profile::Trail {
        &self.collectives.trail
    }

    /// Starts a nonblocking collective.
    pub fn start(self: &Arc<Self>, collective: Collective) -> Result<Request> {
        Deferred::spawn(
            #[inline(always)]
            || self.defer(NONBLOCKING_TAGS, &self.collectives.started, collective),
        )
    }

    /// Prepares a persistent collective.
    pub fn prepare(self: &Arc<Self>, collective: Collective) -> Result<Request> {
        let deferred = self.defer(PERSISTENT_TAGS, &self.collectives.prepared, collective);
        Request::persistent(Plan::Call(Arc::new(deferred)))
    }

    #[inline(always)]
    fn defer(self: &Arc<Self>, first_tag: u32, calls: &Series, collective: Collective) -> Deferred {
        let label = Label::of(&collective, self.member());
        Deferred {
            comm: self.clone(),
            tag: first_tag + calls.take(label),
            label,
            collective,
        }
    }

    /// The conclusion of a collective task.
    #[inline(always)]
    pub(super) fn conclusion(self: &Arc<Self>, result: Result<()>) -> Conclusion {
        Conclusion {
            error: result.err().map(|error| error.on(self.clone())),
            ..Conclusion::of(Status::EMPTY)
        }
    }

    /// Asks for a board at the first reduction, and before that ever less often.
    pub(super) fn consider_board(&self, label: Label, collective: &Collective) -> Result<()> {
        use Collective::{Allreduce, Reduce, ReduceScatter, Scan};
        let history = &self.collectives;
        if history.is_board_settled.load(Ordering::Relaxed) {
            return Ok(());
        }
        let calls = history.blocking_calls.load(Ordering::Relaxed) + 1;
        history.blocking_calls.store(calls, Ordering::Relaxed);
        let reduces = matches!(
            collective,
            Allreduce { .. } | Reduce { .. } | ReduceScatter { .. } | Scan { .. }
        );
        let near = (self.spread()).map_or(self.size(), |hosts| hosts.around(self.rank).len());
        let suits = !self.is_inter && BOARD_RANKS.contains(&near);
        if suits && (reduces || calls >= BOARD_AFTER && calls.is_power_of_two()) {
            // A seat is free only once all its readers have left. The first attempt waits for the
            // members to get here, so the second does not depend on who was ahead.
            let made = self.make_board(label);
            let made = made.and_then(|made| Ok(made || self.make_board(label)?));
            // The call is then over, and the next must have another tag.
            made.inspect_err(|_| _ = self.next_tag(label))?;
        }
        let is_settled = reduces || !suits || history.board.get().is_some();
        history
            .is_board_settled
            .store(is_settled, Ordering::Relaxed);
        Ok(())
    }

    /// Makes a board if every member on this host has a seat, and says whether it did.
    fn make_board(&self, label: Label) -> Result<bool> {
        const NO_SEAT: Seat = Seat::MAX;
        let job = job::running()?;
        let seats = &job.seats;
        let near = &Group::new(
            self.group
                .processes()
                .filter(|&process| job.is_near(process)),
        );
        // Hosts differ in how often they ask, so this shares the tag and label of the call that follows.
        let meeting = Meeting {
            group: near,
            rank: near
                .rank_of(self.own_process())
                .expect("a process is near itself"),
            context: self.context().collective(),
            tag: self.collectives.calls.peek(),
        };
        let mine = seats.take(near.size());
        let all = self.gather_from(near, mine.unwrap_or(NO_SEAT), |gather| {
            meeting.run_as(Scene::Comm(self), label, gather)
        });
        if let Ok(all) = &all
            && !all.contains(&NO_SEAT)
        {
            let processes = near.processes().filter_map(|process| job.place_of(process));
            let shared = seats.board(processes.zip(all.iter().copied()));
            let board = Board::new(shared, meeting.context, Group::new(near.processes()));
            self.collectives.board.get_or_init(|| board);
        } else if let Some(seat) = mine {
            seats.give_back(seat);
        }
        all.map(|_| self.collectives.board.get().is_some())
    }

    /// A value from each member of `group`, by an allgather that `run` performs.
    pub(crate) fn gather_from<T: Pod>(
        &self,
        group: &Group,
        mine: T,
        run: impl FnOnce(&Collective) -> Result<()>,
    ) -> Result<Vec<T>> {
        let (mut mine, mut all) = ([mine], vec![T::zeroed(); group.size()]);
        // SAFETY: `run` blocks until the collective is over.
        run(&unsafe { Collective::allgather(lend(&mut mine), lend(&mut all)) })?;
        Ok(all)
    }

    /// Replaces `words` with the bitwise OR of every rank's.
    pub(crate) fn bitwise_or(&self, call: Kind, words: &mut [u64]) -> Result<()> {
        let kernel = Kernel::find(Operation::BitOr, Primitive::U64).expect("integers have an OR");
        let layout = Layout::primitive(Primitive::U64);
        let start = words.as_mut_ptr().cast::<u8>();
        // SAFETY: the slice holds that many words, and outlives the blocking call.
        let reduction =
            unsafe { Reduction::new(start, start, words.len(), layout, Operator::Kernel(kernel)) };
        self.run_for(call, &Collective::allreduce(reduction))
    }
}
