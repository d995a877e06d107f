//! Yielding a core to the job's other ranks, but not to other programs.
//!
//! A yield is the quickest way to hand a core to a rank that shares it. But any other busy process
//! takes the core for a whole time slice, which is thousands of times as long as a message. So the
//! ranks of a host record their yields in shared memory. When a yield was slow and no rank accounts
//! for that, they stop yielding for a while, and their callers sleep instead. A core whose own yields
//! have been quick is exempt, so that one busy core does not slow a whole host.
//!
//! A rank that blocks outside MPI still counts as running on its core, where no yield then starts a pause.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;

use nix::time::ClockId;

use crate::topology;

/// A core that no rank has yielded for this long, in nanoseconds, has given something a time slice.
/// Linux's shortest is 0.7 ms.
const SLOW_YIELD: u64 = 600_000;
/// The first pause is twice as long as the slow yield. Each that follows is four times the last, up
/// to this multiple, at which the yields that test the core lose under 1% of the time.
const LARGEST_FACTOR: u32 = 128;
const LONGEST_PAUSE: u64 = 1_000_000_000;
/// After this many quick yields on a core, the next slow one counts as its first.
const QUICK_YIELDS_TO_RESET: u32 = 64;
/// From then on one yield in this many is timed, since the clock adds 4% to a switch between ranks.
/// It is a prime, so that each of the ranks that take turns on a core is timed.
const YIELDS_PER_TIMING: u32 = 7;

const CORES: usize = libc::CPU_SETSIZE as usize;

/// Only the ranks that run on a core write its record, so the cache line stays there.
#[derive(Default)]
#[repr(C, align(128))]
struct Core {
    /// How often a rank has yielded it since its last slow yield.
    yields: AtomicU32,
    /// When a rank last gave it up, if the last yield is timed.
    left_at: AtomicU64,
    /// The rank that last gave it up, or would have.
    left_by: AtomicUsize,
    /// How many ranks have gone on to run here after a yield or a sleep.
    running: AtomicU32,
    /// The multiple of the last pause that it caused.
    factor: AtomicU32,
}

impl Core {
    #[inline(always)]
    fn is_quick(&self) -> bool {
        self.yields.load(Relaxed) >= QUICK_YIELDS_TO_RESET
    }

    #[inline(always)]
    fn is_timed(&self) -> bool {
        !self.is_quick() || self.yields.load(Relaxed).is_multiple_of(YIELDS_PER_TIMING)
    }

    #[inline(always)]
    fn count_yield(&self) {
        // A count that is lost to a preemption does no harm.
        (self.yields).store(self.yields.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

/// What the ranks of a host share. Zeroed memory is a valid one.
#[repr(C)]
pub struct YieldRecord {
    /// It is 0 once a rank has seen the pause end, so that the others need not read the clock.
    paused_until: AtomicU64,
    cores: [Core; CORES],
}

/// What became of a call of [`Yielder::try_yield`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yield {
    /// The core was offered to others.
    Done,
    /// Yields are paused, and no other rank seems to want this core.
    Paused,
    /// Yields are paused, and another rank shares this core. Only a sleep lets that one run.
    PausedOnSharedCore,
}

/// One rank's use of a [`YieldRecord`].
pub struct Yielder<'a> {
    record: &'a YieldRecord,
    rank: usize,
    /// The core that counts this rank as running, or [`CORES`] if none does.
    counted_on: AtomicUsize,
}

/// The time in nanoseconds, on a clock that all processes share.
fn now() -> u64 {
    (ClockId::CLOCK_MONOTONIC.now()).map_or(0, |time| Duration::from(time).as_nanos() as u64)
}

fn current_core() -> usize {
    topology::current().unwrap_or(0) % CORES
}

impl<'a> Yielder<'a> {
    /// The yielder of `rank`, which is a number that no other user of `record` has.
    pub fn new(record: &'a YieldRecord, rank: usize) -> Self {
        Self {
            record,
            rank,
            counted_on: CORES.into(),
        }
    }

