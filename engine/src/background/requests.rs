//! Advances the program's nonblocking operations, for a rank of this host that is waiting for them, or
//! once the [timer](crate::network_timer) has handed over the networks.
//!
//! The thread polls for as long as anything moves. It neither spins nor yields, since its core may be
//! the one that the waiting rank needs, or the one on which the program computes. That rank wakes it
//! again when there is more to do.
//!
//! A collective may wait for a third rank, which knows nothing of this one. So until the collectives
//! are over, the thread also polls on a timer, and wakes the ranks that they wait for.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use oxmpi_objects::state;
use oxmpi_process::Result;
use oxmpi_watch::NAP;

use super::LONG_SLEEP;
use super::services::{self, Served};
use crate::engine::HasEngine;
use crate::job::Job;
use crate::pending;
use crate::wake_ups::WakeUps;

#[derive(Default)]
pub struct Driver {
    /// When the thread last began to poll or moved anything, if it has more to do.
    idle_since: Option<Instant>,
    wake_ups: WakeUps,
}

impl Driver {
    fn restart(&mut self) {
        (self.idle_since, self.wake_ups) = (Some(Instant::now()), WakeUps::default());
    }

    /// Polls, if the thread has been asked to, or earlier work goes on. Returns the time until the next
    /// step, if one is needed.
    pub fn step(&mut self, job: &Job, is_asked_by_peer: bool) -> Result<Option<Duration>> {
        let is_handed_over = &job.links.is_handed_over;
        let is_asked_by_own_rank = job.background.is_asked_by_own_rank.swap(false, Relaxed);
        if is_asked_by_own_rank || is_asked_by_peer && self.idle_since.is_none() {
            self.restart();
        }
        let Some(idle_since) = self.idle_since else {
            return Ok(None);
        };
        let record = pending::own_record(job);
        let mut for_networks = None;
        if !record.is_in_wait() {
            let served = services::serve()?;
            let mut state = state::lock();
            let engine = state.engine()?;
            if !record.is_in_wait() {
                pending::refresh(engine);
            }
            engine.expects_long_message &= !is_handed_over.load(Relaxed);
            if engine.published.is_empty() {
                // Under the lock, so that the program's next start sets the timer.
                is_handed_over.store(false, Relaxed);
                if served != Served::Nothing {
                    record.note_absence();
                }
            } else if served != Served::Nothing {
                self.restart();
                return Ok(Some(Duration::ZERO));
            }
            drop(state);
            if is_handed_over.load(Relaxed) {
                for_networks = Some(watch_networks(job, idle_since.elapsed()));
            }
        }
        if !record.read().has_collectives {
            self.idle_since = self.idle_since.filter(|_| for_networks.is_some());
            return Ok(for_networks);
        }
        let idle = idle_since.elapsed();
        if record.is_in_wait() {
            // The program wakes those ranks itself, and may go back to computing afterwards.
            return Ok(Some(idle.clamp(LONG_SLEEP, NAP)));
        }
        self.wake_ups.wake_if_due(job, idle);
        let next_try = self.wake_ups.time_to_next_try(idle);
        Ok(Some(for_networks.map_or(next_try, |it| it.min(next_try))))
    }
}

/// Has the networks wake the thread, and returns how long it may sleep.
///
/// A network that must be polled is polled ever less often, since a receive may stay posted for hours.
/// The sleep is always limited, because a call of the program may disarm a network.
fn watch_networks(job: &Job, idle: Duration) -> Duration {
    match job.links.arm() {
        Some(Duration::ZERO) => Duration::ZERO,
        limit => limit.map_or(NAP, |it| it.max(idle).min(NAP)),
    }
}
