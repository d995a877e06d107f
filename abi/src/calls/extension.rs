//! MPICH's calls for GPUs, with the answers of an MPICH that was built without any.

use crate::prelude::*;

pub fn no_stream<A: Abi>(comm: CComm<A>) -> Result<()> {
    comm.get()?;
    Err(error!(Other, "the communicator has no GPU stream"))
}

/// A null pointer for the status or the request has been refused by now.
pub fn transfer_enqueue<A: Abi>(comm: CComm<A>, _result: impl Sized) -> Result<()> {
    no_stream(comm)
}

pub fn wait_enqueue<A: Abi>(_requests: impl Sized, _statuses: impl Sized) -> Result<()> {
    Err(error!(Other, "no request is on a GPU stream"))
}

pub fn x_gpu_query_support<A: Abi>() -> Result<bool> {
    Ok(false)
}

pub fn query_support<A: Abi>() -> c_int {
    0
}
