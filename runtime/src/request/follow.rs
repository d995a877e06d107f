//! Following a request that no call waits for: on behalf of a future, or to free its buffer.
//!
//! While any future is pending, a thread of the library, the *watcher*, makes progress and sleeps on
//! the doorbell. That sleep is not a wait of the program's, which may yet do anything, so it stays
//! apart from the wait loop and from the diagnosis of deadlocks. Only the watcher calls wakers: they
//! are the program's code, and must not run in the middle of one of its calls.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use oxmpi_ch3::Envelope;
use oxmpi_objects::{Handle, state};
use oxmpi_process::{Result, error};
use oxmpi_sys::doorbell::Armed;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::destination::Destination;
use super::{Kind, Operation, Readiness, Request, service};
use crate::comm::{Comm, mismatch_record};
use crate::engine::{self, Engine, HasEngine};
use crate::job::{self, Job};
use crate::p2p::{Source, Step, Tag};
use crate::progress;

/// Marks a token as a followed request's index, where the others are tasks' keys.
const FOLLOWED: u32 = 1 << 31;
/// The pieces of a long message come faster than a sleep ends, so the watcher yields this often first.
const YIELDS: u32 = 16;
/// How long the watcher waits for the next future before it gives the lock's bias back.
const LINGERING: Duration = Duration::from_millis(10);

static WATCHER: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
static IS_STOPPED: AtomicBool = AtomicBool::new(false);

/// What is to happen when requests are done, by their indexes. An entry may outlast its request,
/// until the token is seen; that costs one needless wake-up.
#[derive(Default)]
pub struct Followers {
    wakers: FxHashMap<u32, Waker>,
    /// The futures that wait for a message with no receive. A waker is taken once its message is there.
    arrivals: BTreeMap<u64, (Envelope, Option<Waker>)>,
    next_arrival: u64,
    /// The futures of sends that are over, and have yet to leave this process. Several such requests
    /// may have one index.
    unflushed: Vec<(Destination, Waker)>,
    /// The wakers that the watcher is to call next.
    due: Vec<Waker>,
    keepsakes: FxHashMap<u32, Box<dyn Send>>,
}

impl Followers {
    fn has_futures(&self) -> bool {
        !(self.wakers.is_empty()
            && self.arrivals.is_empty()
            && self.unflushed.is_empty()
            && self.due.is_empty())
    }

    /// Gives `waker` back if one like it waits for this destination already.
    fn add_unflushed(&mut self, destination: Destination, waker: Waker) -> Option<Waker> {
        let is_same = |it: &(Destination, Waker)| it.0 == destination && it.1.will_wake(&waker);
        if self.unflushed.iter().any(is_same) {
            return Some(waker);
        }
        self.unflushed.push((destination, waker));
        None
    }
}

impl Drop for Followers {
    /// The futures that are still pending must learn that MPI has ended.
    fn drop(&mut self) {
        let pending = self.wakers.drain().map(|(_, waker)| waker);
        let arrivals = self.arrivals.values_mut().filter_map(|it| it.1.take());
        pending
            .chain(arrivals)
            .chain(self.unflushed.drain(..).map(|(_, waker)| waker))
            .chain(self.due.drain(..))
            .for_each(wake);
    }
}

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
        rouse_watcher()
    }

    /// Gives up the request, and drops `keepsake` once the operation is over or MPI has ended.
    pub fn free_with(self, keepsake: Box<dyn Send>) -> Result<()> {
        let mut state = state::lock();
        let engine = state.engine()?;
        if self.readiness_in(engine)? != Readiness::Pending {
            engine.flush();
            drop(state);
            return self.discard();
        }
        self.report_end(engine, self)?;
        engine.followers.keepsakes.insert(self.0, keepsake);
        let waker = engine.followers.wakers.remove(&self.0);
        engine.flush();
        drop(state);
        drop(waker);
        Ok(())
    }

    /// Completes an operation that is over. Nobody will see it complete, so it may not have left.
    fn discard(self) -> Result<()> {
        self.with_active(Option::take)?.unwrap_or(self).free()
    }

    /// Has the engine give the token of `followed` once this request, which is pending, is done.
    fn report_end(self, engine: &mut Engine, followed: Self) -> Result<()> {
        let token = FOLLOWED | followed.0;
        match (self.kind(), self.operation(engine)) {
            (Kind::Transfer(id), _) => engine.device.watch(id, token),
            (_, Some(Operation::Task(task))) => task.follower = Some(token),
            (_, Some(Operation::Persistent(persistent))) if let Some(run) = persistent.active => {
                return run.report_end(engine, followed);
            }
            (_, Some(Operation::Watched(watched))) => {
                return watched.inner.report_end(engine, followed);
            }
            _ => {
                return Err(error!(
                    Request,
                    "a generalized request cannot be awaited as a future"
                ));
            }
        }
        Ok(())
    }
}

