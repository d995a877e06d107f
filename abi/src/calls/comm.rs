//! What can be asked of a communicator, and set on it.

use std::sync::Arc;

use oxmpi_runtime::comm::{self, Comparison};

use crate::prelude::*;

/// The standard's hints for a communicator, with their defaults. No others are reported.
const HINTS: [(&str, Option<&str>); 7] = [
    ("mpi_assert_no_any_tag", Some("false")),
    ("mpi_assert_no_any_source", Some("false")),
    ("mpi_assert_exact_length", Some("false")),
    ("mpi_assert_allow_overtaking", Some("false")),
    (
        "mpi_assert_strict_persistent_collective_ordering",
        Some("false"),
    ),
    ("mpi_assert_memory_alloc_kinds", None),
    ("mpi_hw_resource_type", None),
];

#[inline(always)]
pub fn comm_rank<A: Abi>(comm: CComm<A>) -> Result<usize> {
    Ok(comm::rank_and_size(comm.handle()?)?.0)
}

#[inline(always)]
pub fn comm_size<A: Abi>(comm: CComm<A>) -> Result<usize> {
    Ok(comm::rank_and_size(comm.handle()?)?.1)
}

fn inter<A: Abi>(comm: CComm<A>) -> Result<Arc<Comm>> {
    let comm = comm.get()?;
    ensure!(
        comm.is_inter(),
        Comm,
        "the communicator is not an intercommunicator"
    );
    Ok(comm)
}

pub fn comm_remote_size<A: Abi>(comm: CComm<A>) -> Result<usize> {
    Ok(inter(comm)?.peers().size())
}

pub fn comm_test_inter<A: Abi>(comm: CComm<A>) -> Result<bool> {
    Ok(comm.get()?.is_inter())
}

pub fn comm_group<A: Abi>(comm: CComm<A>) -> Result<Handle<Group>> {
    Handle::new(comm.get()?.group().clone())
}

pub fn comm_remote_group<A: Abi>(comm: CComm<A>) -> Result<Handle<Group>> {
    Handle::new(inter(comm)?.peers().clone())
}

pub fn comm_compare<A: Abi>(comm1: CComm<A>, comm2: CComm<A>) -> Result<c_int> {
    Ok(match comm1.get()?.compare(&*comm2.get()?) {
        Comparison::Identical => A::IDENT,
        Comparison::Congruent => A::CONGRUENT,
        Comparison::Similar => A::SIMILAR,
        Comparison::Unequal => A::UNEQUAL,
    })
}

pub fn comm_set_name<A: Abi>(comm: CComm<A>, name: Text) -> Result<()> {
    *comm.get()?.name.lock() = object_name::<A>(name)?;
    oxmpi_runtime::profile::note_rename();
    Ok(())
}

/// MPI 5.0, section 7.8: trailing spaces are not part of a name.
pub(super) fn object_name<A: Abi>(name: Text) -> Result<Vec<u8>> {
    let mut name = name.truncated(A::MAX_OBJECT_NAME)?;
    while let [rest @ .., b' '] = name {
        name = rest;
    }
    Ok(name.to_vec())
}

pub fn comm_get_name<A: Abi>(comm: CComm<A>, name: OutText) -> Result<usize> {
    let text = comm
        .optional()?
        .map_or("MPI_COMM_NULL".into(), |comm| comm.name.lock().clone());
    name.set(text, A::MAX_OBJECT_NAME)
}

pub fn comm_set_info<A: Abi>(comm: CComm<A>, info: CInfo<A>) -> Result<()> {
    let comm = comm.get()?;
    info.optional()?
        .map_or(Ok(()), |info| comm.set_hints(&info))
}

pub fn comm_get_info<A: Abi>(comm: CComm<A>) -> Result<Handle<Info>> {
    let (comm, used) = (comm.get()?, Info::default());
    for (key, default) in HINTS {
        let given = comm.hints.get(key);
        if let Some(value) = given.as_deref().or(default.map(str::as_bytes)) {
            used.set(key, value)?;
        }
    }
    if comm.is_reproducible() {
        used.set(oxmpi_runtime::comm::REPRODUCIBLE_KEY, "true")?;
    }
    used.set("mpi_memory_alloc_kinds", "mpi,system")?;
    Handle::new(used)
}
