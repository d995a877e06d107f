//! Objects that exist for their addresses, which MPICH's ABI publishes in variables.

use std::sync::atomic::AtomicI32;

use oxmpi_runtime::{Result, ensure};

/// As large as a status, and writable, in case a program uses one as the real thing.
pub type Sentinel = [AtomicI32; 5];

macro_rules! sentinels {
    ($($name:ident: $c:literal,)+) => {
        $(#[doc = concat!("What `", $c, "` points to.")]
        pub static $name: Sentinel = [const { AtomicI32::new(0) }; 5];)+
    };
}

sentinels! {
    UNWEIGHTED: "MPI_UNWEIGHTED",
    WEIGHTS_EMPTY: "MPI_WEIGHTS_EMPTY",
    F_STATUS_IGNORE: "MPI_F_STATUS_IGNORE",
    F_STATUSES_IGNORE: "MPI_F_STATUSES_IGNORE",
    F08_STATUS_IGNORE: "MPI_F08_STATUS_IGNORE",
    F08_STATUSES_IGNORE: "MPI_F08_STATUSES_IGNORE",
    ALL_VARIABLES: "MPI_T_PVAR_ALL_HANDLES",
}

/// The address that an ABI gives as a number, or else that of our object.
pub(crate) fn address(number: Option<isize>, object: &'static Sentinel) -> isize {
    number.unwrap_or(object.as_ptr() as isize)
}

/// Fails if `pointer` is one of the constants by which Fortran ignores statuses.
pub(crate) fn refuse_ignored_status(pointer: *const AtomicI32, name: &str) -> Result<()> {
    let ignoring = [
        &F_STATUS_IGNORE,
        &F_STATUSES_IGNORE,
        &F08_STATUS_IGNORE,
        &F08_STATUSES_IGNORE,
    ];
    let ignored = ignoring.iter().any(|object| object.as_ptr() == pointer);
    ensure!(
        !ignored,
        Arg,
        "{name} cannot be Fortran's MPI_STATUS_IGNORE here"
    );
    Ok(())
}
