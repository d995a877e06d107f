//! What surrounds every MPI call, whichever interface it came through.

use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

use oxmpi_watch::Trace;

/// A call of the API. Each interface has one static for each of its calls.
pub struct Call {
    /// The name by which reports know it, such as `MPI_Send`.
    pub name: &'static str,
}

static PRIVATE: AtomicU64 = AtomicU64::new(0);
/// Holds the [`Trace`] of the last call. It is in memory that outlives a crash, once there is some.
static LAST: AtomicPtr<AtomicU64> = AtomicPtr::new(std::ptr::from_ref(&PRIVATE).cast_mut());

#[inline(always)]
fn last() -> &'static AtomicU64 {
    // SAFETY: only static references are stored there.
    unsafe { &*LAST.load(Relaxed) }
}

/// Runs the body of `call`.
#[inline(always)]
pub fn run<R>(call: &'static Call, body: impl FnOnce() -> R) -> R {
    last().store(Trace::new(call.name, true).0, Relaxed);
    let result = if crate::observer::is_on() {
        // The wrapping keeps the stores that pass the body's arguments on this side of the branch.
        crate::observer::run(call, Some(body))
    } else {
        body()
    };
    last().store(Trace::new(call.name, false).0, Relaxed);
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
    last().store(Trace::new(call.name, true).0, Relaxed);
    let result = body();
    last().store(Trace::new(call.name, false).0, Relaxed);
    result
}

/// The name of the call that this process last entered or left. That is the caller's own, unless
/// another thread or a callback has made one since.
pub fn current() -> Option<&'static str> {
    // SAFETY: only `run` makes the values, from static names.
    unsafe { trace().name() }
}

#[inline(always)]
pub(crate) fn trace() -> Trace {
    Trace(last().load(Relaxed))
}

/// Keeps the last call in `cell` from now on.
pub(crate) fn trace_in(cell: &'static AtomicU64) {
    cell.store(last().load(Relaxed), Relaxed);
    LAST.store(std::ptr::from_ref(cell).cast_mut(), Relaxed);
}
