//! Requests that are futures: nonblocking collectives, and whatever else takes several steps.
//!
//! A task is polled with no lock held, by whichever thread is making progress, and only after the
//! one thing that it awaits has happened.

use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use oxmpi_ch3::{Id, Outcome};
use oxmpi_objects::state::{self, Locked};
use oxmpi_process::{Result, abort};

use super::follow;
use crate::engine::{self, Engine, HasEngine, with_float_mode};
use crate::job;
use crate::operation::allocation::{Allocation, Work};
use crate::operation::task::{Phase, Task};
use crate::operation::{Operation, Request, Scope};
use crate::status::{Completion, Status};

/// A waker's data is its task's key.
static WAKER: RawWakerVTable =
    RawWakerVTable::new(|key| RawWaker::new(key, &WAKER), wake, wake, drop);

fn wake(key: *const ()) {
    if let Some(engine) = state::lock().running_engine() {
        engine.woken.push(key.addr() as u32);
    }
    job::wake_other_threads();
}

/// Starts `work`, which runs until it first has to wait.
#[inline]
pub fn spawn(
    scope: Scope,
    work: impl Future<Output = Completion> + Send + 'static,
) -> Result<Request> {
    spawn_with(scope, || work)
}

/// The same for the future that `make` gives, which is then built where it is to stay.
#[inline(always)]
pub fn spawn_with<F>(scope: Scope, make: impl FnOnce() -> F) -> Result<Request>
where
    F: Future<Output = Completion> + Send + 'static,
{
    let (key, allocation) = {
        let mut state = state::lock();
        let engine = state.engine()?;
        Request::check_room(engine.operations.len())?;
        let key = engine.operations.insert(Operation::Task(Task {
            phase: Phase::Running { woken: false },
            scope,
            is_abandoned: false,
            is_flushed: false,
            follower: None,
        }));
        engine.services += usize::from(scope == Scope::Service);
        if scope == Scope::BackgroundCollective {
            engine.background_collectives += 1;
            engine.note_float_mode();
        }
        (key, engine.allocation.take())
    };
    drop(advance(key, Allocation::fill(allocation, make)));
    Ok(Request::of_operation(key))
}

impl Request {
    /// A request that is done, and reports `status`.
    pub fn finished(status: Status) -> Result<Self> {
        spawn(Scope::Local, std::future::ready(Completion::of(status)))
    }
}

fn running(engine: &mut Engine, key: usize) -> &mut Task {
    let Operation::Task(task) = &mut engine.operations[key] else {
        unreachable!("a running task keeps its key");
    };
    task
}

/// Polls a task that this thread has marked as running, and ends up with the lock.
#[inline(never)]
fn advance(key: usize, mut work: Work) -> Locked {
    // SAFETY: the table's functions treat the data as a number, and work on any thread.
    let waker = unsafe { Waker::new(std::ptr::without_provenance(key), &WAKER) };
    loop {
        if let Poll::Ready(completion) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
            return complete(key, completion, Allocation::left_by(work));
        }
        let mut state = state::lock();
        let Some(engine) = state.running_engine() else {
            return drop_unlocked(state, work);
        };
        match &mut running(engine, key).phase {
            Phase::Running {
                woken: woken @ true,
            } => *woken = false,
            phase => {
                *phase = Phase::Waiting(work);
                return state;
            }
        }
    }
}

#[inline(always)]
fn complete(key: usize, completion: Completion, allocation: Option<Allocation>) -> Locked {
    let mut state = state::lock();
    let Some(engine) = state.running_engine() else {
        return drop_unlocked(state, completion);
    };
    engine.allocation = allocation;
    let scope = running(engine, key).scope;
    engine.services -= usize::from(scope == Scope::Service);
    engine.background_collectives -= usize::from(scope == Scope::BackgroundCollective);
    let task = running(engine, key);
    if task.is_abandoned {
        engine.operations.remove(key);
        drop(state);
        discard(scope, completion);
        return state::lock();
    }
    task.phase = Phase::Done(completion);
    if let Some(follower) = task.follower {
        engine.woken.push(follower);
    }
    job::wake_other_threads();
    state
}

