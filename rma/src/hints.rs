//! The standard's hints for a window (MPI 5.0, section 12.2).

use oxmpi_runtime::Result;
use oxmpi_runtime::info::Info;

pub(crate) const NO_LOCKS: &str = "no_locks";
pub(crate) const NONCONTIGUOUS: &str = "alloc_shared_noncontig";

/// The hints that are kept, with their defaults.
const HINTS: [(&str, Option<&str>); 10] = [
    (NO_LOCKS, Some("false")),
    (NONCONTIGUOUS, Some("false")),
    ("accumulate_ordering", Some("rar,raw,war,waw")),
    ("accumulate_ops", Some("same_op_no_op")),
    ("mpi_accumulate_granularity", Some("0")),
    ("same_size", Some("false")),
    ("same_disp_unit", Some("false")),
    ("mpi_minimum_memory_alignment", None),
    ("mpi_assert_memory_alloc_kinds", None),
    ("mpi_memory_alloc_kinds", Some("mpi,system")),
];

pub(crate) fn initial(given: Option<&Info>) -> Result<Info> {
    let hints = Info::default();
    for (key, default) in HINTS {
        default.map_or(Ok(()), |value| hints.set(key, value))?;
    }
    given.map_or(Ok(()), |given| adopt(&hints, given))?;
    Ok(hints)
}

pub(crate) fn adopt(hints: &Info, given: &Info) -> Result<()> {
    // The last is the library's own report.
    for (key, _) in &HINTS[..HINTS.len() - 1] {
        if let Some(value) = given.get(key) {
            hints.set(key, value)?;
        }
    }
    Ok(())
}

pub(crate) fn is_true(hints: &Info, key: &str) -> bool {
    (hints.get(key)).is_some_and(|value| value.trim_ascii() == b"true")
}
