//! How a wait or a loop of tests passes the time while nothing moves.
//!
//! A waiting thread spins briefly, then yields its core, and then sleeps until its doorbell rings. In an
//! oversubscribed job it does not spin. While other programs keep the cores busy, it takes short
//! sleeps in place of the yields. Meanwhile it wakes the progress threads of the ranks that it
//! waits for. Whatever else must happen is registered in [`callbacks`], or belongs to the [`observer`].

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use oxmpi_sys::doorbell::Armed;
use oxmpi_sys::progress;
use oxmpi_sys::yielding::Yield;
use oxmpi_watch::NAP;

use crate::job::{self, Job};
use crate::observer::{self, Awaited};
use crate::wake_ups::WakeUps;
use crate::{buffering, callbacks};

const MOST_SPINS: u32 = 2048;
const FEWEST_SPINS: u32 = 8;
/// The fewest unless another rank is seen on the core. They must outlast a short message from a far
/// core, or every wait would need one yield, and seem to show that the core is shared.
const FEWEST_LONE_SPINS: u32 = 256;
/// After this many spins, a wait wakes the peers that are known to compute for long.
const SPINS_BEFORE_EARLY_WAKE_UP: u32 = 8 * SPINS_PER_PAUSE;
/// A pause instruction helps the core's other hardware thread, but takes a third as long as a short
/// message, so most spins have none.
const SPINS_PER_PAUSE: u32 = 16;
/// Sleeping and waking take tens of microseconds, which is small beside this.
const YIELDING_TIME: Duration = Duration::from_millis(2);
/// That time under `OXMPI_SPIN`. It has an end because only a sleeping rank shows a deadlock.
const SPINNING_TIME: Duration = Duration::from_secs(1);
/// The clock is read once in this many yields, of which each may take long in a large job.
const YIELDS_PER_READING: u32 = 4;
/// While yields are paused, a rank that has its core to itself polls for this long before it sleeps:
/// a sleeper may have to wait for the other program's time slice to end.
const POLLING_TIME: Duration = Duration::from_micros(200);
/// While yields are paused, a loop of tests sleeps briefly in place of one yield in this many.
const SKIPPED_YIELDS_PER_SLEEP: u32 = 16;
/// It sleeps less often if no other rank is known to share its core: its own threads still may.
const SKIPPED_YIELDS_PER_LONE_SLEEP: u32 = 128;
/// The kernel rounds this up by the thread's timer slack, which is usually 50 µs.
const BRIEF_SLEEP: Duration = Duration::from_micros(1);

/// How long the next wait spins. It shrinks while the awaited rank turns out to share our core.
static SPINS: AtomicU32 = AtomicU32::new(MOST_SPINS);

/// How far an idle wait has got in spinning, yielding and sleeping.
#[derive(Default)]
pub struct Idleness {
    spins: u32,
    /// It includes the yields that were skipped.
    yields: u32,
    yielding_since: Option<Instant>,
    is_core_shared: bool,
    is_sleepy: bool,
    armed: Option<Armed<'static>>,
    wake_ups: WakeUps,
}

impl Idleness {
    #[inline(always)]
    pub fn has_stopped_spinning(&self) -> bool {
        self.yields > 0
    }

    /// Whether the next idle round may sleep.
    #[inline(always)]
    pub fn is_armed(&self) -> bool {
        self.armed.is_some()
    }

    #[inline(always)]
    pub fn pass_time(&mut self, what: Awaited) {
        if self.spins < SPINS.load(Ordering::Relaxed) && !job::is_oversubscribed() {
            self.spins += 1;
            if self.spins.is_multiple_of(SPINS_PER_PAUSE) {
                std::hint::spin_loop();
                if self.spins == SPINS_BEFORE_EARLY_WAKE_UP {
                    self.wake_early();
                }
            }
        } else {
            self.give_up_core(what);
        }
    }

    #[cold]
    #[inline(never)]
    fn wake_early(&mut self) {
        if self.wake_ups.wake_early() {
            // The woken thread needs this core, so the spinning ends.
            self.spins = MOST_SPINS;
        }
    }

