//! A send and a receive in one call.

use oxmpi_ch3::Id;
use oxmpi_comm::comm::Comm;
use oxmpi_datatype::Buffer;
use oxmpi_engine::operation::Request;
use oxmpi_engine::status::Completion;
use oxmpi_objects::Handle;
use oxmpi_objects::datatype::Data;
use oxmpi_objects::state::{self, State};
use oxmpi_process::{Result, abort};

use crate::access;
use crate::arguments::{Exchange, Mode};
use crate::begun::Begun;
use crate::buffered::Packed;
use crate::step::{self, resolve, wait_for_send};
use crate::{checked, overlap};

/// `None` means that the call must go to the `checked` module.
#[inline(always)]
fn begin(comm: Handle<Comm>, exchange: Exchange) -> Result<Option<Begun>> {
    let mut copy = match exchange.data {
        None => Some(Packed::of(&exchange.into.buffer()?)?),
        Some(_) => None,
    };
    let mut state = state::lock();
    let Some((_, data)) = resolve(&state, comm, exchange.data.unwrap_or(exchange.into))? else {
        return Ok(None);
    };
    let data = copy.as_ref().map_or(data, Packed::buffer);
    let Some((comm, into)) = resolve(&state, comm, exchange.into)? else {
        return Ok(None);
    };
    let send = step::send(comm, exchange.dest, exchange.send_tag, Mode::Standard)?;
    let receive = step::receive(comm, exchange.source, exchange.receive_tag)?;
    let engine = access::engine(&mut state)?;
    Request::check_room(engine.device.transfers())?;
    let transfer = send.begin(engine, data);
    let send = send.request(engine, transfer);
    if let Some((transfer, data)) = transfer.zip(exchange.data) {
        copy = copy_if_shared(&mut state, transfer, [data, exchange.into], &into);
    }
    Ok(Some(Begun {
        send,
        receive: receive.begin(access::engine(&mut state)?, into),
        copy,
    }))
}

/// Has a send go on from a copy if the receive would overwrite its data. The standard forbids such a
/// call, and `mpiexec --check` reports it, but programs make it and mean `MPI_Sendrecv_replace`.
#[inline(never)]
fn copy_if_shared(state: &mut State, send: Id, both: [Data; 2], into: &Buffer) -> Option<Packed> {
    let datatypes = both.map(|data| data.parts().2.get_in(state).ok());
    let elements = |at: usize| {
        let (base, count, _) = both[at].parts();
        Some((base, count, datatypes[at]?.layout()))
    };
    if into.is_empty() || !overlap::bounds_meet([elements(0)?, elements(1)?]) {
        return None;
    }
    // SAFETY: the datatype was looked up from this data's handle.
    let data = unsafe { both[0].checked(datatypes[0]?) }.ok()?;
    if !overlap::may_share_bytes(&data, into) {
        return None;
    }
    // The send has begun, so the call cannot be refused any more.
    let copy = Packed::of(&data).unwrap_or_else(|error| abort::fail(&error));
    let device = &mut access::engine(state).ok()?.device;
    device.send_from(send, copy.buffer());
    Some(copy)
}

/// Sends and receives, and waits for both.
pub fn send_receive(comm: Handle<Comm>, exchange: Exchange) -> Result<Completion> {
    let Some(begun) = begin(comm, exchange)? else {
        return checked::send_receive(comm, exchange);
    };
    if begun.send != Request::FINISHED {
        wait_for_send(begun.send)?;
    }
    begun
        .receive
        .map_or(Request::FROM_NOBODY, access::request_of)
        .wait()
}

/// Starts a send and a receive, as one request.
pub fn start_send_receive(comm: Handle<Comm>, exchange: Exchange) -> Result<Request> {
    let Some(begun) = begin(comm, exchange)? else {
        return checked::start_send_receive(comm, exchange);
    };
    begun.into_request(|_| None)
}
