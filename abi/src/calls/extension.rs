//! MPICH's calls for GPUs, with the answers of an MPICH that was built without any.

use crate::prelude::*;

fn no_stream<A: Abi>(comm: CComm<A>) -> Result<()> {
    comm.get()?;
    Err(error!(Other, "the communicator has no GPU stream"))
}

pub fn x_send_enqueue<A: Abi>(
    _buf: Buffer<A>,
    _count: Count,
    _datatype: CDatatype<A>,
    _dest: CRank<A>,
    _tag: CTag<A>,
    comm: CComm<A>,
) -> Result<()> {
    no_stream(comm)
}

pub fn transfer_enqueue<A: Abi>(
    _buf: Buffer<A>,
    _count: Count,
    _datatype: CDatatype<A>,
    _peer: CRank<A>,
    _tag: CTag<A>,
    comm: CComm<A>,
    _result: impl Sized,
) -> Result<()> {
    no_stream(comm)
}

pub fn x_allreduce_enqueue<A: Abi>(
    _sendbuf: Buffer<A>,
    _recvbuf: Buffer<A>,
    _count: Count,
    _datatype: CDatatype<A>,
    _op: COp<A>,
    comm: CComm<A>,
) -> Result<()> {
    no_stream(comm)
}

fn not_enqueued() -> Result<()> {
    Err(error!(Other, "no request is on a GPU stream"))
}

pub fn x_wait_enqueue<A: Abi>(_request: Out<CRequest<A>>, _status: OutStatus<A>) -> Result<()> {
    not_enqueued()
}

pub fn x_waitall_enqueue<A: Abi>(
    _count: Count,
    _requests: OutArray<CRequest<A>>,
    _statuses: OutStatuses<A>,
) -> Result<()> {
    not_enqueued()
}

pub fn x_gpu_query_support<A: Abi>(_gpu_type: c_int, is_supported: Out<c_int>) -> Result<()> {
    is_supported.set(false);
    Ok(())
}

pub fn query_support<A: Abi>() -> c_int {
    0
}
