//! Wakes the progress threads of the host's ranks that this one waits for.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use oxmpi_objects::state;
use oxmpi_sys::mutex::Mutex;
use oxmpi_transport::{Peer, PeerMask};

use crate::engine::{Engine, HasEngine};
use crate::job::{self, Job};
use crate::pending::{self, IDLE_TESTS};
use crate::{links, network_timer};

/// A rank that is inside MPI, or between two calls, answers within this.
const FIRST_WAKE_UP: Duration = Duration::from_micros(10);
/// An oversubscribed job has no idle core to gain, and its ranks often wait for each other's turn.
const FIRST_OVERSUBSCRIBED_WAKE_UP: Duration = Duration::from_millis(2);
/// A wake-up interrupts the peer's program for some microseconds, so none is repeated before this.
const REPEATS_AFTER: Duration = Duration::from_millis(2);
/// Of the receives of pending collectives, this many are looked at, so that the cost is bounded.
const MOST_RECEIVES: usize = 1024;

/// A loop of tests starts to time itself after this many, and reads the clock ever less often until
/// it does so once in `MOST_TESTS_PER_READING`. Both are powers of two.
const TESTS_BEFORE_TIMING: u64 = 8;
const MOST_TESTS_PER_READING: u64 = 256;

/// The peers that this rank has woken, until none of them is known to stay outside MPI for long.
static WOKEN_LATELY: AtomicU64 = AtomicU64::new(0);

/// The processes that this rank's sends go to, and those that its collectives expect a message from.
fn destinations_and_sources(engine: &Engine) -> (PeerMask, PeerMask) {
    let looked_at = match engine.background_collectives {
        0 => 0,
        _ => MOST_RECEIVES,
    };
    // In a collective's envelope, the source is a process.
    let sources = (engine.device.labelled_transfers().take(looked_at))
        .filter(|transfer| transfer.is_waiting)
        .map(|transfer| transfer.envelope.source as usize)
        .fold(PeerMask::EMPTY, PeerMask::with);
    (engine.device.send_destinations(), sources)
}

/// Wakes the progress thread of each `chosen` rank that is outside MPI and holds this one up, unless it
/// is in `woken`, and adds it there. Returns whether such a rank may yet come to hold this one up.
fn wake_peers(job: &Job, chosen: impl Fn(usize, Peer) -> bool, woken: &mut PeerMask) -> bool {
    let peers = (state::lock().running_engine()).map(|it| destinations_and_sources(it));
    let (destinations, sources) = peers.unwrap_or_default();
    let (segment, woken_before, mut depends_on_any) = (&job.links.bell.segment, *woken, false);
    for (place, &peer) in job.node_ranks().iter().enumerate() {
        if !chosen(place, peer) {
            continue;
        }
        let record = segment.pending(place);
        let sends_here = record.sends_to().may_contain(job.rank);
        let (is_destination, is_source) =
            (destinations.may_contain(peer), sources.may_contain(peer));
        if peer == job.rank || !(sends_here || is_destination || is_source) {
            continue;
        }
        depends_on_any = true;
        let theirs = record.read();
        let can_help = sends_here
            || is_destination && theirs.has_receives
            || (is_destination || is_source) && theirs.has_collectives;
        if !can_help || record.is_in_wait() || woken_before.may_contain(peer) {
            continue;
        }
        *woken = woken.with(peer);
        WOKEN_LATELY.fetch_or(PeerMask::EMPTY.with(peer).0, Relaxed);
        if record.claim_wake_up() && !segment.doorbell(place).wake_listener() {
            // A later try, or another rank's, may succeed.
            record.take_claim();
        }
    }
    depends_on_any
}

/// When a rank that is idle wakes its peers. A peer may start its part at any moment, so the rank
/// tries again each time its idle time has doubled.
#[derive(Default)]
pub(crate) struct WakeUps {
    /// The idle time at the last try.
    tried_at: Duration,
    /// These have seen all that this rank has sent, so waking them again would seldom help.
    woken: PeerMask,
}

impl WakeUps {
    fn next_try(&self) -> Duration {
        let first = match job::is_oversubscribed() {
            true => FIRST_OVERSUBSCRIBED_WAKE_UP,
            false => FIRST_WAKE_UP,
        };
        (self.tried_at + self.tried_at.min(oxmpi_watch::NAP)).max(first)
    }

    /// Wakes the peers if that is due, for a rank that has been `idle` for this long.
    pub fn wake_if_due(&mut self, job: &Job, idle: Duration) {
        if idle >= self.next_try() {
            self.wake(job, idle);
        }
    }

    /// Wakes the peers now, and says whether a later try may be of use.
    #[inline(never)]
    pub fn wake(&mut self, job: &Job, idle: Duration) -> bool {
        self.tried_at = idle;
        if idle >= REPEATS_AFTER {
            self.woken = PeerMask::EMPTY;
        }
        wake_peers(job, |_, _| true, &mut self.woken)
    }

    /// Wakes the peers that stayed outside MPI for long when they were last woken. Returns whether it
    /// woke any.
    pub fn wake_early(&mut self) -> bool {
        let lately = PeerMask(WOKEN_LATELY.load(Relaxed));
        let Some(job) = job::current().filter(|_| lately != PeerMask::EMPTY) else {
            return false;
        };
        let segment = &job.links.bell.segment;
        let stays_away =
            |place, peer| lately.may_contain(peer) && segment.pending(place).stays_away();
        if (job.node_ranks().iter().enumerate()).any(|(place, &peer)| stays_away(place, peer)) {
            wake_peers(job, stays_away, &mut self.woken);
        } else {
            WOKEN_LATELY.store(0, Relaxed);
        }
        self.woken != PeerMask::EMPTY
    }

    /// The time from `idle` until a try is due.
    pub fn time_to_next_try(&self, idle: Duration) -> Duration {
        self.next_try().saturating_sub(idle)
    }
}

/// Counts a test whose answer was "not yet". A loop of tests in which nothing moves is a wait.
#[inline(always)]
pub(crate) fn note_test(has_moved: bool) {
    let idle = if has_moved {
        0
    } else {
        IDLE_TESTS.load(Relaxed) + 1
    };
    IDLE_TESTS.store(idle, Relaxed);
    if links::has_networks() {
        network_timer::after_test();
    }
    if has_moved {
        state::lock()
            .running_engine()
            .into_iter()
            .for_each(pending::refresh);
    } else if idle >= TESTS_BEFORE_TIMING
        && (idle.is_power_of_two() || idle.is_multiple_of(MOST_TESTS_PER_READING))
    {
        wake_between_tests(idle == TESTS_BEFORE_TIMING);
    }
}

#[cold]
fn wake_between_tests(is_new_loop: bool) {
    static LOOP: Mutex<Option<(Instant, WakeUps)>> = Mutex::new(None);
    if let Some((job, mut current)) = job::current().zip(LOOP.try_lock()) {
        match &mut *current {
            Some((since, wake_ups)) if !is_new_loop => wake_ups.wake_if_due(job, since.elapsed()),
            current => *current = Some((Instant::now(), WakeUps::default())),
        }
    }
}
