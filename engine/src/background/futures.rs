//! Progress while Rust futures are pending.
//!
//! The program is not blocked meanwhile, so this does not use the wait loop, and its sleep never
//! counts towards a deadlock. Only the progress thread calls wakers: they are the program's code, and
//! must not run in the middle of one of its calls.

use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;
use std::time::Duration;

use oxmpi_objects::state;
use oxmpi_process::Result;
use oxmpi_sys::doorbell::Listener;
use oxmpi_watch::NAP;

use crate::engine::HasEngine;
use crate::job::{self, Background, Job};
use crate::operation::followers::wake;
use crate::{callbacks, observer, progress};

/// The pieces of a long message come faster than a sleep ends, so the thread yields this often first.
const YIELDS: u32 = 16;
/// How long the thread waits for the next future before it gives the lock's bias back.
const LINGERING: Duration = Duration::from_millis(10);

/// Whether a waker may yet be called, or is running.
pub fn any_pending(job: &Job) -> bool {
    // The progress thread sets the second flag before it clears the first.
    job.background.has_futures.load(SeqCst) || job.background.is_waking.load(SeqCst)
}

/// Tells the progress thread of a waker that has just been added.
pub fn note_pending() -> Result<()> {
    super::start()?;
    let job = job::running()?;
    job.background.has_futures.store(true, SeqCst);
    job.links.waker.wake();
    Ok(())
}

fn take_due_wakers(background: &Background) -> Result<Vec<Waker>> {
    let mut state = state::lock();
    let engine = state.engine()?;
    engine.flush();
    let (device, followers) = (&mut engine.device, &mut engine.followers);
    let mut due = std::mem::take(&mut followers.due);
    for (pattern, waker) in followers.arrivals.values_mut() {
        due.extend(waker.take_if(|_| device.probe(*pattern).is_some()));
    }
    let flushed = (followers.unflushed).extract_if(.., |it| it.0.try_flush(device));
    due.extend(flushed.map(|(_, waker)| waker));
    if !due.is_empty() {
        background.is_waking.store(true, SeqCst);
    }
    if !followers.has_futures() {
        background.has_futures.store(false, SeqCst);
    }
    Ok(due)
}

#[derive(Default)]
pub struct Driver {
    yields: u32,
}

impl Driver {
    /// Makes progress and calls wakers. Returns the time until the next step, if one is needed.
    pub fn step(&mut self, job: &'static Job, listener: &mut Listener) -> Result<Option<Duration>> {
        if !any_pending(job) {
            return Ok(None);
        }
        let moved = observer::background_step(progress::catch_up, |&moved| moved)?;
        let due = take_due_wakers(&job.background)?;
        let is_idle = !moved && due.is_empty();
        if !due.is_empty() {
            due.into_iter().for_each(wake);
            job.background.is_waking.store(false, SeqCst);
        }
        if !is_idle || !any_pending(job) {
            self.yields = 0;
            listener.disarm();
        } else if self.yields < YIELDS && !job.yielder().is_paused() {
            // The yield is not recorded, since the rank's own threads go on running.
            std::thread::yield_now();
            self.yields += 1;
        } else if listener.is_armed() {
            // The sleep is always limited: another thread may drain a network before the descriptor
            // watcher sees it, and the doorbell then does not ring.
            let limits = [job.links.arm(), listener.longest_sleep(), Some(NAP)];
            return Ok(limits.into_iter().flatten().min());
        } else {
            callbacks::IDLE.run();
            listener.arm();
            // Ranks that disagree on a collective may leave its future with nothing to wake it.
            callbacks::STALLED.run();
        }
        Ok(Some(match any_pending(job) {
            true => Duration::ZERO,
            false => LINGERING,
        }))
    }
}
