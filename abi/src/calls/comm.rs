//! What can be asked of a communicator, and set on it.

use std::sync::Arc;

use oxmpi_runtime::comm::{self, Comm, Comparison};
use oxmpi_runtime::info::Info;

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
pub fn comm_rank<A: Abi>(comm: CComm<A>, rank: Out<c_int>) -> Result<()> {
    rank.set(comm::rank_and_size(comm.handle()?)?.0);
    Ok(())
}

#[inline(always)]
pub fn comm_size<A: Abi>(comm: CComm<A>, size: Out<c_int>) -> Result<()> {
    size.set(comm::rank_and_size(comm.handle()?)?.1);
    Ok(())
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

pub fn comm_remote_size<A: Abi>(comm: CComm<A>, size: Out<c_int>) -> Result<()> {
    size.set(inter(comm)?.peers().size());
    Ok(())
}

pub fn comm_test_inter<A: Abi>(comm: CComm<A>, flag: Out<c_int>) -> Result<()> {
    flag.set(comm.get()?.is_inter());
    Ok(())
}

pub fn comm_group<A: Abi>(comm: CComm<A>, group: Out<CGroup<A>>) -> Result<()> {
    group.set(Handle::new(comm.get()?.group().clone())?);
    Ok(())
}

pub fn comm_remote_group<A: Abi>(comm: CComm<A>, group: Out<CGroup<A>>) -> Result<()> {
    group.set(Handle::new(inter(comm)?.peers().clone())?);
    Ok(())
}

pub fn comm_compare<A: Abi>(comm1: CComm<A>, comm2: CComm<A>, result: Out<c_int>) -> Result<()> {
    result.set(match comm1.get()?.compare(&*comm2.get()?) {
        Comparison::Identical => A::IDENT,
        Comparison::Congruent => A::CONGRUENT,
        Comparison::Similar => A::SIMILAR,
        Comparison::Unequal => A::UNEQUAL,
    });
    Ok(())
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

pub fn comm_get_name<A: Abi>(comm: CComm<A>, name: OutText, resultlen: Out<c_int>) -> Result<()> {
    let text = comm
        .optional()?
        .map_or("MPI_COMM_NULL".into(), |comm| comm.name.lock().clone());
    resultlen.set(name.set(text, A::MAX_OBJECT_NAME)?);
    Ok(())
}

pub fn comm_set_info<A: Abi>(comm: CComm<A>, info: CInfo<A>) -> Result<()> {
    let comm = comm.get()?;
    info.optional()?
        .map_or(Ok(()), |info| comm.hints.update(&info))
}

pub fn comm_get_info<A: Abi>(comm: CComm<A>, info_used: Out<CInfo<A>>) -> Result<()> {
    let (comm, used) = (comm.get()?, Info::default());
    for (key, default) in HINTS {
        let given = comm.hints.get(key);
        if let Some(value) = given.as_deref().or(default.map(str::as_bytes)) {
            used.set(key, value)?;
        }
    }
    used.set("mpi_memory_alloc_kinds", "mpi,system")?;
    info_used.set(Handle::new(used)?);
    Ok(())
}