/// Drops the completion of a task whose request has been freed. No call can return a local operation's
/// failure then, such as that of a file write, so it is fatal (MPI 5.0, section 3.7.3).
#[cold]
fn discard(scope: Scope, completion: Completion) {
    if let (Scope::Service, Some(error)) = (scope, completion.error) {
        abort::fail(&format_args!(
            "an operation failed after MPI_Request_free had been called for it: {error}; \
             wait for the request in order to handle that"
        ));
    }
}

/// Drops what may take the lock as it goes.
#[cold]
fn drop_unlocked<T>(state: Locked, value: T) -> Locked {
    drop(state);
    drop(value);
    state::lock()
}

/// Runs the task `first`, and then every other that can go on. It lets go of the lock meanwhile.
#[inline(never)]
pub(crate) fn run_from(mut state: Locked, first: u32) -> Locked {
    let mut next = Some(first);
    while let Some(engine) = state.running_engine()
        && let Some(key) = next.take().or_else(|| engine.next_task())
    {
        if let Some(request) = follow::named_by(key) {
            drop(state);
            follow::notify(request);
            state = state::lock();
        } else if let Some(Operation::Task(task)) = engine.operations.get_mut(key as usize)
            && let Some(work) = task.resume()
        {
            drop(state);
            state = advance(key as usize, work);
        }
    }
    state
}

/// The next task that can go on and calls no user's code. The others stay woken, where the program's
/// calls find them as soon as the lock is free.
fn next_background_task(engine: &mut Engine) -> Option<(usize, Scope, Work)> {
    let (mut found, mut others) = (None, Vec::new());
    while found.is_none()
        && let Some(key) = engine.next_task()
    {
        match engine.operations.get_mut(key as usize) {
            Some(Operation::Task(task))
                if matches!(task.scope, Scope::Service | Scope::BackgroundCollective) =>
            {
                found = task.resume().map(|work| (key as usize, task.scope, work));
            }
            _ => others.push(key),
        }
    }
    if !others.is_empty() {
        engine.woken.append(&mut others);
        job::wake_other_threads();
    }
    found
}

/// Runs one task that the progress thread may run, if any can go on, and returns its scope.
pub(crate) fn run_in_background() -> Option<Scope> {
    let mut state = state::lock();
    let engine = state.running_engine()?;
    let (key, scope, work) = next_background_task(engine)?;
    let mode = engine
        .float_mode
        .filter(|_| scope == Scope::BackgroundCollective);
    drop(state);
    with_float_mode(mode, || drop(advance(key, work)));
    Some(scope)
}

/// Takes the engine away, at a moment when no other thread is polling a task. A wait that then fails
/// for want of an engine knows that its buffers are no longer in use.
pub(crate) fn take_idle_engine() -> Option<Engine> {
    let is_running = |(_, operation): (usize, &Operation)| matches!(operation, Operation::Task(task) if matches!(task.phase, Phase::Running { .. }));
    loop {
        let mut state = state::lock();
        if !engine::get(&state)?.operations.iter().any(is_running) {
            return engine::replace(&mut state, None);
        }
        drop(state);
        std::thread::yield_now();
    }
}

/// Waits, inside a task, for a transfer to end, and retires it.
///
/// # Safety
/// The caller must have started the transfer, and not yet retired it.
pub unsafe fn finish(id: Id) -> impl Future<Output = Outcome> {
    // SAFETY: the caller's promise.
    std::future::poll_fn(move |context| unsafe { poll_finish(id, context) })
}

/// One poll of [`finish`].
///
/// # Safety
/// The caller must have started the transfer, and not yet retired it.
#[inline(always)]
pub unsafe fn poll_finish(id: Id, context: &Context<'_>) -> Poll<Outcome> {
    let mut state = state::lock();
    let Some(engine) = state.running_engine() else {
        return Poll::Pending;
    };
    if engine.device.is_done(id) {
        return Poll::Ready(engine.device.finish(id));
    }
    let key = context.waker().data().addr() as u32;
    engine.device.watch(id, key);
    Poll::Pending
}
