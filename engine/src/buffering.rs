//! When the pool for unexpected messages grows, and how far.
//!
//! A sender waits while its receiver's pool is used up, which bounds a flood. But a program that sends
//! much before it receives would wait for ever, so the pool grows once the deadlock detector has found
//! the job stuck. The detector cannot judge a rank that polls, and some launchers have none. So the
//! pool also grows, late and slowly, while senders wait and this rank receives nothing.

use std::time::{Duration, Instant};

use oxmpi_objects::state;
use oxmpi_sys::quota::{self, Memory};

use crate::engine::{Engine, HasEngine, Stall};
use crate::{job, observer};

/// How long senders wait for a rank that receives nothing before its pool starts to grow.
const DELAY: Duration = Duration::from_secs(10);
/// It then grows by an eighth this often.
const PERIOD: Duration = Duration::from_secs(1);
/// It holds any eager message. With less memory than this to spare, the pool has reached its limit.
const LEAST_STEP: usize = 4 << 20;

impl Stall {
    /// Whether the pool should grow now, in a rank that has a starved sender.
    fn is_growth_due(&mut self, received: u64, now: Instant) -> bool {
        if std::mem::replace(&mut self.received, received) != received {
            self.next_growth = None;
        }
        let next = self.next_growth.get_or_insert(now + DELAY);
        let is_due = now >= *next;
        if is_due {
            *next = now + PERIOD;
        }
        is_due
    }
}

/// For a test that has found nothing to do. Says whether the pool has grown.
#[inline(always)]
pub(crate) fn grow_if_due(engine: &mut Engine) -> bool {
    engine.device.has_starved_sender() && grow_slowly(engine)
}

#[cold]
#[inline(never)]
fn grow_slowly(engine: &mut Engine) -> bool {
    let (received, size) = (engine.device.messages_received(), engine.device.pool_size());
    engine.stall.is_growth_due(received, Instant::now()) && grow(engine, size / 8)
}

/// For a wait that is about to sleep, and may first answer the deadlock detector. After `true`,
/// senders have been starved and the wait must wake by itself.
pub(crate) fn before_sleep() -> bool {
    let mut state = state::lock();
    let Some(engine) = (state.running_engine()).filter(|it| it.device.has_starved_sender()) else {
        return false;
    };
    let is_stuck = observer::get().is_job_stuck();
    let step = || {
        Ok(match is_stuck {
            // The detector takes seconds to find the job stuck, so the pool grows fourfold each time.
            true => grow(engine, 3 * engine.device.pool_size()),
            false => grow_slowly(engine),
        })
    };
    // Growth counts as progress, so the detector does not go on to report a deadlock.
    let _ = observer::background_step(step, |&has_grown| has_grown);
    true
}

fn grow(engine: &mut Engine, wanted: usize) -> bool {
    let size = engine.device.pool_size();
    let ranks = job::current().map_or(1, |job| job.ranks_on_host());
    let of_host = quota::memory().map_or(0, |host| share(host, size, ranks));
    let of_process = quota::address_space().map_or(usize::MAX, |limit| limit / 4);
    let spare = of_host.min(of_process.saturating_sub(size));
    if spare < LEAST_STEP {
        return false;
    }
    engine.device.grow_pool(wanted.clamp(LEAST_STEP, spare));
    engine.flush();
    job::wake_other_threads();
    true
}

/// How much a pool may grow in one step. All `ranks` of the host may take such a step at once, and a
/// message's storage may be twice its length.
///
/// The ranks have equal shares of a quarter of the memory. While over half of it is available, one
/// rank may have up to the whole quarter, so that ranks which buffer nothing take nothing from it.
fn share(host: Memory, pool: usize, ranks: usize) -> usize {
    let Memory { total, available } = host;
    let within_share = (total / 4 / ranks).saturating_sub(pool);
    let within_share = within_share.min(available / 4 / ranks);
    let beyond_share = available.saturating_sub(total / 2) / 2 / ranks;
    (within_share.max(beyond_share)).min((total / 4).saturating_sub(pool))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: usize = 1 << 30;

    /// The size that the pools of `growers` reach on a host of 64 GiB, of which the program has `used`.
    fn limit(ranks: usize, growers: usize, used: usize) -> usize {
        let (total, mut pool) = (64 * GIB, 64 << 20);
        loop {
            let available = total - used - growers * pool;
            match share(Memory { total, available }, pool, ranks).min(3 * pool) {
                ..LEAST_STEP => return pool,
                step => pool += step,
            }
        }
    }

    #[test]
    fn a_lone_receiver_gets_a_quarter_of_the_memory_in_a_job_of_any_size() {
        for ranks in [2, 16, 256] {
            assert!((16 * GIB - LEAST_STEP..=16 * GIB).contains(&limit(ranks, 1, GIB)));
        }
    }

    #[test]
    fn many_receivers_leave_half_of_the_memory() {
        assert!((30 * GIB..=32 * GIB).contains(&(limit(128, 128, 0) * 128)));
    }

    #[test]
    fn a_program_that_fills_most_of_the_host_gets_only_equal_shares() {
        assert_eq!(limit(16, 1, 40 * GIB), GIB);
        assert!(limit(16, 16, 60 * GIB) * 16 < 4 * GIB);
    }

    #[test]
    fn slow_growth_starts_late_and_stops_when_a_message_is_received() {
        let (mut stall, start) = (Stall::default(), Instant::now());
        let is_due = |&half_seconds: &u64| {
            let received = u64::from(half_seconds >= 25);
            stall.is_growth_due(received, start + Duration::from_millis(500 * half_seconds))
        };
        assert!((0..48).filter(is_due).eq([20, 22, 24, 45, 47]));
    }
}
