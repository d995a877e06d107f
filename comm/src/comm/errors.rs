//! Finding the communicator whose error handler gets a failure.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_objects::errhandler::{Errhandler, fatal};
use oxmpi_process::Error;
use oxmpi_process::error::Target;

use super::{Comm, SELF, WORLD, with_context};

/// Whether the program has chosen a handler for `MPI_COMM_SELF`.
static SELF_IS_CHOSEN: AtomicBool = AtomicBool::new(false);

impl Comm {
    /// Makes `handler` get this communicator's errors.
    pub fn set_errhandler(&self, handler: Arc<Errhandler>) {
        if self.handle() == Some(SELF) {
            SELF_IS_CHOSEN.store(true, Relaxed);
        }
        *self.errhandler.lock() = handler;
    }
}

/// Gives a call's error to a handler, and gives the code for the call to return.
///
/// As in MPICH, a communicator for which no handler was ever chosen counts as none: programs set
/// a handler on `MPI_COMM_WORLD` late, and expect it to cover the duplicates that they have made.
pub fn raise(comm: Option<Arc<Comm>>, code: i32, message: &str) -> i32 {
    let comm =
        comm.filter(|comm| comm.errhandler.lock().is_chosen() || comm.handle() == Some(WORLD));
    call(comm, code, message)
}

/// Gives a code to the handler of `comm`, and gives the code for the call to return.
///
/// An error without a communicator belongs to `MPI_COMM_SELF`. Before MPI 4.0 it belonged to
/// `MPI_COMM_WORLD`, so that stands in until the program chooses a handler for `MPI_COMM_SELF`.
pub fn call(comm: Option<Arc<Comm>>, code: i32, message: &str) -> i32 {
    let stand_in = if SELF_IS_CHOSEN.load(Relaxed) {
        SELF
    } else {
        WORLD
    };
    let comm = comm.filter(|comm| comm.handle() != Some(SELF));
    let Some(comm) = comm.or_else(|| stand_in.get().ok()) else {
        fatal(code, message)
    };
    let handler = comm.errhandler.lock().clone();
    handler.invoke(comm.handle(), code, message)
}

/// The communicator that `error` names, if any. Its handle may have been freed since.
pub fn of_error(error: &Error) -> Option<Arc<Comm>> {
    match error.target()? {
        Target::Comm(comm) => comm.clone().downcast().ok(),
        Target::Context(context) => with_context(*context),
    }
}

/// Makes `error` hold the communicator that it names, which may be freed before the error is raised.
pub fn resolve(error: Error) -> Error {
    of_error(&error).into_iter().fold(error, Error::on)
}