/// A wish to be woken when a message is there, until this is dropped.
pub struct Arrival(u64);

impl Arrival {
    /// Has `waker` woken once a probe with these arguments would find something.
    pub fn wake(comm: Handle<Comm>, source: Source, tag: Tag, waker: &Waker) -> Result<Self> {
        let Step::Receive(pattern) = comm.with(|comm| Step::receive(comm, source, tag))?? else {
            return Err(error!(Rank, "nothing arrives from MPI_PROC_NULL"));
        };
        let wish = (pattern, Some(waker.clone()));
        let mut state = state::lock();
        let followers = &mut state.engine()?.followers;
        followers.next_arrival += 1;
        followers.arrivals.insert(followers.next_arrival, wish);
        let arrival = Self(followers.next_arrival);
        drop(state);
        rouse_watcher().map(|()| arrival)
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

/// The followed request that a token stands for, unless it is a task's key.
#[inline]
pub(super) fn named_by(token: u32) -> Option<Request> {
    (token & FOLLOWED != 0).then_some(Request(token & !FOLLOWED))
}

/// Acts on a request's token, which may be that of an earlier request with the same index.
#[cold]
pub(super) fn notify(request: Request) {
    let mut state = state::lock();
    let Some(engine) = state.running_engine() else {
        return;
    };
    if let Ok(Readiness::Pending) = request.readiness_in(engine) {
        return;
    }
    let followers = &mut engine.followers;
    if let Some(waker) = followers.wakers.remove(&request.0) {
        followers.due.push(waker);
        progress::wake_other_threads();
    }
    let keepsake = followers.keepsakes.remove(&request.0);
    drop(state);
    if keepsake.is_some() {
        // Nobody is left to hear how it ended.
        let _ = request.discard();
    }
}

fn wake(waker: Waker) {
    // The hook has reported the panic, and the other futures still need waking.
    let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
}

fn rouse_watcher() -> Result<()> {
    let job = job::running()?;
    let mut watcher = WATCHER.lock();
    if let Some(watcher) = &*watcher {
        watcher.thread().unpark();
        job.doorbell().ring();
    } else if !IS_STOPPED.load(Ordering::Acquire) {
        let started = oxmpi_sys::thread::spawn("oxmpi-watcher", || watch(job));
        *watcher = Some(started.map_err(|cause| {
            error!(
                Other,
                "cannot start the progress thread that futures need: {cause}"
            )
        })?);
    }
    Ok(())
}

fn watch(job: &'static Job) {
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
        let moved = crate::watch::help(progress::catch_up, |&moved| moved)?;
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
            // Another thread may empty a network before the descriptor watcher sees it, and ring no bell.
            job.links.sleep(bell, None);
            armed = armed.filter(|bell| !bell.has_rung());
        } else {
            service::idle();
            armed = Some(job.doorbell().arm());
            // Ranks that disagree on a collective may leave its future with nothing to wake it.
            mismatch_record::look();
        }
    }
    Ok(())
}

/// Ends the watcher for good, before the links close.
pub fn stop() {
    IS_STOPPED.store(true, Ordering::Release);
    let Some(watcher) = WATCHER.lock().take() else {
        return;
    };
    watcher.thread().unpark();
    progress::wake_other_threads();
    // A waker may have called `exit`.
    if watcher.thread().id() != thread::current().id() {
        let _ = watcher.join();
    }
}
