//! Neighbourhood collectives, in all three forms.

use oxmpi_runtime::coll::Blocks;

use super::collective::perform;
use crate::prelude::*;

/// Sends one block to every neighbour. `receive` is given the number of sources.
fn gather<A: Abi>(
    sendbuf: Buffer<A>,
    sendcount: Count,
    sendtype: CDatatype<A>,
    receive: impl FnOnce(usize) -> Result<Blocks>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let neighbours = comm.neighbours()?;
        let copies = neighbours.out_degree.min(1);
        let (send, receive) = (
            sendbuf.even(sendcount, sendtype, copies)?,
            receive(neighbours.in_degree)?,
        );
        Ok(neighbours.exchange(|_| send.get(0), |block| receive.get(block)))
    })
}

/// Sends each neighbour its own block. The closures are given the numbers of blocks.
fn exchange<A: Abi>(
    send: impl FnOnce(usize) -> Result<Blocks>,
    receive: impl FnOnce(usize) -> Result<Blocks>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    perform(comm, form, |comm| {
        let neighbours = comm.neighbours()?;
        let (send, receive) = (send(neighbours.out_degree)?, receive(neighbours.in_degree)?);
        Ok(neighbours.exchange(|block| send.get(block), |block| receive.get(block)))
    })
}

pub fn neighbor_allgather<A: Abi>(
    sendbuf: Buffer<A>,
    sendcount: Count,
    sendtype: CDatatype<A>,
    recvbuf: Buffer<A>,
    recvcount: Count,
    recvtype: CDatatype<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    let receive = |blocks| recvbuf.even(recvcount, recvtype, blocks);
    gather(sendbuf, sendcount, sendtype, receive, comm, form)
}

pub fn neighbor_allgatherv<A: Abi>(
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
    let receive = |blocks| recvbuf.uneven(recvcounts, displs, recvtype, blocks);
    gather(sendbuf, sendcount, sendtype, receive, comm, form)
}

pub fn neighbor_alltoall<A: Abi>(
    sendbuf: Buffer<A>,
    sendcount: Count,
    sendtype: CDatatype<A>,
    recvbuf: Buffer<A>,
    recvcount: Count,
    recvtype: CDatatype<A>,
    comm: CComm<A>,
    form: Form<A>,
) -> Result<()> {
    let send = |blocks| sendbuf.even(sendcount, sendtype, blocks);
    let receive = |blocks| recvbuf.even(recvcount, recvtype, blocks);
    exchange(send, receive, comm, form)
}

pub fn neighbor_alltoallv<A: Abi>(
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
    let send = |blocks| sendbuf.uneven(sendcounts, sdispls, sendtype, blocks);
    let receive = |blocks| recvbuf.uneven(recvcounts, rdispls, recvtype, blocks);
    exchange(send, receive, comm, form)
}

pub fn neighbor_alltoallw<A: Abi>(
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
    let send = |blocks| sendbuf.mixed(sendcounts, sdispls, sendtypes, blocks);
    let receive = |blocks| recvbuf.mixed(recvcounts, rdispls, recvtypes, blocks);
    exchange(send, receive, comm, form)
}
