//! Acting on the end of a request that no call waits for: waking its future, or freeing its buffer.

use oxmpi_objects::state;
use oxmpi_process::{Result, error};

use super::{Kind, Readiness};
use crate::engine::{Engine, HasEngine};
use crate::job;
use crate::operation::{Operation, Request};

/// Marks a token as a followed request's index, where the others are tasks' keys.
const FOLLOWED: u32 = 1 << 31;

impl Request {
    /// Gives up the request, and drops `kept_value`, which owns its buffers, once the operation is over or MPI has ended.
    pub fn free_with(self, kept_value: Box<dyn Send>) -> Result<()> {
        let mut state = state::lock();
        let engine = state.engine()?;
        if self.readiness_in(engine)? != Readiness::Pending {
            engine.flush();
            drop(state);
            return self.discard();
        }
        self.report_end(engine, self)?;
        engine.followers.kept_values.insert(self.0, kept_value);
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
    pub(crate) fn report_end(self, engine: &mut Engine, followed: Self) -> Result<()> {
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
        job::wake_other_threads();
    }
    let kept_value = followers.kept_values.remove(&request.0);
    drop(state);
    if kept_value.is_some() {
        // The program has freed the request, so there is nobody to report a failure to.
        let _ = request.discard();
    }
}
