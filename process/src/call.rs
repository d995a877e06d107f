//! Records which MPI call is running, for reports of crashes and hangs.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU64};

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

/// Records that this process has entered `call`, or has left it.
#[inline(always)]
pub fn note(call: &'static Call, is_inside: bool) {
    last().store(Trace::new(call.name, is_inside).0, Relaxed);
}

/// The name of the call that this process last entered or left. That is the caller's own, unless
/// another thread or a callback has made one since.
pub fn current() -> Option<&'static str> {
    // SAFETY: only `note` makes the values, from static names.
    unsafe { trace().name() }
}

/// The last call, and whether it is still running.
#[inline(always)]
pub fn trace() -> Trace {
    Trace(last().load(Relaxed))
}

/// Records calls in `cell` from now on, so that another process can read them.
///
/// # Safety
/// Nothing else may write to `cell`.
pub unsafe fn trace_in(cell: &'static AtomicU64) {
    cell.store(last().load(Relaxed), Relaxed);
    LAST.store(std::ptr::from_ref(cell).cast_mut(), Relaxed);
}
