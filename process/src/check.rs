//! Which checks are on. `mpiexec --check` adds the costly ones.
//!
//! While those are on, no datatype is marked as plain and no communicator as routine. Calls then take
//! the slow path that they have for unusual arguments, so the fast path needs no test of its own.

use std::cell::Cell;
use std::sync::LazyLock;

use oxmpi_env::settings::{self, Checks};

use crate::call::Call;

/// A bad value is reported when MPI starts.
static LEVEL: LazyLock<Checks> = LazyLock::new(|| settings::CHECK.get().unwrap_or(Checks::Default));

thread_local! {
    static CALL: Cell<&'static str> = const { Cell::new("an MPI call") };
}

/// The level that the user has asked for.
#[inline]
pub fn level() -> Checks {
    *LEVEL
}

/// Whether the costlier checks are on.
#[inline]
pub fn is_on() -> bool {
    level() == Checks::All
}

/// The call that this thread is in, while the checks are on.
pub fn call() -> &'static str {
    CALL.get()
}

/// Makes [`call`] name a call until this is dropped. Calls can nest, since callbacks may use MPI.
pub struct InCall(&'static str);

impl InCall {
    /// Enters `call`, if the costly checks are on.
    pub fn begin(call: &'static Call) -> Option<Self> {
        is_on().then(|| Self(CALL.replace(call.name)))
    }
}

impl Drop for InCall {
    fn drop(&mut self) {
        CALL.set(self.0);
    }
}
