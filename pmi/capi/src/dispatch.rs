//! Choosing between the built-in client and the library that `PMI_DLL_NAME` names.

use std::ffi::c_int;
use std::io::{Write, stderr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use oxmpi_pmi::client::library::Library;

use crate::args::{Code, Out, Outcome};
use crate::session::Session;

static STARTED: AtomicBool = AtomicBool::new(false);
static OTHER: OnceLock<Library> = OnceLock::new();
static SESSION: Mutex<Option<Session>> = Mutex::new(None);

/// Tells this library from others, even where another's `PMI_*` functions come first in the process.
#[unsafe(no_mangle)]
extern "C" fn oxmpi_pmi_built_in() {}

pub fn session() -> MutexGuard<'static, Option<Session>> {
    SESSION.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The library that has taken over, if one has.
pub fn other() -> Option<Library> {
    OTHER.get().copied()
}

pub fn code(outcome: Outcome) -> c_int {
    outcome.map_or_else(|code| code as c_int, |()| 0)
}

/// Prints the reason for a failure, which a result code cannot carry.
pub fn complain(text: impl std::fmt::Display) {
    let _ = stderr().write_all(format!("libpmi: {text}\n").as_bytes());
}

/// Passes a call on to `library`. The caller vouches for the types and the arguments.
macro_rules! forward {
    ($library:expr, $name:ident($($arg:ident: $type:ty),*)) => {
        match $library.function::<unsafe extern "C" fn($($type),*) -> c_int>(stringify!($name)) {
            Some(function) => function($($arg),*),
            None => Code::Fail as c_int,
        }
    };
}
pub(crate) use forward;

/// See `pmi.h`.
#[unsafe(no_mangle)]
extern "C" fn PMI_Init(spawned: Out<c_int>) -> c_int {
    if STARTED.swap(true, Ordering::SeqCst) {
        return Code::Fail as c_int;
    }
    // Forwarding to this library, or a copy of it, would only come back here.
    // SAFETY: the function is not called.
    let is_ours =
        |library: &Library| unsafe { library.function::<fn()>("oxmpi_pmi_built_in") }.is_some();
    if let Some(library) = Library::named_by_environment().filter(|library| !is_ours(library)) {
        // SAFETY: the library has the PMI-1 interface, and the argument is our caller's.
        return unsafe { forward!(OTHER.get_or_init(|| library), PMI_Init(spawned: Out<c_int>)) };
    }
    code(spawned.set(0).and_then(|()| {
        let client = oxmpi_pmi::client::connect_built_in();
        let client = client
            .inspect_err(|error| complain(error))
            .map_err(|_| Code::Fail)?;
        spawned.set(
            session()
                .insert(Session::new(client))
                .client
                .spawned()
                .into(),
        )
    }))
}

/// See `pmi.h`.
#[unsafe(no_mangle)]
extern "C" fn PMI_Initialized(initialized: Out<c_int>) -> c_int {
    match other() {
        // SAFETY: the library has the PMI-1 interface, and the argument is our caller's.
        Some(library) => unsafe { forward!(library, PMI_Initialized(initialized: Out<c_int>)) },
        None => code(initialized.set(session().is_some().into())),
    }
}

/// See `pmi.h`.
#[unsafe(no_mangle)]
extern "C" fn PMI_Finalize() -> c_int {
    match other() {
        // SAFETY: the library has the PMI-1 interface.
        Some(library) => unsafe { forward!(library, PMI_Finalize()) },
        None => code(
            session()
                .take()
                .ok_or(Code::Fail)
                .and_then(|mut s| Ok(s.client.finalize()?)),
        ),
    }
}

/// See `pmi.h`.
#[unsafe(no_mangle)]
extern "C" fn PMI_Abort(status: c_int, message: crate::args::Text) -> c_int {
    if let Some(library) = other() {
        // SAFETY: the library has the PMI-1 interface, and the arguments are our caller's.
        return unsafe { forward!(library, PMI_Abort(status: c_int, message: crate::args::Text)) };
    }
    let message = String::from_utf8_lossy(message.bytes().unwrap_or_default());
    // Another thread may hold the lock in a barrier that never ends. Exiting fails the job too.
    match SESSION.try_lock().as_deref_mut() {
        Ok(None) => return Code::Fail as c_int,
        Ok(Some(session)) if session.client.protocol() != "singleton" => {
            session.client.abort(status, &message)
        }
        _ => complain(message),
    }
    std::process::exit(status)
}