    /// Yields, unless that is likely to give the core to another program.
    #[inline]
    pub fn try_yield(&self) -> Yield {
        self.try_yield_with(now, current_core, std::thread::yield_now)
    }

    /// Whether yields are paused on the caller's core.
    pub fn is_paused(&self) -> bool {
        self.is_paused_on(&self.record.cores[current_core()], now)
    }

    /// Whether another rank has used the caller's core since this one last yielded it.
    pub fn shares_core(&self) -> bool {
        let core = &self.record.cores[current_core()];
        core.left_by.load(Relaxed) != self.rank || core.running.load(Relaxed) > 1
    }

    /// Ends a pause whose cause is known to have gone.
    pub fn resume(&self) {
        self.record.paused_until.store(0, Relaxed);
    }

    /// Records that this rank no longer takes part, and so accounts for no slow yield.
    pub fn retire(&self) {
        self.count_on(CORES);
    }

    /// Runs `sleep`, during which this rank accounts for no slow yield of another.
    pub fn sleep<R>(&self, sleep: impl FnOnce() -> R) -> R {
        self.leave(&self.record.cores[current_core()], now);
        let result = sleep();
        self.count_on(current_core());
        result
    }

    #[inline(always)]
    fn try_yield_with(
        &self,
        now: impl Fn() -> u64,
        current_core: impl Fn() -> usize,
        yield_now: impl FnOnce(),
    ) -> Yield {
        let here = current_core();
        let core = &self.record.cores[here];
        if self.is_paused_on(core, &now) {
            self.count_on(here);
            let other_has_left = core.left_by.swap(self.rank, Relaxed) != self.rank;
            return match other_has_left || core.running.load(Relaxed) > 1 {
                true => Yield::PausedOnSharedCore,
                false => Yield::Paused,
            };
        }
        core.count_yield();
        self.leave(core, &now);
        yield_now();
        if core.is_timed() && core.running.load(Relaxed) == 0 {
            let now = now();
            let lost = now.saturating_sub(core.left_at.load(Relaxed));
            if lost >= SLOW_YIELD {
                self.pause(core, lost, now);
            }
        }
        self.count_on(current_core());
        Yield::Done
    }

    #[inline(always)]
    fn is_paused_on(&self, core: &Core, now: impl Fn() -> u64) -> bool {
        let until = self.record.paused_until.load(Relaxed);
        if until != 0 && until <= now() {
            // This fails if a new pause has begun, which the next call sees.
            let _ = (self.record.paused_until).compare_exchange(until, 0, Relaxed, Relaxed);
            return false;
        }
        until != 0 && !core.is_quick()
    }

    #[cold]
    fn pause(&self, core: &Core, lost: u64, now: u64) {
        // The ranks that return to this core next have been held up by the same time slice.
        core.left_at.store(now, Relaxed);
        let factor = match core.yields.swap(0, Relaxed) < QUICK_YIELDS_TO_RESET {
            true => (4 * core.factor.load(Relaxed)).clamp(2, LARGEST_FACTOR),
            false => 2,
        };
        core.factor.store(factor, Relaxed);
        let length = lost.saturating_mul(factor.into()).min(LONGEST_PAUSE);
        self.record.paused_until.fetch_max(now + length, Relaxed);
    }

    #[inline(always)]
    fn leave(&self, core: &Core, now: impl Fn() -> u64) {
        self.count_on(CORES);
        core.left_by.store(self.rank, Relaxed);
        if core.is_timed() {
            core.left_at.store(now(), Relaxed);
        }
    }

