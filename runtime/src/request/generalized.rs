//! Requests for operations that the user carries out (MPI 5.0, section 13.2).

use std::sync::Arc;

use oxmpi_objects::state;
use oxmpi_process::{Result, ensure, error};

use super::{Completion, Operation, Request};
use crate::engine::HasEngine;
use crate::p2p::Status;
use crate::progress;

/// The user's side of a generalized request. No lock is held during these calls.
pub trait Callbacks: Send + Sync {
    /// Gives the status of the finished operation, and its failure if any.
    fn query(&self) -> (Status, Result<()>);
    /// Releases what the operation holds.
    fn free(&self) -> Result<()>;
    /// Tries to cancel the operation.
    fn cancel(&self, is_complete: bool) -> Result<()>;
}

pub struct Generalized {
    pub(super) callbacks: Arc<dyn Callbacks>,
    pub(super) is_complete: bool,
    pub(super) is_freed: bool,
}

pub(super) fn query(callbacks: &dyn Callbacks) -> Completion {
    let (status, result) = callbacks.query();
    Completion {
        error: result.err(),
        ..Completion::of(status)
    }
}

impl Generalized {
    pub(super) fn retire(self) -> Completion {
        let mut completion = query(&*self.callbacks);
        completion.error = self.callbacks.free().err().or(completion.error);
        completion
    }
}

impl Request {
    /// Starts a generalized request, which is pending until [`Self::complete`].
    pub fn generalized(callbacks: Arc<dyn Callbacks>) -> Result<Self> {
        let mut state = state::lock();
        let engine = state.engine()?;
        Self::check_room(engine.operations.len())?;
        let generalized = Generalized {
            callbacks,
            is_complete: false,
            is_freed: false,
        };
        Ok(Self::add(engine, Operation::Generalized(generalized)))
    }

    /// Declares a generalized request's operation finished.
    pub fn complete(self) -> Result<()> {
        let mut state = state::lock();
        let Some(Operation::Generalized(generalized)) = self.operation(state.engine()?) else {
            return Err(error!(
                Request,
                "the request did not come from MPI_Grequest_start"
            ));
        };
        ensure!(
            !generalized.is_complete,
            Request,
            "the generalized request is complete already"
        );
        generalized.is_complete = true;
        let is_freed = generalized.is_freed;
        drop(state);
        progress::wake_other_threads();
        if is_freed { self.free() } else { Ok(()) }
    }
}
