//! What surrounds every MPI call, whichever interface it came through.

pub use oxmpi_process::call::{Call, current};
use oxmpi_process::call::{note, trace};

/// Runs the body of `call`.
#[inline(always)]
pub fn run<R>(call: &'static Call, body: impl FnOnce() -> R) -> R {
    note(call, true);
    let result = if crate::observer::is_on() {
        // The wrapping keeps the stores that pass the body's arguments on this side of the branch.
        crate::observer::run(call, Some(body))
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
    if trace().is_inside() || crate::observer::is_on() {
        return run_carefully(call, body);
    }
    traced(call, body)
}

#[cold]
#[inline(never)]
fn run_carefully<R>(call: &'static Call, body: impl FnOnce() -> R) -> R {
    let _timing = crate::profile::Timing::begin_signal_safe(call);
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
