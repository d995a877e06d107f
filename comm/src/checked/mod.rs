//! The checks of buffers and type signatures that `mpiexec --check` adds.

mod watch;

use oxmpi_check::TypeHash;
use oxmpi_datatype::{Buffer, Layout};
use oxmpi_process::{Result, check, ensure};

pub use watch::Watch;

/// Compares the type signatures of a one-sided call's `own` buffer, which is its origin or its
/// result, and of its target, as far as both reach.
#[inline]
pub fn one_sided(role: &str, own: &Buffer, target: &Layout, count: usize) -> Result<()> {
    #[cold]
    fn compare(role: &str, own: &Buffer, target: &Layout, bytes: usize) -> Result<()> {
        let (own, target) = (TypeHash::of(own, bytes), TypeHash::of_layout(target, bytes));
        ensure!(
            own.fits(target),
            Type,
            "the type signatures differ: the {role} has {}, and the target {}",
            own.describe(bytes),
            target.describe(bytes)
        );
        Ok(())
    }
    if !check::is_on() {
        return Ok(());
    }
    let bytes = own.len().min(count.saturating_mul(target.size()));
    compare(role, own, target, bytes)
}
