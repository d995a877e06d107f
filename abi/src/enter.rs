//! What surrounds every body.

use std::ffi::c_int;

use oxmpi_runtime::{Error, Result, errhandler};

use crate::{Abi, CComm, code_of};

/// Runs a body, and turns its failure into a code by way of the right error handler.
#[inline(always)]
pub fn enter<A: Abi>(
    call: &'static str,
    comm: Option<CComm<A>>,
    body: impl FnOnce() -> Result<()>,
) -> c_int {
    match body() {
        Ok(()) => A::SUCCESS,
        Err(error) => fail(call, comm, error),
    }
}

#[cold]
#[inline(never)]
fn fail<A: Abi>(call: &str, comm: Option<CComm<A>>, error: Error) -> c_int {
    let comm = comm.and_then(|comm| comm.get().ok());
    let message = errhandler::describe(call, &error);
    let code = code_of::<A>(error.class(), error.callback_code(), &message);
    errhandler::raise(comm.or_else(|| error.comm().cloned()), code, &message)
}

/// Makes a panic end the process. Each shell runs this when it is loaded.
///
/// Unwinding stays on, so that a C++ exception from a user's function passes through the library.
pub extern "C" fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}
