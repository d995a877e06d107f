//! The wrapper around every call's implementation, which handles its errors.

use std::ffi::c_int;

use oxmpi_rma::Window;
use oxmpi_runtime::call::{self, Call};
use oxmpi_runtime::tools::event::{self, Element};
use oxmpi_runtime::{Error, Result, errhandler};

use crate::{Abi, CComm, CErrhandler, CFile, CSession, CWin, code_of};

/// The argument that decides where a call's errors go.
#[derive(Clone, Copy)]
pub enum Context<A: Abi> {
    /// Its first communicator.
    Comm(CComm<A>),
    /// Its file, or `MPI_FILE_NULL` in a call about files that has none.
    File(CFile<A>),
    /// Its session.
    Session(CSession<A>),
    /// Its window.
    Win(CWin<A>),
    /// The handler for the object that it makes, in a call without a communicator.
    Handler(CErrhandler<A>),
    /// It has none of these.
    None,
}

/// Runs a body, and turns its failure into a code by way of the right error handler.
#[inline(always)]
pub fn enter<A: Abi>(
    call: &'static Call,
    context: Context<A>,
    body: impl FnOnce() -> Result<()>,
) -> c_int {
    match call::run(call, body) {
        Ok(()) => A::SUCCESS,
        Err(error) => fail(call.name, context, error),
    }
}

/// The same for a call that a signal handler may make.
#[inline(always)]
pub fn enter_signal_safe<A: Abi>(
    call: &'static Call,
    context: Context<A>,
    body: impl FnOnce() -> Result<()>,
) -> c_int {
    call::run_signal_safe(call, body)
        .map_or_else(|error| fail(call.name, context, error), |()| A::SUCCESS)
}

#[cold]
#[inline(never)]
fn fail<A: Abi>(call: &str, context: Context<A>, error: Error) -> c_int {
    let message = errhandler::describe(call, &error);
    let code = code_of::<A>(error.class(), error.callback_code(), &message);
    event::raise(event::Kind::CallFailed, &[Element::Int(code)]);
    let comm = match context {
        Context::Handler(handler) if let Ok(handler) = handler.get() => {
            return handler.invoke::<()>(None, code, &message);
        }
        Context::Session(session) if let Ok(session) = session.get() => {
            return session.raise(code, &message);
        }
        Context::Win(win)
            if win.get().is_ok_and(|win| win.errhandler.lock().is_chosen())
                && let Ok(code) =
                    (win.handle()).and_then(|win| Window::raise(win, code, &message)) =>
        {
            return code;
        }
        // A file whose closing failed has no handle now, so its error names a communicator instead.
        Context::File(file) if oxmpi_runtime::comm::of_error(&error).is_none() => {
            return oxmpi_io::raise(file.get().ok().as_deref(), code, &message);
        }
        Context::Comm(comm) => comm.get().ok(),
        _ => None,
    };
    let comm = comm.or_else(|| oxmpi_runtime::comm::of_error(&error));
    errhandler::raise(comm, code, &message)
}

/// Makes a panic end the process. Each of the C libraries runs this when it is loaded.
///
/// Unwinding stays on, so that a C++ exception from a user's function passes through the library.
pub extern "C" fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}
