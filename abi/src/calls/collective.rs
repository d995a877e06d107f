//! Collective communication. Each body serves the blocking, nonblocking and persistent forms.

use oxmpi_runtime::coll::Collective;
use oxmpi_runtime::comm::Lax;
use oxmpi_runtime::plan::{self, Operands, Role};

use super::blocks::{Divided, Even, place, single, unless_in_place};
use crate::prelude::*;

/// A reduction's `sendbuf`, `recvbuf`, count or counts, datatype and operation.
type Reduction<A, N = Count> = (Buffer<A>, Buffer<A>, N, CDatatype<A>, COp<A>);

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
fn operands<A: Abi, N>((send, receive, _, datatype, op): Reduction<A, N>) -> Result<Operands> {
    Ok(Operands {
        send: unless_in_place(send, || place(send))?,
        receive: unless_in_place(receive, || place(receive))?,
        datatype: datatype.handle()?,
        op: op.handle()?,
    })
}

/// # Safety
/// No other thread may free the communicator, or be in another collective on it.
#[inline(always)]
pub unsafe fn barrier<A: Abi>(comm: CComm<A>, form: Form<A>) -> Result<()> {
    perform(comm, form, |_| Ok(Collective::Barrier))
}

#[inline(always)]
pub fn bcast<A: Abi>(data: Even<A>, root: CRank<A>, comm: CComm<A>, form: Form<A>) -> Result<()> {
    perform(
        comm,
        form,
        #[inline(always)]
        |comm| {
            role(comm, root)?.bcast(
                #[inline(always)]
                || single(data),
            )
        },
    )
}

pub fn gather<A: Abi>(
    send: Even<A>,
    receive: impl Divided<A>,
    root: CRank<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let own = || unless_in_place(send.buffer(), || single(send));
        role(comm, root)?.gather(receive.is_even(), own, || {
            receive.blocks(comm.peers().size())
        })
    })
}

pub fn scatter<A: Abi>(
    send: impl Divided<A>,
    receive: Even<A>,
    root: CRank<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let own = || unless_in_place(receive.buffer(), || single(receive));
        role(comm, root)?.scatter(send.is_even(), || send.blocks(comm.peers().size()), own)
    })
}

#[inline(always)]
pub fn allgather<A: Abi>(
    send: Even<A>,
    receive: Even<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(
        comm,
        form,
        #[inline(always)]
        |comm| {
            comm.expect_exchange();
            let send = unless_in_place(
                send.buffer(),
                #[inline(always)]
                || single(send),
            )?;
            plan::allgather(comm, send, receive.blocks(comm.peers().size())?)
        },
    )
}

pub fn allgatherv<A: Abi>(
    send: Even<A>,
    receive: impl Divided<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let send = unless_in_place(send.buffer(), || single(send))?;
        plan::allgather(comm, send, receive.blocks(comm.peers().size())?)
    })
}

#[inline(always)]
pub fn alltoall<A: Abi>(
    send: Even<A>,
    receive: Even<A>,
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
            let send = unless_in_place(
                send.buffer(),
                #[inline(always)]
                || send.blocks(peers),
            )?;
            plan::alltoall(comm, send, receive.blocks(peers)?)
        },
    )
}

pub fn alltoallv<A: Abi>(
    send: impl Divided<A>,
    receive: impl Divided<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let peers = comm.peers().size();
        let send = unless_in_place(send.buffer(), || send.blocks(peers))?;
        plan::alltoall(comm, send, receive.blocks(peers)?)
    })
}

pub fn reduce<A: Abi>(
    args: Reduction<A>,
    root: CRank<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    let (_, _, count, ..) = args;
    perform(
        comm,
        form,
        #[inline(always)]
        |comm| role(comm, root)?.reduce(count.raw(), || operands(args)),
    )
}

#[inline(always)]
pub fn allreduce<A: Abi>(args: Reduction<A>, comm: CComm<A>, form: Form<A>) -> Result<()> {
    let (_, _, count, ..) = args;
    perform(
        comm,
        form,
        #[inline(always)]
        |comm| {
            comm.expect_exchange();
            operands(args)?.allreduce(comm, count.raw())
        },
    )
}

pub fn reduce_scatter_block<A: Abi>(
    args: Reduction<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    let (_, _, count, ..) = args;
    perform(comm, form, |comm| {
        operands(args)?.reduce_scatter_block(comm, count.get()?)
    })
}

pub fn reduce_scatter<A: Abi>(
    args: Reduction<A, Counts>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    let (_, _, counts, ..) = args;
    perform(comm, form, |comm| {
        operands(args)?.reduce_scatter(comm, counts.get(comm.size())?)
    })
}

pub fn scan<A: Abi>(args: Reduction<A>, comm: CComm<A>, form: Form<A>) -> Result<()> {
    let (_, _, count, ..) = args;
    perform(comm, form, |comm| {
        operands(args)?.scan(comm, count.raw(), false)
    })
}

pub fn exscan<A: Abi>(args: Reduction<A>, comm: CComm<A>, form: Form<A>) -> Result<()> {
    let (_, _, count, ..) = args;
    perform(comm, form, |comm| {
        operands(args)?.scan(comm, count.raw(), true)
    })
}
