//! Requests whose buffers are checked when they are completed.

use std::sync::Arc;

use oxmpi_objects::state;
use oxmpi_process::Result;

use super::Kind;
use crate::engine::HasEngine;
use crate::operation::{Check, Operation, Request, Watched};
use crate::status::Completion;

impl Request {
    /// A request that stands for this one, and adds what `check` finds to its completion.
    pub fn checked_by(self, check: Arc<dyn Check>) -> Result<Self> {
        Self::add(Operation::Watched(Watched { inner: self, check }))
    }
}

impl Watched {
    /// What `complete` gives for the inner request, which is done, with any finding added.
    pub(crate) fn completion(
        &self,
        complete: impl FnOnce(Request) -> Result<Completion>,
    ) -> Result<Completion> {
        let outcome = match self.inner.kind() {
            Kind::Transfer(id) => Some(state::lock().engine()?.device.outcome(id)),
            _ => None,
        };
        let finding = self.check.finish(outcome);
        let completion = complete(self.inner)?;
        Ok(Completion {
            error: completion.error.or(finding),
            ..completion
        })
    }
}
