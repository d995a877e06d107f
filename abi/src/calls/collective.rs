//! Collective communication. Each body serves the blocking, nonblocking and persistent forms.

use oxmpi_runtime::coll::Collective;
use oxmpi_runtime::comm::{Comm, Lax};
use oxmpi_runtime::plan::{self, Operands, Role};

use crate::prelude::*;

/// Runs, starts or prepares the collective that `describe` makes.
#[inline(always)]
pub(super) fn perform<A: Abi>(
    comm: CComm<A>,
    form: Form<A>,
    describe: impl FnOnce(&Comm) -> Result<Collective>,
) -> Result<()> {
    // SAFETY: freeing is collective too, and MPI lets no two collective calls on one communicator
    // overlap in time.
    let comm = unsafe { comm.handle()?.borrow() }?;
    let collective = describe(&comm).map_err(|error| refuse(&comm, error))?;
    match form {
        Form::Blocking => Lax(&comm).run(&collective)?,
        Form::Nonblocking(request) => request.set(Lax(&comm).start(collective)?),
        Form::Persistent(info, request) => {
            info.optional()?;
            request.set(Lax(&comm).prepare(collective)?);
        }
    }
    Ok(())
}

/// A function of its own, because `inspect_err` would make the compiler copy the description
/// through memory.
#[cold]
fn refuse(comm: &Comm, error: Error) -> Error {
    comm.note_refusal();
    error
}

#[inline(always)]
fn role<A: Abi>(comm: &Comm, root: CRank<A>) -> Result<Role> {
    match root.root() {
        Root::Rank(root) => Role::under(comm, root),
        other => Role::in_root_group(comm, other == Root::Here),
    }
}

#[inline(always)]
fn operands<A: Abi>(
    sendbuf: Buffer<A>,
    recvbuf: Buffer<A>,
    datatype: CDatatype<A>,
    op: COp<A>,
) -> Result<Operands> {
    Ok(Operands {
        send: sendbuf.unless_in_place(Buffer::place)?,
        receive: recvbuf.unless_in_place(Buffer::place)?,
        datatype: datatype.handle()?,
        op: op.handle()?,
    })
}

#[inline(always)]
/// # Safety
/// No other thread may free the communicator, or be in another collective on it.
pub unsafe fn barrier<A: Abi>(comm: CComm<A>, form: Form<A>) -> Result<()> {
    perform(comm, form, |_| Ok(Collective::Barrier))
}

#[inline(always)]
pub fn bcast<A: Abi>(
    buffer: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
    root: CRank<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(
        comm,
        form,
        #[inline(always)]
        |comm| {
            role(comm, root)?.bcast(
                #[inline(always)]
                || buffer.single(count, datatype),
            )
        },
    )
}

pub fn gather<A: Abi>(
    sendbuf: Buffer<A>,
    sendcount: Count,
    sendtype: CDatatype<A>,
    recvbuf: Buffer<A>,
    recvcount: Count,
    recvtype: CDatatype<A>,
    root: CRank<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let send = || sendbuf.unless_in_place(|buffer| buffer.single(sendcount, sendtype));
        let receive = || recvbuf.even(recvcount, recvtype, comm.peers().size());
        role(comm, root)?.gather(true, send, receive)
    })
}

pub fn gatherv<A: Abi>(
    sendbuf: Buffer<A>,
    sendcount: Count,
    sendtype: CDatatype<A>,
    recvbuf: Buffer<A>,
    recvcounts: Counts,
    displs: Counts,
    recvtype: CDatatype<A>,
    root: CRank<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let send = || sendbuf.unless_in_place(|buffer| buffer.single(sendcount, sendtype));
        let receive = || recvbuf.uneven(recvcounts, displs, recvtype, comm.peers().size());
        role(comm, root)?.gather(false, send, receive)
    })
}

pub fn scatter<A: Abi>(
    sendbuf: Buffer<A>,
    sendcount: Count,
    sendtype: CDatatype<A>,
    recvbuf: Buffer<A>,
    recvcount: Count,
    recvtype: CDatatype<A>,
    root: CRank<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let send = || sendbuf.even(sendcount, sendtype, comm.peers().size());
        let receive = || recvbuf.unless_in_place(|buffer| buffer.single(recvcount, recvtype));
        role(comm, root)?.scatter(true, send, receive)
    })
}

pub fn scatterv<A: Abi>(
    sendbuf: Buffer<A>,
    sendcounts: Counts,
    displs: Counts,
    sendtype: CDatatype<A>,
    recvbuf: Buffer<A>,
    recvcount: Count,
    recvtype: CDatatype<A>,
    root: CRank<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let send = || sendbuf.uneven(sendcounts, displs, sendtype, comm.peers().size());
        let receive = || recvbuf.unless_in_place(|buffer| buffer.single(recvcount, recvtype));
        role(comm, root)?.scatter(false, send, receive)
    })
}

