//! Sessions and their process sets.

use oxmpi_runtime::errhandler;
use oxmpi_runtime::session::{self, ProcessSet};

use super::error::describe_code;
use super::info::non_negative;
use crate::prelude::*;

pub fn session_init<A: Abi>(info: CInfo<A>, errhandler: CErrhandler<A>) -> Result<Handle<Session>> {
    // As in MPICH, no handler means the default one.
    let errhandler = errhandler
        .optional()?
        .map_or_else(|| errhandler::FATAL.get(), Ok)?;
    session::init(info.optional()?.as_deref(), errhandler)
}

pub fn session_finalize<A: Abi>(session: CSession<A>) -> Result<()> {
    session::finalize(session.handle()?)
}

pub fn session_get_info<A: Abi>(session: CSession<A>) -> Result<Handle<Info>> {
    Handle::new(session.get()?.hints()?)
}

pub fn session_get_num_psets<A: Abi>(session: CSession<A>, info: CInfo<A>) -> Result<usize> {
    session.get()?;
    info.optional()?;
    Ok(ProcessSet::ALL.len())
}

/// `pset_len` gives the room in `pset_name`, and gets the room that the whole name needs.
pub fn session_get_nth_pset<A: Abi>(
    session: CSession<A>,
    info: CInfo<A>,
    n: c_int,
    pset_len: Out<c_int>,
    pset_name: OutText,
) -> Result<()> {
    session.get()?;
    info.optional()?;
    let count = ProcessSet::ALL.len();
    let set = (ProcessSet::ALL.get(non_negative("n", n)?))
        .ok_or_else(|| error!(Arg, "n is {n}, and the session has {count} process sets"))?;
    pset_name.set(set.name(), non_negative("pset_len", pset_len.get())?)?;
    pset_len.set(set.name().len() + 1);
    Ok(())
}

pub fn session_get_pset_info<A: Abi>(
    session: CSession<A>,
    pset_name: Text,
) -> Result<Handle<Info>> {
    let group = session.get()?.group(ProcessSet::named(pset_name.get()?)?)?;
    let facts = Info::default();
    facts.set("mpi_size", group.size().to_string())?;
    Handle::new(facts)
}

pub fn group_from_session_pset<A: Abi>(
    session: CSession<A>,
    pset_name: Text,
    newgroup: Out<CGroup<A>>,
) -> Result<()> {
    newgroup.set(CHandle::null());
    let group = session.get()?.group(ProcessSet::named(pset_name.get()?)?)?;
    newgroup.set(Handle::new(group)?);
    Ok(())
}

pub fn session_set_errhandler<A: Abi>(
    session: CSession<A>,
    errhandler: CErrhandler<A>,
) -> Result<()> {
    let session = session.get()?;
    *session.errhandler.lock() = errhandler.get()?.suited_to::<Session>()?;
    Ok(())
}

pub fn session_get_errhandler<A: Abi>(session: CSession<A>) -> Result<Handle<Errhandler>> {
    let handler = session.get()?.errhandler.lock().clone();
    handler.hold()
}

/// Succeeds if the handler returns, whatever the code.
pub fn session_call_errhandler<A: Abi>(session: CSession<A>, errorcode: c_int) -> Result<()> {
    let message = describe_code::<A>("MPI_Session_call_errhandler", errorcode);
    session.get()?.raise(errorcode, &message);
    Ok(())
}
