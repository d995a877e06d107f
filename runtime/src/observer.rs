//! The slow path that calls take while something, such as a profile, looks at each of them.

use std::sync::atomic::{AtomicBool, Ordering};

use oxmpi_process::call::Call;
use oxmpi_process::check;

use crate::profile;

/// Set until the first call has found out whether anything is observing.
static IS_ON: AtomicBool = AtomicBool::new(true);

/// Whether calls are observed.
#[inline(always)]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// Whether anything wants to observe them.
pub(crate) fn is_wanted() -> bool {
    profile::is_wanted() || check::is_on()
}

/// Sends the next call on the slow path.
pub(crate) fn turn_on() {
    IS_ON.store(true, Ordering::Relaxed);
}

/// Runs the body of `call` in sight of the observers, away from the caller's own code.
#[cold]
#[inline(never)]
pub(crate) fn run<R>(call: &'static Call, body: Option<impl FnOnce() -> R>) -> R {
    let _visit = Visit::begin(call);
    body.expect("there is a body")()
}

/// What the observers keep during one call. Each has a field, whose drop is the call's end, so a
/// C++ exception ends it too.
struct Visit {
    _checked: Option<check::InCall>,
    _timing: Option<profile::Timing>,
}

impl Visit {
    #[inline(never)]
    fn begin(call: &'static Call) -> Self {
        crate::job::fork::disown_if_child();
        if !is_wanted() {
            IS_ON.store(false, Ordering::Relaxed);
        }
        Self {
            _checked: check::InCall::begin(call),
            _timing: profile::Timing::begin(call),
        }
    }
}
