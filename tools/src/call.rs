//! What surrounds every MPI call, whichever interface it came through.

use std::sync::atomic::{AtomicBool, Ordering};

use oxmpi_engine::engine;
use oxmpi_process::call::{note, trace};
use oxmpi_process::check;

use crate::profile;

pub use oxmpi_process::call::{Call, current};

/// Runs the body of `call`.
#[inline(always)]
pub fn run<R>(call: &'static Call, body: impl FnOnce() -> R) -> R {
    note(call, true);
    let result = if is_slow() {
        // With the `Some`, the compiler builds the closure in memory only on this branch.
        run_slowly(call, Some(body))
    } else {
        body()
    };
    note(call, false);
    result
}

/// Runs the body of a call that a signal handler may make. The body must take no lock and allocate
/// nothing. A call that the handler has interrupted stays the last one, for a crash's report.
#[inline(always)]
pub fn run_signal_safe<R>(call: &'static Call, body: impl FnOnce() -> R) -> R {
    if trace().is_inside() || is_slow() {
        return run_signal_safe_slowly(call, body);
    }
    traced(call, body)
}

#[cold]
#[inline(never)]
fn run_signal_safe_slowly<R>(call: &'static Call, body: impl FnOnce() -> R) -> R {
    let _timing = profile::Timing::begin_signal_safe(call);
    match trace().is_inside() {
        true => body(),
        false => traced(call, body),
    }
}

#[inline(always)]
fn traced<R>(call: &'static Call, body: impl FnOnce() -> R) -> R {
    note(call, true);
    let result = body();
    note(call, false);
    result
}

/// Whether calls take the slow path. It starts true, so that the first call finds out if they must.
static IS_SLOW: AtomicBool = AtomicBool::new(true);

#[inline(always)]
fn is_slow() -> bool {
    IS_SLOW.load(Ordering::Relaxed)
}

/// Sends the next call on the slow path.
pub fn slow_down_next() {
    IS_SLOW.store(true, Ordering::Relaxed);
}

/// Runs the body of `call` on the slow path, where it is timed and checked. It is a separate function,
/// so that the fast path stays small.
#[cold]
#[inline(never)]
fn run_slowly<R>(call: &'static Call, body: Option<impl FnOnce() -> R>) -> R {
    let _observed = Observed::begin(call);
    body.expect("there is a body")()
}

/// What the diagnostics keep during one call. Dropping it ends the call for them, so a C++ exception
/// ends it too.
struct Observed {
    _checked: Option<check::InCall>,
    _timing: Option<profile::Timing>,
}

impl Observed {
    #[inline(never)]
    fn begin(call: &'static Call) -> Self {
        engine::disown_if_child();
        if !crate::observer::watches_calls() {
            IS_SLOW.store(false, Ordering::Relaxed);
        }
        Self {
            _checked: check::InCall::begin(call),
            _timing: profile::Timing::begin(call),
        }
    }
}
