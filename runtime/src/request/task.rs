//! Requests that are futures: nonblocking collectives, and whatever else takes several steps.
//!
//! A task is polled with no lock held, by whichever thread is making progress, and only after the
//! one thing that it awaits has happened.

use std::pin::Pin;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use oxmpi_ch3::{Id, Outcome};

use super::{Conclusion, Operation, Request, follow};
use crate::engine::Device;
use crate::engine::Engine;
use crate::{Result, ensure, progress, state};

type Work = Pin<Box<dyn Future<Output = Conclusion> + Send>>;

/// Whether a task is part of an operation that other ranks rely on.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Local,
    Collective,
    /// Local, and safe to run on a thread of the library.
    Service,
}

enum Phase {
    Waiting(Work),
    /// A thread is polling it, and must poll it again if it was woken meanwhile.
    Running {
        woken: bool,
    },
    Done(Conclusion),
}

pub struct Task {
    phase: Phase,
    scope: Scope,
    is_abandoned: bool,
    /// The token to report once it is done.
    pub(super) follower: Option<u32>,
}

impl Task {
    pub(super) fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done(_))
    }

    pub(super) fn conclusion(&self) -> Conclusion {
        let Phase::Done(conclusion) = &self.phase else {
            unreachable!("only a task that is done is concluded");
        };
        conclusion.clone()
    }

    /// Gives its work to the caller to poll, unless it is done or another thread has that.
    #[inline]
    fn resume(&mut self) -> Option<Work> {
        if self.is_done() {
            return None;
        }
        let woken = matches!(self.phase, Phase::Running { .. });
        match std::mem::replace(&mut self.phase, Phase::Running { woken }) {
            Phase::Waiting(work) => Some(work),
            _ => None,
        }
    }

    /// Has `last` run when its work ends. It fails unless the task is waiting.
    pub(super) fn append(&mut self, last: impl FnOnce() + Send + 'static) -> bool {
        let Phase::Waiting(work) = &mut self.phase else {
            return false;
        };
        let first = std::mem::replace(work, Box::pin(std::future::pending()));
        *work = Box::pin(async move {
            let conclusion = first.await;
            last();
            conclusion
        });
        true
    }

    pub(super) fn abandon(&mut self) {
        self.is_abandoned = true;
    }

    pub(super) fn check_not_collective(&self, fate: &str) -> Result<()> {
        ensure!(
            self.scope != Scope::Collective,
            Request,
            "a collective cannot be {fate}"
        );
        Ok(())
    }
}

/// A waker's data is its task's key.
static WAKER: RawWakerVTable =
    RawWakerVTable::new(|key| RawWaker::new(key, &WAKER), wake, wake, drop);

fn wake(key: *const ()) {
    if let Some(engine) = &mut state::lock().engine {
        engine.woken.push(key.addr() as u32);
    }
    progress::wake_other_threads();
}

/// Starts `work`, which runs until it first has to wait.
#[inline]
pub fn spawn(
    scope: Scope,
    work: impl Future<Output = Conclusion> + Send + 'static,
) -> Result<Request> {
    spawn_boxed(scope, Box::pin(work))
}

fn spawn_boxed(scope: Scope, work: Work) -> Result<Request> {
    let key = {
        let mut state = state::lock();
        let operations = &mut state.engine()?.operations;
        Request::check_room(operations.len())?;
        operations.insert(Operation::Task(Task {
            phase: Phase::Running { woken: false },
            scope,
            is_abandoned: false,
            follower: None,
        }))
    };
    advance(key, work);
    Ok(Request::of_operation(key))
}

/// Polls a task that this thread has marked as running.
fn advance(key: usize, mut work: Work) {
    // SAFETY: the table's functions treat the data as a number, and work on any thread.
    let waker = unsafe { Waker::new(std::ptr::without_provenance(key), &WAKER) };
    loop {
        let poll = work.as_mut().poll(&mut Context::from_waker(&waker));
        let mut state = state::lock();
        let Some(engine) = &mut state.engine else {
            return;
        };
        let operations = &mut engine.operations;
        let Operation::Task(task) = &mut operations[key] else {
            unreachable!("a running task keeps its key");
        };
        match (poll, &mut task.phase) {
            (
                Poll::Pending,
                Phase::Running {
                    woken: woken @ true,
                },
            ) => *woken = false,
            (Poll::Pending, phase) => return *phase = Phase::Waiting(work),
            (Poll::Ready(_), _) if task.is_abandoned => return drop(operations.remove(key)),
            (Poll::Ready(conclusion), phase) => {
                *phase = Phase::Done(conclusion);
                engine.woken.extend(task.follower);
                return progress::wake_other_threads();
            }
        }
    }
}

/// Runs the task `first`, and then every other that can go on.
#[inline(never)]
pub fn run_from(first: u32) {
    let mut next = Some(first);
    loop {
        let mut state = state::lock();
        let Some(engine) = &mut state.engine else {
            return;
        };
        let Some(key) = next.take().or_else(|| engine.next_task()) else {
            return;
        };
        if let Some(request) = follow::named_by(key) {
            drop(state);
            follow::notify(request);
        } else if let Some(Operation::Task(task)) = engine.operations.get_mut(key as usize)
            && let Some(work) = task.resume()
        {
            drop(state);
            advance(key as usize, work);
        }
    }
}

/// Runs the services that can go on, and says whether there were any. Other tasks stay woken.
pub(super) fn run_services() -> bool {
    let (mut any, mut others) = (false, Vec::new());
    loop {
        let mut state = state::lock();
        let Some(engine) = &mut state.engine else {
            return any;
        };
        let Some(key) = engine.next_task() else {
            if !others.is_empty() {
                engine.woken.append(&mut others);
                progress::wake_other_threads();
            }
            return any;
        };
        match engine.operations.get_mut(key as usize) {
            Some(Operation::Task(task)) if task.scope == Scope::Service => {
                if let Some(work) = task.resume() {
                    drop(state);
                    advance(key as usize, work);
                    any = true;
                }
            }
            _ => others.push(key),
        }
    }
}

/// Takes the engine away, at a moment when no other thread is polling a task. A wait that then fails
/// for want of an engine knows that its buffers are no longer in use.
pub fn take_idle_engine() -> Option<Engine> {
    let is_running = |(_, operation): (usize, &Operation)| matches!(operation, Operation::Task(task) if matches!(task.phase, Phase::Running { .. }));
    loop {
        let mut state = state::lock();
        if !state.engine.as_ref()?.operations.iter().any(is_running) {
            return state.engine.take();
        }
        drop(state);
        std::thread::yield_now();
    }
}

/// Waits, inside a task, for a transfer to end, and retires it.
pub fn finish(id: Id) -> impl Future<Output = Outcome> {
    when_done(id, move |device| device.finish(id))
}

/// Waits, inside a task, for a transfer to end, and then uses the device.
#[inline(always)]
pub fn when_done<R>(id: Id, then: impl Fn(&mut Device) -> R) -> impl Future<Output = R> {
    std::future::poll_fn(move |context| {
        let mut state = state::lock();
        let Some(engine) = &mut state.engine else {
            return Poll::Pending;
        };
        if engine.device.is_done(id) {
            return Poll::Ready(then(&mut engine.device));
        }
        engine
            .device
            .watch(id, context.waker().data().addr() as u32);
        Poll::Pending
    })
}
