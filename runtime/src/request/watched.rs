//! Requests whose buffers are checked when they are completed.

use std::sync::Arc;

use oxmpi_ch3::Outcome;
use oxmpi_datatype::Buffer;
use oxmpi_objects::state;
use oxmpi_process::{Error, Result};
use parking_lot::Mutex;

use super::{Completion, Kind, Operation, Request};
use crate::checked::Watch;
use crate::comm::Comm;
use crate::engine::HasEngine;
use crate::p2p;

/// Stands for another request.
#[derive(Clone)]
pub(crate) struct Watched {
    pub inner: Request,
    /// The buffer of a receive, whose type signature the message must have.
    into: Option<Buffer>,
    comm: Option<Arc<Comm>>,
    stage: Arc<Mutex<Stage>>,
}

enum Stage {
    Watching(Watch),
    /// The program has been told that the operation is complete, and may use the buffers again.
    Over(Option<Error>),
}

impl Watched {
    pub fn request(
        inner: Request,
        watch: Watch,
        into: Option<Buffer>,
        comm: Option<Arc<Comm>>,
    ) -> Result<Request> {
        let watched = Self {
            inner,
            into,
            comm,
            stage: Arc::new(Mutex::new(Stage::Watching(watch))),
        };
        let mut state = state::lock();
        let engine = state.engine()?;
        Request::check_room(engine.operations.len())?;
        Ok(Request::add(engine, Operation::Watched(Box::new(watched))))
    }

    /// What started it.
    pub fn description(&self) -> Option<String> {
        match &*self.stage.lock() {
            Stage::Watching(watch) => Some(watch.description()),
            Stage::Over(_) => None,
        }
    }

    /// Ends the watch of an operation that is done, unless that has happened, and gives what it found.
    pub(super) fn finding(&self, outcome: Option<Outcome>) -> Option<Error> {
        let stage = std::mem::replace(&mut *self.stage.lock(), Stage::Over(None));
        let finding = match stage {
            Stage::Over(finding) => finding,
            Stage::Watching(watch) => {
                let verified = (outcome.zip(self.into.as_ref()))
                    .map_or(Ok(()), |(outcome, into)| {
                        p2p::verify(&outcome, into, self.comm.as_deref())
                    });
                let finding = watch.end().and(verified).err();
                finding.map(|error| self.comm.clone().into_iter().fold(error, Error::on))
            }
        };
        *self.stage.lock() = Stage::Over(finding.clone());
        finding
    }

    /// What `complete` gives for the inner request, which is done, with any finding added.
    pub(super) fn completion(
        &self,
        complete: impl FnOnce(Request) -> Result<Completion>,
    ) -> Result<Completion> {
        let outcome = match self.inner.kind() {
            Kind::Transfer(id) => Some(state::lock().engine()?.device.outcome(id)),
            _ => None,
        };
        let finding = self.finding(outcome);
        let completion = complete(self.inner)?;
        Ok(Completion {
            error: completion.error.or(finding),
            ..completion
        })
    }
}
