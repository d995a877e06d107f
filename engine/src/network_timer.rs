//! Hands the networks to the progress thread when the program stays outside MPI with operations pending.
//!
//! A rank of another host cannot wake that thread. Having every arrival wake it would slow a program
//! that is about to wait. So a timer runs whenever the program is outside MPI, and the thread watches the
//! networks from its expiry until the program's next wait or test.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use oxmpi_objects::state;
use oxmpi_sys::timer::Timer;
use oxmpi_transport::PeerMask;

use crate::engine::{Engine, HasEngine};
use crate::job::{self, Job, Stage};

/// The limit while a long message or a collective is pending, which a peer is likely to wait for.
const SOON: Duration = Duration::from_micros(80);
/// The same for a program that tests, and so makes progress by itself. The thread interrupts the program
/// for about a hundredth of this.
const AFTER_TEST: Duration = Duration::from_millis(2);
/// The limit for short receives, which seldom hold up their sender. A timer that expires after the
/// kernel's next tick is cheap to move.
const LATER: Duration = Duration::from_millis(10);
/// A shorter message is sent eagerly by every network.
pub const LONG_MESSAGE: usize = 32 << 10;

fn with_timer(job: &'static Job, change: impl FnOnce(&mut Timer)) {
    if let Stage::Running { timer, .. } = &mut *job.background.stage.lock() {
        if timer.is_none() {
            let hand_over = || {
                job.links.is_handed_over.store(true, Relaxed);
                job.wake_for_requests();
            };
            // Without the timer, the operations still advance in the program's calls.
            *timer = Timer::start(hand_over).ok();
        }
        if let Some(timer) = timer {
            change(timer);
        }
    }
}

fn limit(engine: &Engine) -> Duration {
    let pending = engine.published;
    let is_urgent = pending.sends_to != PeerMask::EMPTY
        || pending.has_collectives
        || engine.expects_long_message
        || engine.device.is_receiving_long_message();
    if is_urgent { SOON } else { LATER }
}

/// Takes the networks back for the program, and starts the timer afresh if there is a `limit`.
fn restart(job: &'static Job, limit: Option<Duration>) {
    with_timer(job, |timer| {
        timer.cancel();
        job.links.is_handed_over.store(false, Relaxed);
        limit.into_iter().for_each(|limit| timer.set(limit));
    });
}

/// The program has started an operation, and has published it.
#[inline(never)]
pub fn after_start(engine: &Engine) {
    let Some(job) = job::current() else { return };
    let limit = limit(engine);
    if !job.links.is_handed_over.load(Relaxed) {
        with_timer(job, |timer| timer.set(limit));
    } else if limit == SOON {
        // The thread may be polling a network only seldom by now.
        restart(job, Some(limit));
    }
}

#[inline(never)]
pub fn before_wait(job: &'static Job, engine: &mut Engine) {
    // Cancelling may take a system call, for which held frames should not wait.
    engine.flush();
    restart(job, None);
}

#[inline(never)]
pub fn after_wait(engine: &Engine) {
    if let Some(job) = job::current() {
        restart(job, (!engine.published.is_empty()).then(|| limit(engine)));
    }
}

#[inline(never)]
pub fn after_test() {
    if let Some((job, engine)) = job::current().zip(state::lock().running_engine())
        && !engine.published.is_empty()
    {
        restart(job, Some(limit(engine).max(AFTER_TEST)));
    }
}
