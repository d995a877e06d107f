//! Partitioned sends and receives.

use oxmpi_runtime::p2p::partitioned;

use super::info::non_negative;
use crate::prelude::*;

pub fn psend_init<A: Abi>(
    buf: Buffer<A>,
    partitions: c_int,
    count: Count,
    datatype: CDatatype<A>,
    dest: CRank<A>,
    tag: CTag<A>,
    comm: CComm<A>,
    info: CInfo<A>,
) -> Result<Request> {
    let (comm, data) = (comm.handle()?, buf.data(count, datatype)?);
    info.optional()?;
    partitioned::prepare_send(comm, partitions, data, dest.dest(), tag.raw())
}

pub fn precv_init<A: Abi>(
    buf: Buffer<A>,
    partitions: c_int,
    count: Count,
    datatype: CDatatype<A>,
    source: CRank<A>,
    tag: CTag<A>,
    comm: CComm<A>,
    info: CInfo<A>,
) -> Result<Request> {
    let (comm, data) = (comm.handle()?, buf.data(count, datatype)?);
    info.optional()?;
    partitioned::prepare_receive(comm, partitions, data, source.source(), tag.wanted())
}

pub fn pready<A: Abi>(partition: c_int, request: CRequest<A>) -> Result<()> {
    pready_range(partition, partition, request)
}

pub fn pready_range<A: Abi>(low: c_int, high: c_int, request: CRequest<A>) -> Result<()> {
    ensure!(
        low <= high,
        Arg,
        "partition_low is {low}, which is above partition_high, {high}"
    );
    partitioned::mark_ready(request.request()?, low..=high)
}

pub fn pready_list<A: Abi>(
    length: c_int,
    partitions: Array<c_int>,
    request: CRequest<A>,
) -> Result<()> {
    let length = non_negative("length", length)?;
    partitioned::mark_ready(request.request()?, partitions.get(length)?.iter().copied())
}

pub fn parrived<A: Abi>(request: CRequest<A>, partition: c_int) -> Result<bool> {
    Ok(match request.optional_request()? {
        Some(request) => partitioned::has_arrived(request, partition)?,
        None => true,
    })
}