#[inline(always)]
pub fn allgather<A: Abi>(
    sendbuf: Buffer<A>,
    sendcount: Count,
    sendtype: CDatatype<A>,
    recvbuf: Buffer<A>,
    recvcount: Count,
    recvtype: CDatatype<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(
        comm,
        form,
        #[inline(always)]
        |comm| {
            comm.expect_exchange();
            let send = sendbuf.unless_in_place(
                #[inline(always)]
                |buffer| buffer.single(sendcount, sendtype),
            )?;
            plan::allgather(
                comm,
                send,
                recvbuf.even(recvcount, recvtype, comm.peers().size())?,
            )
        },
    )
}

pub fn allgatherv<A: Abi>(
    sendbuf: Buffer<A>,
    sendcount: Count,
    sendtype: CDatatype<A>,
    recvbuf: Buffer<A>,
    recvcounts: Counts,
    displs: Counts,
    recvtype: CDatatype<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let send = sendbuf.unless_in_place(|buffer| buffer.single(sendcount, sendtype))?;
        let receive = recvbuf.uneven(recvcounts, displs, recvtype, comm.peers().size())?;
        plan::allgather(comm, send, receive)
    })
}

#[inline(always)]
pub fn alltoall<A: Abi>(
    sendbuf: Buffer<A>,
    sendcount: Count,
    sendtype: CDatatype<A>,
    recvbuf: Buffer<A>,
    recvcount: Count,
    recvtype: CDatatype<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(
        comm,
        form,
        #[inline(always)]
        |comm| {
            comm.expect_exchange();
            let peers = comm.peers().size();
            let send = sendbuf.unless_in_place(
                #[inline(always)]
                |buffer| buffer.even(sendcount, sendtype, peers),
            )?;
            plan::alltoall(comm, send, recvbuf.even(recvcount, recvtype, peers)?)
        },
    )
}

pub fn alltoallv<A: Abi>(
    sendbuf: Buffer<A>,
    sendcounts: Counts,
    sdispls: Counts,
    sendtype: CDatatype<A>,
    recvbuf: Buffer<A>,
    recvcounts: Counts,
    rdispls: Counts,
    recvtype: CDatatype<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let peers = comm.peers().size();
        let send = sendbuf
            .unless_in_place(|buffer| buffer.uneven(sendcounts, sdispls, sendtype, peers))?;
        plan::alltoall(
            comm,
            send,
            recvbuf.uneven(recvcounts, rdispls, recvtype, peers)?,
        )
    })
}

pub fn alltoallw<A: Abi>(
    sendbuf: Buffer<A>,
    sendcounts: Counts,
    sdispls: Counts,
    sendtypes: Array<CDatatype<A>>,
    recvbuf: Buffer<A>,
    recvcounts: Counts,
    rdispls: Counts,
    recvtypes: Array<CDatatype<A>>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let peers = comm.peers().size();
        let send = sendbuf
            .unless_in_place(|buffer| buffer.mixed(sendcounts, sdispls, sendtypes, peers))?;
        plan::alltoall(
            comm,
            send,
            recvbuf.mixed(recvcounts, rdispls, recvtypes, peers)?,
        )
    })
}

pub fn reduce<A: Abi>(
    sendbuf: Buffer<A>,
    recvbuf: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
    op: COp<A>,
    root: CRank<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(
        comm,
        form,
        #[inline(always)]
        |comm| role(comm, root)?.reduce(count.raw(), || operands(sendbuf, recvbuf, datatype, op)),
    )
}

#[inline(always)]
pub fn allreduce<A: Abi>(
    sendbuf: Buffer<A>,
    recvbuf: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
    op: COp<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(
        comm,
        form,
        #[inline(always)]
        |comm| {
            comm.expect_exchange();
            operands(sendbuf, recvbuf, datatype, op)?.allreduce(comm, count.raw())
        },
    )
}

pub fn reduce_scatter_block<A: Abi>(
    sendbuf: Buffer<A>,
    recvbuf: Buffer<A>,
    recvcount: Count,
    datatype: CDatatype<A>,
    op: COp<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        operands(sendbuf, recvbuf, datatype, op)?.reduce_scatter_block(comm, recvcount.get()?)
    })
}

pub fn reduce_scatter<A: Abi>(
    sendbuf: Buffer<A>,
    recvbuf: Buffer<A>,
    recvcounts: Counts,
    datatype: CDatatype<A>,
    op: COp<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        operands(sendbuf, recvbuf, datatype, op)?.reduce_scatter(comm, recvcounts.get(comm.size())?)
    })
}

pub fn scan<A: Abi>(
    sendbuf: Buffer<A>,
    recvbuf: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
    op: COp<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        operands(sendbuf, recvbuf, datatype, op)?.scan(comm, count.raw(), false)
    })
}

pub fn exscan<A: Abi>(
    sendbuf: Buffer<A>,
    recvbuf: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
    op: COp<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        operands(sendbuf, recvbuf, datatype, op)?.scan(comm, count.raw(), true)
    })
}
