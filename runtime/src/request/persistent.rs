//! Requests that are prepared once and started many times.

use std::sync::Arc;

use oxmpi_datatype::Buffer;
use oxmpi_objects::state;
use oxmpi_process::{Result, ensure, error};

use super::{Operation, Request};
use crate::engine::HasEngine;
use crate::p2p::Step;
use crate::p2p::partitioned::Partitioned;

/// What each start does.
pub enum Plan {
    /// One send or receive, which starts under the lock.
    Transfer(Step, Buffer),
    /// One round of a partitioned send or receive.
    Partitioned(Partitioned),
    /// Anything else, which runs with no lock held.
    Call(Arc<dyn Start>),
}

/// Starts an operation, which may keep the reference: counting another takes as long as a short send.
pub trait Start: Send + Sync {
    fn start(self: Arc<Self>) -> Result<Request>;
}

impl<F: Fn() -> Result<Request> + Send + Sync> Start for F {
    fn start(self: Arc<Self>) -> Result<Request> {
        self()
    }
}

pub struct Persistent {
    pub(super) plan: Plan,
    /// The request of the current start.
    pub(super) active: Option<Request>,
    /// The call that prepared it, under `mpiexec --check`.
    pub made_by: &'static str,
}

impl Request {
    pub(crate) fn persistent(plan: Plan) -> Result<Self> {
        let mut state = state::lock();
        let engine = state.engine()?;
        Self::check_room(engine.operations.len())?;
        Ok(Self::add(
            engine,
            Operation::Persistent(Persistent {
                plan,
                active: None,
                made_by: oxmpi_process::check::call(),
            }),
        ))
    }

    /// Applies `action` to the request of the current start, if this request is persistent.
    #[inline]
    pub(super) fn with_active(
        self,
        action: impl FnOnce(&mut Option<Self>) -> Option<Self>,
    ) -> Result<Option<Self>> {
        Ok(match self.operation(state::lock().engine()?) {
            Some(Operation::Persistent(persistent)) => action(&mut persistent.active),
            _ => None,
        })
    }

    /// The partitioned operation that it stands for, and whether that has been started.
    pub(crate) fn partitioned(self) -> Result<(Partitioned, bool)> {
        let mut state = state::lock();
        let engine = state.engine()?;
        if let Some(Operation::Persistent(persistent)) = self.operation(engine)
            && let Plan::Partitioned(partitioned) = &persistent.plan
        {
            return Ok((partitioned.clone(), persistent.active.is_some()));
        }
        self.readiness_in(engine)?;
        Err(error!(
            Request,
            "the request did not come from MPI_Psend_init or MPI_Precv_init"
        ))
    }

    /// Starts a persistent request that is inactive.
    pub fn start(self) -> Result<()> {
        let mut state = state::lock();
        let engine = state.engine()?;
        let Some(Operation::Persistent(persistent)) = self.operation(engine) else {
            self.readiness_in(engine)?;
            return Err(error!(
                Request,
                "the request is not persistent, so it cannot be started"
            ));
        };
        ensure!(
            persistent.active.is_none(),
            Request,
            "the request has been started already; complete it before starting it again"
        );
        let active = match &persistent.plan {
            Plan::Transfer(step, buffer) => {
                let (step, buffer) = (*step, buffer.clone());
                step.start(engine, buffer)?
            }
            Plan::Partitioned(partitioned) => {
                let partitioned = partitioned.clone();
                drop(state);
                let active = partitioned.start()?;
                state = state::lock();
                active
            }
            Plan::Call(call) => {
                let call = call.clone();
                drop(state);
                let active = call.start()?;
                state = state::lock();
                active
            }
        };
        if let Some(Operation::Persistent(persistent)) = self.operation(state.engine()?) {
            persistent.active = Some(active);
        }
        Ok(())
    }
}
