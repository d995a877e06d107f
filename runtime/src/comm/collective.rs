//! Running a collective on a communicator: blocking, nonblocking or persistent.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use oxmpi_ch3::Envelope;
use oxmpi_coll::{Collective, Hosts, Operator, Reduction};
use oxmpi_datatype::{Kernel, Layout, Operation, Primitive};
use oxmpi_transport_shm::Seat;

use super::Comm;
use super::channel::{Board, Channel, Truncation, block_on, hosts_of, lend, spread_of};
use super::create::Meeting;
use crate::group::Group;
use crate::p2p::Status;
use crate::request::task::{self, Scope};
use crate::request::{Conclusion, Plan, Request};
use crate::{Result, job, links, profile};

/// Each rank reads every other's slot, so larger groups do better with logarithmic algorithms.
const BOARD_RANKS: std::ops::RangeInclusive<usize> = 2..=64;
/// Seats are few, so a communicator asks for a board only once it has proved busy.
const BOARD_AFTER: u64 = 4;

/// Persistent collectives keep their tags, so those come from a range of their own.
const PERSISTENT_TAGS: u32 = 1 << 30;
/// So do those of nonblocking ones: programs written for MPICH start one before a barrier on some
/// ranks and after it on others.
const NONBLOCKING_TAGS: u32 = 2 << 30;

/// What a communicator remembers of its collectives. It is the same on all ranks of a host, and
/// the tags are on all hosts.
///
/// MPI has the program keep a communicator's collective calls in order, so no update races.
#[derive(Default)]
pub struct History {
    calls: AtomicU32,
    started: AtomicU32,
    prepared: AtomicU32,
    blocking_calls: AtomicU64,
    /// Set by the first blocking reduction, so that the later ones round as it did.
    is_board_settled: AtomicBool,
    /// Set once a blocking call has nothing to do but run.
    is_routine: AtomicBool,
    trail: profile::Trail,
    board: OnceLock<Board>,
    spread: OnceLock<Option<Hosts>>,
}

