//! What a pending request is waiting on, for a report of a hang.

use oxmpi_objects::state;

use super::{Kind, Operation, Request};
use crate::engine::{Engine, HasEngine};

/// What will end a request.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Transfer(u32),
    /// The transfers that are watched under this key.
    Task(u32),
    /// `MPI_Grequest_complete`.
    User,
}

impl Request {
    pub(crate) fn source(self) -> Option<Source> {
        let key = match self.kind() {
            Kind::Transfer(id) => return Some(Source::Transfer(id.0)),
            Kind::Finished(_) => return None,
            Kind::Operation(key) => key,
        };
        let active = match self.operation(state::lock().running_engine()?)? {
            Operation::Task(_) => return Some(Source::Task(key as u32)),
            Operation::Generalized(_) => return Some(Source::User),
            Operation::Persistent(persistent) => persistent.active,
            Operation::Watched(watched) => Some(watched.inner),
        };
        active?.source()
    }
}

/// Whether a generalized request has yet to be completed.
pub(crate) fn is_any_left_to_user(engine: &Engine) -> bool {
    (engine.operations.iter())
        .any(|(_, it)| matches!(it, Operation::Generalized(it) if !it.is_complete))
}
