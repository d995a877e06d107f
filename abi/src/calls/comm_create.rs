//! Making and freeing communicators.

use oxmpi_runtime::comm::{self, SplitType};

use crate::prelude::*;

fn with_hints(made: Option<Handle<Comm>>, hints: Option<&Info>) -> Result<Option<Handle<Comm>>> {
    if let Some((made, hints)) = made.zip(hints) {
        made.get()?.set_hints(hints)?;
    }
    Ok(made)
}

pub fn comm_dup<A: Abi>(comm: CComm<A>) -> Result<Handle<Comm>> {
    comm_dup_with_info(comm, CHandle::null())
}

pub fn comm_dup_with_info<A: Abi>(comm: CComm<A>, info: CInfo<A>) -> Result<Handle<Comm>> {
    comm.get()?.dup(info.optional()?.as_deref())
}

pub fn comm_idup<A: Abi>(comm: CComm<A>, request: Out<CRequest<A>>) -> Result<Handle<Comm>> {
    comm_idup_with_info(comm, CHandle::null(), request)
}

pub fn comm_idup_with_info<A: Abi>(
    comm: CComm<A>,
    info: CInfo<A>,
    request: Out<CRequest<A>>,
) -> Result<Handle<Comm>> {
    request.set(CHandle::null());
    let (copy, started) = comm.get()?.idup(info.optional()?.as_deref())?;
    request.set(started);
    Ok(copy)
}

pub fn comm_create<A: Abi>(comm: CComm<A>, group: CGroup<A>) -> Result<Option<Handle<Comm>>> {
    comm.get()?.create(&group.get()?)
}

pub fn comm_create_group<A: Abi>(
    comm: CComm<A>,
    group: CGroup<A>,
    tag: CTag<A>,
) -> Result<Option<Handle<Comm>>> {
    comm.get()?.create_group(&group.get()?, tag.raw())
}

pub fn comm_create_from_group<A: Abi>(
    group: CGroup<A>,
    stringtag: Text,
    info: CInfo<A>,
    errhandler: CErrhandler<A>,
) -> Result<Option<Handle<Comm>>> {
    let (name, hints) = (stringtag.at_most(A::MAX_STRINGTAG_LEN)?, info.optional()?);
    let made = comm::from_group(&group.get()?, name, errhandler.get()?.suited_to::<Comm>()?)?;
    with_hints(made, hints.as_deref())
}

pub fn comm_split<A: Abi>(
    comm: CComm<A>,
    color: c_int,
    key: c_int,
) -> Result<Option<Handle<Comm>>> {
    let color = (color != A::UNDEFINED).then_some(color);
    comm.get()?.split(color, key)
}

pub fn comm_split_type<A: Abi>(
    comm: CComm<A>,
    split_type: c_int,
    key: c_int,
    info: CInfo<A>,
) -> Result<Option<Handle<Comm>>> {
    let kinds = [
        (A::UNDEFINED, None),
        (A::COMM_TYPE_SHARED, Some(SplitType::Shared)),
        (A::COMM_TYPE_HW_GUIDED, Some(SplitType::HardwareGuided)),
        (A::COMM_TYPE_HW_UNGUIDED, Some(SplitType::HardwareUnguided)),
        (
            A::COMM_TYPE_RESOURCE_GUIDED,
            Some(SplitType::ResourceGuided),
        ),
    ];
    let (comm, hints) = (comm.get()?, info.optional()?);
    let kind = choose("split_type", split_type, &kinds)?;
    let hints = hints.as_deref();
    with_hints(comm.split_type(kind, key, hints)?, hints)
}

pub fn comm_free<A: Abi>(comm: CComm<A>) -> Result<()> {
    comm::free(comm.handle()?)
}

pub fn intercomm_create<A: Abi>(
    local_comm: CComm<A>,
    local_leader: CRank<A>,
    peer_comm: CComm<A>,
    remote_leader: CRank<A>,
    tag: CTag<A>,
) -> Result<Handle<Comm>> {
    let (local, peer) = (local_comm.get()?, || peer_comm.get());
    local.create_inter(local_leader.raw(), peer, remote_leader.raw(), tag.raw())
}

pub fn intercomm_create_from_groups<A: Abi>(
    local_group: CGroup<A>,
    local_leader: CRank<A>,
    remote_group: CGroup<A>,
    remote_leader: CRank<A>,
    stringtag: Text,
    info: CInfo<A>,
    errhandler: CErrhandler<A>,
) -> Result<Option<Handle<Comm>>> {
    let hints = info.optional()?;
    let made = comm::from_groups(
        &local_group.get()?,
        local_leader.raw(),
        &remote_group.get()?,
        remote_leader.raw(),
        stringtag.at_most(A::MAX_STRINGTAG_LEN)?,
        errhandler.get()?.suited_to::<Comm>()?,
    )?;
    with_hints(made, hints.as_deref())
}

pub fn intercomm_merge<A: Abi>(intercomm: CComm<A>, high: bool) -> Result<Handle<Comm>> {
    intercomm.get()?.merge(high)
}
