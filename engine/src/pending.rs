//! Tells the host's other ranks what this one has left pending.
//!
//! A rank that computes does not poll, so a long message, or a collective, would stand still until its
//! next call. The rank that waits for it therefore [wakes](crate::wake_ups) its progress thread, if its
//! [record](PendingRecord) shows that polling could help.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_transport_shm::{Pending, PendingRecord};

use crate::engine::Engine;
use crate::job::{self, Job};
use crate::{links, network_timer};

/// The tests since anything last moved in one, or an operation started or ended.
pub(crate) static IDLE_TESTS: AtomicU64 = AtomicU64::new(0);

pub(crate) fn own_record(job: &Job) -> &PendingRecord {
    job.links.bell.segment.pending(job.own_place())
}

/// Brings this rank's record up to date.
#[inline(never)]
pub(crate) fn publish(engine: &mut Engine) {
    IDLE_TESTS.store(0, Relaxed);
    engine.published = Pending {
        sends_to: engine.device.send_destinations(),
        // A service, such as a partitioned receive, may be between two receives on another thread.
        has_receives: engine.device.is_receiving() || engine.services > 0,
        has_collectives: engine.background_collectives > 0,
    };
    engine.expects_long_message &= engine.published.has_receives;
    if let Some(job) = job::current() {
        own_record(job).publish(engine.published);
    }
}

/// The same after progress, which can only have ended what was published.
#[inline(always)]
pub(crate) fn refresh(engine: &mut Engine) {
    if !engine.published.is_empty() {
        publish(engine);
    }
}

/// The same at the end of a wait, when the program stops polling.
#[inline(always)]
pub(crate) fn leave_wait(engine: &mut Engine) {
    #[inline(never)]
    fn with_pending(engine: &mut Engine) {
        publish(engine);
        if links::has_networks() {
            network_timer::after_wait(engine);
        }
    }
    if !engine.published.is_empty() {
        with_pending(engine);
    }
}

/// Spares this rank the wake-ups while it polls by itself, which is until [`leave_wait`].
#[inline(always)]
pub(crate) fn enter_wait(engine: &mut Engine) {
    #[inline(never)]
    fn with_pending(engine: &mut Engine) {
        let Some(job) = job::current() else { return };
        own_record(job).enter_wait();
        if links::has_networks() {
            network_timer::before_wait(job, engine);
        }
    }
    if !engine.published.is_empty() {
        with_pending(engine);
    }
}
