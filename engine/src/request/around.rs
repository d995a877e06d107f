//! Actions at the start and the end of a collective that has been set up already.

use std::sync::Arc;

use oxmpi_objects::state;
use oxmpi_process::{Result, error};

use super::Readiness;
use crate::engine::HasEngine;
use crate::operation::{Operation, Plan, Request};

type Action = Arc<dyn Fn() + Send + Sync>;

impl Request {
    /// Has `after` run whenever this collective ends, before it counts as done. If it is
    /// persistent, `before` runs at each start. Neither runs with a lock held.
    pub fn surround(self, before: Action, after: Action) -> Result<()> {
        let mut state = state::lock();
        if let Some(Operation::Persistent(persistent)) = self.operation(state.engine()?)
            && let Plan::Call(call) = &mut persistent.plan
        {
            let start = call.clone();
            *call = Arc::new(move || {
                before();
                let active = start.clone().start()?;
                active.end_with(&after)?;
                Ok(active)
            });
            return Ok(());
        }
        drop(state);
        self.end_with(&after)
    }

    fn end_with(self, action: &Action) -> Result<()> {
        loop {
            let mut state = state::lock();
            let engine = state.engine()?;
            if let Some(Operation::Watched(watched)) = self.operation(engine) {
                let (watched, action) = (watched.clone(), action.clone());
                drop(state);
                // The action may give up the buffers.
                return watched.inner.end_with(
                    &(Arc::new(move || {
                        watched.check.finish(None);
                        action();
                    }) as Action),
                );
            }
            if self.readiness_in(engine)? == Readiness::Done {
                drop(state);
                action();
                return Ok(());
            }
            let Some(Operation::Task(task)) = self.operation(engine) else {
                return Err(error!(Request, "the request is not that of a collective"));
            };
            let action = action.clone();
            if task.append(move || action()) {
                return Ok(());
            }
            // Another thread is polling it, which takes only a moment.
            drop(state);
            std::thread::yield_now();
        }
    }
}
