//! Sends, receives and probes.

use oxmpi_runtime::p2p::{self, Exchange, Message, Mode, ProbeMode};

use super::request::report;
use crate::prelude::*;

/// The blocking, nonblocking and persistent calls of each send mode.
macro_rules! sends {
    ($($mode:ident: $blocking:ident, $nonblocking:ident, $persistent:ident;)+) => {$(
        #[inline(always)]
        pub fn $blocking<A: Abi>(
            buf: Buffer<A>, count: Count, datatype: CDatatype<A>, dest: CRank<A>, tag: CTag<A>,
            comm: CComm<A>,
        ) -> Result<()> {
            p2p::send(comm.handle()?, buf.data(count, datatype)?, dest.dest(), tag.raw(), Mode::$mode)
        }

        sends!(@request $nonblocking = start_send, $mode);
        sends!(@request $persistent = prepare_send, $mode);
    )+};
    (@request $name:ident = $call:ident, $mode:ident) => {
        #[inline(always)]
        pub fn $name<A: Abi>(
            buf: Buffer<A>, count: Count, datatype: CDatatype<A>, dest: CRank<A>, tag: CTag<A>,
            comm: CComm<A>,
        ) -> Result<Request> {
            let (comm, data) = (comm.handle()?, buf.data(count, datatype)?);
            p2p::$call(comm, data, dest.dest(), tag.raw(), Mode::$mode)
        }
    };
}

sends! {
    Standard: send, isend, send_init;
    Synchronous: ssend, issend, ssend_init;
    Buffered: bsend, ibsend, bsend_init;
}

#[inline(always)]
pub fn recv<A: Abi>(
    buf: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
    source: CRank<A>,
    tag: CTag<A>,
    comm: CComm<A>,
    status: OutStatus<A>,
) -> Result<()> {
    let (comm, data) = (comm.handle()?, buf.data(count, datatype)?);
    p2p::start_blocking_receive(comm, data, source.source(), tag.wanted())?.wait_then(
        #[inline(always)]
        |completion| report(completion, status),
    )
}

#[inline(always)]
pub fn irecv<A: Abi>(
    buf: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
    source: CRank<A>,
    tag: CTag<A>,
    comm: CComm<A>,
) -> Result<Request> {
    let (comm, data) = (comm.handle()?, buf.data(count, datatype)?);
    p2p::start_receive(comm, data, source.source(), tag.wanted())
}

pub fn recv_init<A: Abi>(
    buf: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
    source: CRank<A>,
    tag: CTag<A>,
    comm: CComm<A>,
) -> Result<Request> {
    let (comm, data) = (comm.handle()?, buf.data(count, datatype)?);
    p2p::prepare_receive(comm, data, source.source(), tag.wanted())
}

/// Defines a send-receive and its replacing form, which end in `$out` and finish with `$finish`.
macro_rules! exchanges {
    ($($two:ident, $replace:ident: $out:ty = $finish:expr;)+) => {$(
        #[inline(always)]
        pub fn $two<A: Abi>(
            sendbuf: Buffer<A>, sendcount: Count, sendtype: CDatatype<A>, dest: CRank<A>, sendtag: CTag<A>,
            recvbuf: Buffer<A>, recvcount: Count, recvtype: CDatatype<A>, source: CRank<A>, recvtag: CTag<A>,
            comm: CComm<A>, out: $out,
        ) -> Result<()> {
            let comm = comm.handle()?;
            let data = Some(sendbuf.data(sendcount, sendtype)?);
            let into = recvbuf.data(recvcount, recvtype)?;
            $finish(comm, exchange(data, dest, sendtag, into, source, recvtag), out)
        }

        pub fn $replace<A: Abi>(
            buf: Buffer<A>, count: Count, datatype: CDatatype<A>, dest: CRank<A>, sendtag: CTag<A>,
            source: CRank<A>, recvtag: CTag<A>, comm: CComm<A>, out: $out,
        ) -> Result<()> {
            let (comm, into) = (comm.handle()?, buf.data(count, datatype)?);
            $finish(comm, exchange(None, dest, sendtag, into, source, recvtag), out)
        }
    )+};
}