    #[inline(never)]
    fn give_up_core(&mut self, what: Awaited) {
        let Some(job) = job::current() else { return };
        if !self.is_sleepy {
            self.yield_core(job);
        } else if let Some(armed) = self.armed.take() {
            let waited = self.waited();
            let next_try =
                (self.wake_ups.wake(job, waited)).then(|| self.wake_ups.time_to_next_try(waited));
            let needs_timer = buffering::before_sleep() || next_try.is_some();
            observer::around_sleep(what, |wake_request| {
                self.sleep(
                    job,
                    armed,
                    next_try.unwrap_or(NAP),
                    wake_request.filter(|_| !needs_timer),
                );
            });
            if self.armed.is_some() {
                callbacks::STALLED.run();
            }
        } else {
            // The caller looks for work once more before it comes back to sleep.
            self.armed = Some(job.doorbell().arm());
            callbacks::STALLED.run();
        }
    }

    fn waited(&mut self) -> Duration {
        (self.yielding_since.get_or_insert_with(Instant::now)).elapsed()
    }

    fn yield_core(&mut self, job: &'static Job) {
        if self.yields == 0 {
            observer::get().wait_yields();
        }
        self.yields += 1;
        match (!job.spins).then(|| job.yielder().try_yield()) {
            Some(Yield::Done) | None => {}
            Some(paused) => {
                self.is_core_shared |= paused == Yield::PausedOnSharedCore;
                self.rest_without_yielding(job);
            }
        }
        if self.yields.is_multiple_of(2) {
            callbacks::IDLE.run();
        }
        let limit = if job.spins {
            SPINNING_TIME
        } else {
            YIELDING_TIME
        };
        if self.yields.is_multiple_of(YIELDS_PER_READING) {
            let waited = self.waited();
            self.wake_ups.wake_if_due(job, waited);
            if waited > limit {
                (self.is_sleepy, self.armed) = (true, None);
                observer::get().wait_starts_sleeping();
            }
        }
    }

    /// The sleeps are short, so that the callbacks of an idle wait still run.
    #[cold]
    fn rest_without_yielding(&mut self, job: &'static Job) {
        let waited = self.waited();
        self.wake_ups.wake_if_due(job, waited);
        if let Some(armed) = self.armed.take() {
            self.sleep(job, armed, waited.clamp(POLLING_TIME, YIELDING_TIME), None);
        } else if waited >= POLLING_TIME || self.is_core_shared || job::is_oversubscribed() {
            self.armed = Some(job.doorbell().arm());
        }
    }

    fn sleep(
        &mut self,
        job: &'static Job,
        armed: Armed<'static>,
        limit: Duration,
        other: Option<Armed>,
    ) {
        job.yielder().sleep(|| job.links.sleep(armed, limit, other));
        // Arming interrupts every rank of the host, so a doorbell that has not rung is used again.
        self.armed = (!armed.has_rung()).then_some(armed);
    }

    /// Adjusts how long later waits spin, now that this one has seen progress.
    #[inline(always)]
    pub fn learn(&self) {
        let spins = SPINS.load(Ordering::Relaxed);
        // If one yield did what spinning could not, the awaited rank probably shares this core.
        if self.yields == 1 && !job::is_oversubscribed() || self.is_core_shared {
            shorten_spinning(self.is_core_shared);
        } else if spins < MOST_SPINS && self.spins > 0 {
            SPINS.store(MOST_SPINS.min(spins * 2), Ordering::Relaxed);
        }
    }
}

#[cold]
#[inline(never)]
fn shorten_spinning(is_core_shared: bool) {
    let is_seen = is_core_shared || job::current().is_some_and(|job| job.yielder().shares_core());
    let fewest = if is_seen {
        FEWEST_SPINS
    } else {
        FEWEST_LONE_SPINS
    };
    SPINS.store(
        (SPINS.load(Ordering::Relaxed) / 4).max(fewest),
        Ordering::Relaxed,
    );
}

/// Lets other ranks use this core, for a call that must not wait.
pub fn rest_between_tests() {
    static SKIPPED: AtomicU32 = AtomicU32::new(0);
    progress::drive_other_sources(Duration::ZERO);
    let Some(job) = job::current().filter(|job| !job.spins) else {
        return;
    };
    let period = match job.yielder().try_yield() {
        Yield::Done => return,
        Yield::Paused if !job::is_oversubscribed() => SKIPPED_YIELDS_PER_LONE_SLEEP,
        _ => SKIPPED_YIELDS_PER_SLEEP,
    };
    if (SKIPPED.fetch_add(1, Ordering::Relaxed)).is_multiple_of(period) {
        job.yielder().sleep(|| std::thread::sleep(BRIEF_SLEEP));
    }
}
