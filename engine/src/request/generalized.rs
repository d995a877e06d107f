//! Requests for operations that the user carries out (MPI 5.0, section 13.2).

use std::sync::Arc;

use oxmpi_objects::state;
use oxmpi_process::{Result, ensure, error};

use crate::engine::HasEngine;
use crate::job;
use crate::operation::{Callbacks, Generalized, Operation, Request};
use crate::status::Completion;

pub(super) fn query(callbacks: &dyn Callbacks) -> Completion {
    let (status, result) = callbacks.query();
    Completion {
        error: result.err(),
        ..Completion::of(status)
    }
}

impl Generalized {
    pub(crate) fn retire(self) -> Completion {
        let mut completion = query(&*self.callbacks);
        completion.error = self.callbacks.free().err().or(completion.error);
        completion
    }
}

impl Request {
    /// Starts a generalized request, which is pending until [`Self::complete`].
    pub fn generalized(callbacks: Arc<dyn Callbacks>) -> Result<Self> {
        Self::add(Operation::Generalized(Generalized {
            callbacks,
            is_complete: false,
            is_freed: false,
        }))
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
        job::wake_other_threads();
        if is_freed { self.free() } else { Ok(()) }
    }
}
