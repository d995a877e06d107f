//! What the pending requests are, for reports of hangs and leaks.

use oxmpi_objects::state;

use super::Kind;
use crate::engine::{Engine, HasEngine};
use crate::operation::{Operation, Request};

/// What will end a request.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    /// The transfer with this number.
    Transfer(u32),
    /// The transfers that are watched under this key.
    Task(u32),
    /// `MPI_Grequest_complete`.
    User,
}

impl Request {
    /// What will end it, unless it is over or inactive.
    pub fn source(self) -> Option<Source> {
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
pub fn is_any_left_to_user(engine: &Engine) -> bool {
    (engine.operations.iter())
        .any(|(_, it)| matches!(it, Operation::Generalized(it) if !it.is_complete))
}

/// A line for each request that the program should have freed or completed by `MPI_Finalize`.
pub fn leaks(engine: &Engine) -> impl Iterator<Item = String> {
    engine.operations.iter().filter_map(|(_, it)| match it {
        Operation::Persistent(it) => Some(format!("request from {} was not freed", it.made_by)),
        Operation::Watched(it) => {
            let call = it.check.description()?;
            Some(format!("request from {call} was not completed"))
        }
        _ => None,
    })
}
