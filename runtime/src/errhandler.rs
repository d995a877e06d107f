//! Error handlers.

use crate::{ErrorClass, Handle, Object};

/// `MPI_ERRORS_ARE_FATAL`.
pub const FATAL: Handle<Errhandler> = Handle::from_index(0);

/// What happens when a call fails.
pub struct Errhandler;

impl Object for Errhandler {
    const KIND: &'static str = "error handler";
    const CLASS: ErrorClass = ErrorClass::Errhandler;
}