    #[inline(always)]
    fn count_on(&self, core: usize) {
        let before = self.counted_on.swap(core, Relaxed);
        if let Some(before) = self.record.cores.get(before) {
            before.running.fetch_sub(1, Relaxed);
        }
        if let Some(core) = self.record.cores.get(core) {
            core.running.fetch_add(1, Relaxed);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::cell::Cell;

    use super::*;

    const MS: u64 = 1_000_000;
    const SLICE: u64 = 4 * MS;

    struct Host {
        record: Box<YieldRecord>,
        clock: Cell<u64>,
    }

    impl Host {
        fn new() -> Self {
            let record = Box::new(YieldRecord {
                paused_until: 0.into(),
                cores: std::array::from_fn(|_| Core::default()),
            });
            let clock = Cell::new(1);
            Self { record, clock }
        }

        fn ranks<const N: usize>(&self) -> [Yielder<'_>; N] {
            std::array::from_fn(|rank| Yielder::new(&self.record, rank))
        }

        fn pass(&self, time: u64) {
            self.clock.set(self.clock.get() + time);
        }

        fn yields(&self, rank: &Yielder, core: usize, meanwhile: impl FnOnce()) -> Yield {
            rank.try_yield_with(|| self.clock.get(), || core, meanwhile)
        }

        /// Has `rank` lose a time slice, and gives the milliseconds until it yields again.
        fn pause_after_a_slice(&self, rank: &Yielder) -> usize {
            assert_eq!(self.yields(rank, 0, || self.pass(SLICE)), Yield::Done);
            let is_paused = |_: &_| rank.is_paused_on(&self.record.cores[0], || self.clock.get());
            (0..).take_while(is_paused).map(|_| self.pass(MS)).count()
        }
    }

    #[test]
    fn pauses_grow_while_another_program_is_busy_and_start_short_again_later() {
        let host = Host::new();
        let [rank] = host.ranks();
        let pauses = [(); 5].map(|()| host.pause_after_a_slice(&rank));
        assert_eq!(pauses, [8, 32, 128, 512, 512]);
        for _ in 0..QUICK_YIELDS_TO_RESET {
            assert_eq!(host.yields(&rank, 0, || host.pass(1000)), Yield::Done);
        }
        let mut pauses = (0..YIELDS_PER_TIMING).map(|_| host.pause_after_a_slice(&rank));
        assert_eq!(pauses.find(|&pause| pause > 0), Some(8));
    }

    #[test]
    fn a_rank_that_computes_on_the_same_core_causes_no_pause() {
        let host = Host::new();
        let [waiter, worker] = host.ranks();
        host.yields(&worker, 0, || ());
        assert_eq!(host.pause_after_a_slice(&waiter), 0);
        host.yields(&worker, 1, || ());
        assert_eq!(host.pause_after_a_slice(&waiter), 8);
        host.yields(&worker, 0, || ());
        worker.retire();
        assert_eq!(host.pause_after_a_slice(&waiter), 32);
    }

    #[test]
    fn a_long_round_of_ranks_that_all_yield_causes_no_pause() {
        let host = Host::new();
        let [first, others] = host.ranks();
        let round = || {
            for _ in 0..500 {
                host.pass(20_000);
                others.leave(&host.record.cores[0], || host.clock.get());
            }
        };
        host.yields(&first, 0, round);
        assert_eq!(host.yields(&first, 0, || ()), Yield::Done);
    }

    #[test]
    fn a_core_whose_yields_are_quick_ignores_a_pause() {
        let host = Host::new();
        let [first, second] = host.ranks();
        for _ in 0..QUICK_YIELDS_TO_RESET {
            host.yields(&second, 1, || ());
        }
        host.yields(&first, 0, || host.pass(SLICE));
        assert_eq!(host.yields(&first, 0, || ()), Yield::Paused);
        assert_eq!(host.yields(&second, 1, || ()), Yield::Done);
    }

    #[test]
    fn a_pause_holds_on_untried_cores_and_tells_who_shares_one() {
        let host = Host::new();
        let [first, second] = host.ranks();
        host.yields(&first, 0, || host.pass(SLICE));
        let attempt = |rank, core| host.yields(rank, core, || unreachable!());
        attempt(&second, 1);
        assert_eq!(
            [attempt(&first, 0), attempt(&second, 1)],
            [Yield::Paused; 2]
        );
        assert_eq!(attempt(&second, 0), Yield::PausedOnSharedCore);
        assert_eq!(attempt(&first, 0), Yield::PausedOnSharedCore);
    }
}
