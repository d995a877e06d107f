//! Progress for Rust futures.
//!
//! While any future is pending, a progress thread drives the engine and sleeps on the doorbell. The
//! program is not blocked meanwhile, so that sleep does not use the wait loop and never counts towards a
//! deadlock. Only this thread calls wakers: they are the program's code, and must not run in the middle
//! of one of its calls.

use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use oxmpi_ch3::Envelope;
use oxmpi_objects::state;
use oxmpi_process::{Result, error};
use oxmpi_sys::doorbell::Armed;
use parking_lot::Mutex;

use crate::engine::{self, HasEngine};
use crate::job::{self, Job};
use crate::operation::Request;
use crate::operation::followers::wake;
use crate::request::Readiness;
use crate::{callbacks, observer, progress};

/// The pieces of a long message come faster than a sleep ends, so the progress thread yields this often first.
const YIELDS: u32 = 16;
/// How long the progress thread waits for the next future before it gives the lock's bias back.
const LINGERING: Duration = Duration::from_millis(10);

static THREAD: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
static IS_STOPPED: AtomicBool = AtomicBool::new(false);

impl Request {
    /// Has `waker` woken once the request is not pending. One that was given before may be dropped.
    pub fn wake_when_done(self, waker: &Waker) -> Result<()> {
        let waker = waker.clone();
        let mut state = state::lock();
        let engine = state.engine()?;
        let spare = if self.readiness_in(engine)? == Readiness::Pending {
            self.report_end(engine, self)?;
            engine.followers.wakers.insert(self.0, waker)
        } else {
            let destination = self.destination(engine);
            engine.followers.add_unflushed(destination, waker)
        };
        drop(state);
        drop(spare);
        wake_thread()
    }
}

/// Wakes a future when a message arrives, until this is dropped.
pub struct Arrival(u64);

impl Arrival {
    /// Has `waker` woken once a message that fits `pattern` has arrived.
    pub fn wake(pattern: Envelope, waker: &Waker) -> Result<Self> {
        let wish = (pattern, Some(waker.clone()));
        let mut state = state::lock();
        let followers = &mut state.engine()?.followers;
        followers.next_arrival += 1;
        followers.arrivals.insert(followers.next_arrival, wish);
        let arrival = Self(followers.next_arrival);
        drop(state);
        wake_thread().map(|()| arrival)
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        let mut state = state::lock();
        let engine = state.running_engine();
        let wish = engine.and_then(|engine| engine.followers.arrivals.remove(&self.0));
        drop(state);
        drop(wish);
    }
}

fn wake_thread() -> Result<()> {
    let job = job::running()?;
    let mut handle = THREAD.lock();
    if let Some(handle) = &*handle {
        handle.thread().unpark();
        job.doorbell().ring();
    } else if !IS_STOPPED.load(Ordering::Acquire) {
        let started = oxmpi_sys::thread::spawn("oxmpi-watcher", || run(job));
        *handle = Some(started.map_err(|cause| {
            error!(
                Other,
                "cannot start the progress thread that futures need: {cause}"
            )
        })?);
    }
    Ok(())
}

fn run(job: &'static Job) {
    let mut favourite = state::favourite();
    while !IS_STOPPED.load(Ordering::Acquire) && serve_futures(job).is_ok() {
        thread::park_timeout(LINGERING);
        if !has_futures() {
            state::favour_again(favourite);
            thread::park();
            favourite = state::favourite();
        }
    }
}

fn has_futures() -> bool {
    IS_STOPPED.load(Ordering::Acquire)
        || (engine::get(&state::lock())).is_some_and(|engine| engine.followers.has_futures())
}

/// Makes progress and calls wakers, until no future is pending.
fn serve_futures(job: &'static Job) -> Result<()> {
    let (mut yields, mut armed) = (0, None::<Armed<'_>>);
    while !IS_STOPPED.load(Ordering::Acquire) {
        let moved = observer::background_step(progress::catch_up, |&moved| moved)?;
        let (due, is_last) = {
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
            (due, !followers.has_futures())
        };
        let is_idle = !moved && due.is_empty();
        due.into_iter().for_each(wake);
        if is_last {
            break;
        } else if !is_idle {
            (yields, armed) = (0, None);
        } else if yields < YIELDS {
            yields += 1;
            thread::yield_now();
        } else if let Some(bell) = armed {
            // The sleep is limited: another thread may drain a network before the descriptor watcher sees
            // it, and the doorbell then does not ring.
            job.links.sleep(bell, None);
            armed = armed.filter(|bell| !bell.has_rung());
        } else {
            callbacks::IDLE.run();
            armed = Some(job.doorbell().arm());
            // Ranks that disagree on a collective may leave its future with nothing to wake it.
            callbacks::STALLED.run();
        }
    }
    Ok(())
}

/// Ends the progress thread for good, before the links close.
pub fn stop() {
    IS_STOPPED.store(true, Ordering::Release);
    let Some(handle) = THREAD.lock().take() else {
        return;
    };
    handle.thread().unpark();
    job::wake_other_threads();
    // A waker may have called `exit`.
    if handle.thread().id() != thread::current().id() {
        let _ = handle.join();
    }
}
