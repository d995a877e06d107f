//! The checks that `mpiexec --check` adds (see `docs/checking.md`).
//!
//! While they are on, no datatype counts as plain and no communicator as routine. So calls get here
//! by the branches that they have anyway for unusual arguments.

pub(crate) mod leaks;
mod watch;

use std::cell::Cell;
use std::sync::LazyLock;

use oxmpi_check::Seal;
use oxmpi_datatype::{Buffer, Layout};
use oxmpi_env::settings::{self, Checks};

pub(crate) use watch::Watch;

use crate::call::Call;
use crate::{Handle, Object, Result, ensure};

/// A bad value is reported when MPI starts.
static LEVEL: LazyLock<Checks> = LazyLock::new(|| settings::CHECK.get().unwrap_or(Checks::Default));

thread_local! {
    static CALL: Cell<&'static str> = const { Cell::new("an MPI call") };
}

#[inline]
pub(crate) fn level() -> Checks {
    *LEVEL
}

/// Whether the costlier checks are on.
#[inline]
pub(crate) fn is_on() -> bool {
    level() == Checks::All
}

/// The call that this thread is in, while the checks are on.
pub(crate) fn call() -> &'static str {
    CALL.get()
}

/// A thread's stay in a call. It holds the call around that one, since callbacks may use MPI.
pub(crate) struct Stay(&'static str);

impl Stay {
    pub fn begin(call: &'static Call) -> Option<Self> {
        is_on().then(|| Self(CALL.replace(call.name)))
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        CALL.set(self.0);
    }
}

/// Says that a handle is the library's to keep, and so is no leak.
pub fn keep<T: Object>(handle: Handle<T>) {
    leaks::forget(handle);
}

/// Compares the type signatures of a one-sided call's `own` buffer, which is its origin or its
/// result, and of its target, as far as both reach.
#[inline]
pub fn one_sided(role: &str, own: &Buffer, target: &Layout, count: usize) -> Result<()> {
    #[cold]
    fn compare(role: &str, own: &Buffer, target: &Layout, bytes: usize) -> Result<()> {
        let (own, target) = (Seal::of(own, bytes), Seal::of_layout(target, bytes));
        ensure!(
            own.fits(target),
            Type,
            "the type signatures differ: the {role} has {}, and the target {}",
            own.describe(bytes),
            target.describe(bytes)
        );
        Ok(())
    }
    match is_on() {
        true => compare(
            role,
            own,
            target,
            own.len().min(count.saturating_mul(target.size())),
        ),
        false => Ok(()),
    }
}
