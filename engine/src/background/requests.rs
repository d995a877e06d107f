//! Advances the program's nonblocking operations, for a rank of this host that is waiting for them.
//!
//! The thread polls for as long as anything moves. It neither spins nor yields, since its core may be
//! the one that the waiting rank needs, or the one on which the program computes. That rank wakes it
//! again when there is more to do.
//!
//! A collective may wait for a third rank, which knows nothing of this one. So until the collectives
//! are over, the thread also polls on a timer, and wakes the ranks that they wait for.

use std::time::{Duration, Instant};

use oxmpi_objects::state;
use oxmpi_process::Result;
use oxmpi_watch::NAP;

use super::LONG_SLEEP;
use super::services::{self, Served};
use crate::engine::HasEngine;
use crate::job::Job;
use crate::observer;
use crate::pending::{self, WakeUps};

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

    /// Polls, if another rank has woken the thread for that, or earlier work goes on. Returns the time until the
    /// next step, if one is needed.
    pub fn step(&mut self, job: &Job, is_wanted: bool) -> Result<Option<Duration>> {
        if is_wanted && self.idle_since.is_none() {
            self.restart();
        }
        let Some(idle_since) = self.idle_since else {
            return Ok(None);
        };
        let record = pending::own_record(job);
        if !record.is_in_wait() {
            let served = observer::background_step(services::serve, |&it| it != Served::Nothing)?;
            let mut state = state::lock();
            if !record.is_in_wait() {
                pending::refresh(state.engine()?);
            }
            if served != Served::Nothing && !record.read().is_empty() {
                self.restart();
                return Ok(Some(Duration::ZERO));
            }
        }
        if !record.read().has_collectives {
            self.idle_since = None;
            return Ok(None);
        }
        let idle = idle_since.elapsed();
        if record.is_in_wait() {
            // The program wakes those ranks itself, and may go back to computing afterwards.
            return Ok(Some(idle.clamp(LONG_SLEEP, NAP)));
        }
        self.wake_ups.wake_if_due(job, idle);
        Ok(Some(self.wake_ups.time_to_next_try(idle)))
    }
}
