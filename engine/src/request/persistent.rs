//! Requests that are prepared once and started many times.

use std::sync::Arc;

use oxmpi_objects::state;
use oxmpi_process::Result;

use crate::engine::HasEngine;
use crate::operation::{Operation, Persistent, Plan, Request, Start};

impl Request {
    /// A persistent request, which is inactive until it is started.
    pub fn persistent(plan: Plan) -> Result<Self> {
        Self::add(Operation::Persistent(Persistent {
            plan,
            active: None,
            made_by: oxmpi_process::check::call(),
        }))
    }

    /// Applies `action` to the request of the current start, if this request is persistent.
    #[inline]
    pub(crate) fn with_active(
        self,
        action: impl FnOnce(&mut Option<Self>) -> Option<Self>,
    ) -> Result<Option<Self>> {
        Ok(match self.operation(state::lock().engine()?) {
            Some(Operation::Persistent(persistent)) => action(&mut persistent.active),
            _ => None,
        })
    }

    /// The [`Plan::Call`] of a persistent request that has one, and whether the request is active.
    pub fn planned_call(self) -> Result<Option<(Arc<dyn Start>, bool)>> {
        let mut state = state::lock();
        let engine = state.engine()?;
        if let Some(Operation::Persistent(persistent)) = self.operation(engine)
            && let Plan::Call(call) = &persistent.plan
        {
            return Ok(Some((call.clone(), persistent.active.is_some())));
        }
        self.readiness_in(engine).map(|_| None)
    }
}