#[inline(always)]
fn next_tag(counter: &AtomicU32) -> u32 {
    let tag = counter.load(Ordering::Relaxed);
    counter.store((tag + 1) % PERSISTENT_TAGS, Ordering::Relaxed);
    tag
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
    pub(super) fn next_tag(&self) -> u32 {
        next_tag(&self.collectives.calls)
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
    pub(super) async fn perform<const BLOCKING: bool>(
        &self,
        among: Among,
        tag: u32,
        collective: &Collective,
    ) -> Result<()> {
        let truncation = Truncation::default();
        let local = Channel::<BLOCKING> {
            peers: &self.group,
            rank: self.rank,
            envelope: Envelope {
                context: self.context().collective(),
                source: self.own_process(),
                tag,
            },
            board: self.collectives.board.get(),
            truncation: &truncation,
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
            Box::pin(oxmpi_coll::run_between(&local, hosts, &remote, collective)).await;
            if BLOCKING {
                links::flush();
            }
        } else {
            local.run(spread, collective).await;
        }
        truncation.check()
    }

    #[inline(never)]
    pub(super) fn run_among(&self, among: Among, collective: &Collective) -> Result<()> {
        block_on(self.perform::<true>(among, self.next_tag(), collective))
    }

    /// Performs a collective, and waits for it.
    #[inline]
    pub fn run(&self, collective: &Collective) -> Result<()> {
        if !self.collectives.is_routine.load(Ordering::Relaxed) {
            return self.run_with_care(collective);
        }
        self.run_among(Among::All, collective)
    }

    #[inline(never)]
    fn run_with_care(&self, collective: &Collective) -> Result<()> {
        let history = &self.collectives;
        let _attendance = profile::Attendance::begin(self, history.calls.load(Ordering::Relaxed));
        if !history.is_board_settled.load(Ordering::Relaxed) {
            self.consider_board(collective)?;
        } else if !profile::is_wanted() {
            history.is_routine.store(true, Ordering::Relaxed);
        }
        self.run_among(Among::All, collective)
    }

    pub(crate) fn trail(&self) -> &profile::Trail {
        &self.collectives.trail
    }

    /// Starts a nonblocking collective.
    pub fn start(self: &Arc<Self>, collective: Collective) -> Result<Request> {
        self.spawn(
            NONBLOCKING_TAGS + next_tag(&self.collectives.started),
            collective,
        )
    }

    /// Prepares a persistent collective.
    pub fn prepare(self: &Arc<Self>, collective: Collective) -> Result<Request> {
        let (comm, collective) = (self.clone(), Arc::new(collective));
        let tag = PERSISTENT_TAGS + next_tag(&self.collectives.prepared);
        Request::persistent(Plan::Call(Arc::new(move || {
            comm.spawn(tag, collective.clone())
        })))
    }

    #[inline(always)]
    fn spawn(
        self: &Arc<Self>,
        tag: u32,
        collective: impl std::borrow::Borrow<Collective> + Send + 'static,
    ) -> Result<Request> {
        let comm = self.clone();
        task::spawn(Scope::Collective, async move {
            let result = comm
                .perform::<false>(Among::All, tag, collective.borrow())
                .await;
            comm.conclusion(result)
        })
    }

    /// The conclusion of a collective task.
    pub(super) fn conclusion(self: Arc<Self>, result: Result<()>) -> Conclusion {
        Conclusion {
            error: result.err().map(|error| error.on(self)),
            ..Conclusion::of(Status::EMPTY)
        }
    }

    /// Asks for a board at the first reduction, and before that ever less often.
    #[inline(never)]
    fn consider_board(&self, collective: &Collective) -> Result<()> {
        use Collective::{Allreduce, Reduce, ReduceScatter, Scan};
        let history = &self.collectives;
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
            if !self.make_board()? {
                self.make_board()?;
            }
        }
        let is_settled = reduces || !suits || history.board.get().is_some();
        history
            .is_board_settled
            .store(is_settled, Ordering::Relaxed);
        Ok(())
    }

    /// Makes a board if every member on this host has a seat, and says whether it did.
    fn make_board(&self) -> Result<bool> {
        const NO_SEAT: Seat = Seat::MAX;
        let job = job::running()?;
        let seats = &job.seats;
        let near = &Group::new(
            self.group
                .processes()
                .filter(|&process| job.is_near(process)),
        );
        // Hosts differ in how often they ask, so this shares the tag of the call that follows.
        let meeting = Meeting {
            group: near,
            rank: near
                .rank_of(self.own_process())
                .expect("a process is near itself"),
            context: self.context().collective(),
            tag: self.collectives.calls.load(Ordering::Relaxed),
        };
        let mine = seats.take(near.size());
        let all = self.gather_from(near, mine.unwrap_or(NO_SEAT), |gather| meeting.run(gather))?;
        if !all.contains(&NO_SEAT) {
            let processes = near.processes().filter_map(|process| job.place_of(process));
            self.collectives
                .board
                .get_or_init(|| Board(seats.board(processes.zip(all))));
        } else if let Some(seat) = mine {
            seats.give_back(seat);
        }
        Ok(self.collectives.board.get().is_some())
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
    pub(crate) fn bitwise_or(&self, words: &mut [u64]) -> Result<()> {
        let kernel = Kernel::find(Operation::BitOr, Primitive::U64).expect("integers have an OR");
        let layout = Layout::primitive(Primitive::U64);
        let start = words.as_mut_ptr().cast::<u8>();
        // SAFETY: the slice holds that many words, and outlives the blocking call.
        let reduction =
            unsafe { Reduction::new(start, start, words.len(), layout, Operator::Kernel(kernel)) };
        self.run(&Collective::allreduce(reduction))
    }
}