exchanges! {
    sendrecv, sendrecv_replace: OutStatus<A> =
        |comm, exchange, status| report(p2p::send_receive(comm, exchange)?, status);
    isendrecv, isendrecv_replace: Out<CRequest<A>> = |comm, exchange, request: Out<CRequest<A>>| {
        p2p::start_send_receive(comm, exchange).map(|started| request.set(started))
    };
}

#[inline(always)]
fn exchange<A: Abi>(
    data: Option<p2p::Data>,
    dest: CRank<A>,
    send_tag: CTag<A>,
    into: p2p::Data,
    source: CRank<A>,
    receive_tag: CTag<A>,
) -> Exchange {
    Exchange {
        data,
        dest: dest.dest(),
        send_tag: send_tag.raw(),
        into,
        source: source.source(),
        receive_tag: receive_tag.wanted(),
    }
}

fn look<A: Abi>(
    source: CRank<A>,
    tag: CTag<A>,
    comm: CComm<A>,
    status: OutStatus<A>,
    mode: ProbeMode,
) -> Result<bool> {
    let found = p2p::probe(comm.handle()?, source.source(), tag.wanted(), mode)?;
    Ok(found.map(|found| status.set(found)).is_some())
}

pub fn probe<A: Abi>(
    source: CRank<A>,
    tag: CTag<A>,
    comm: CComm<A>,
    status: OutStatus<A>,
) -> Result<()> {
    look(source, tag, comm, status, ProbeMode::Wait).map(drop)
}

pub fn iprobe<A: Abi>(
    source: CRank<A>,
    tag: CTag<A>,
    comm: CComm<A>,
    status: OutStatus<A>,
) -> Result<bool> {
    look(source, tag, comm, status, ProbeMode::Test)
}

fn claim<A: Abi>(
    source: CRank<A>,
    tag: CTag<A>,
    comm: CComm<A>,
    message: Out<CMessage<A>>,
    status: OutStatus<A>,
    mode: ProbeMode,
) -> Result<bool> {
    let found = p2p::claim(comm.handle()?, source.source(), tag.wanted(), mode)?;
    message.set(found.map_or_else(CHandle::null, |(claimed, found)| {
        status.set(found);
        CHandle::from_index(claimed.index())
    }));
    Ok(found.is_some())
}

pub fn mprobe<A: Abi>(
    source: CRank<A>,
    tag: CTag<A>,
    comm: CComm<A>,
    message: Out<CMessage<A>>,
    status: OutStatus<A>,
) -> Result<()> {
    claim(source, tag, comm, message, status, ProbeMode::Wait).map(drop)
}

pub fn improbe<A: Abi>(
    source: CRank<A>,
    tag: CTag<A>,
    comm: CComm<A>,
    message: Out<CMessage<A>>,
    status: OutStatus<A>,
) -> Result<bool> {
    claim(source, tag, comm, message, status, ProbeMode::Test)
}

fn start_claimed<A: Abi>(data: p2p::Data, message: Out<CMessage<A>>) -> Result<Request> {
    let request = Message::from_index(message.get().index()?).start_receive(data)?;
    message.set(CHandle::null());
    Ok(request)
}

pub fn mrecv<A: Abi>(
    buf: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
    message: Out<CMessage<A>>,
    status: OutStatus<A>,
) -> Result<()> {
    let request = start_claimed(buf.data(count, datatype)?, message)?;
    report(request.wait()?, status)
}

pub fn imrecv<A: Abi>(
    buf: Buffer<A>,
    count: Count,
    datatype: CDatatype<A>,
    message: Out<CMessage<A>>,
) -> Result<Request> {
    start_claimed(buf.data(count, datatype)?, message)
}
