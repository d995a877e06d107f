//! Sends and receives, with their type signatures and buffers checked.

use std::sync::Arc;

use oxmpi_ch3::Envelope;
use oxmpi_comm::checked::Watch;
use oxmpi_comm::comm::{Comm, Watched, verify};
use oxmpi_datatype::Buffer;
use oxmpi_engine::operation::{Plan, Request, Step};
use oxmpi_engine::status::{Completion, Source, Tag};
use oxmpi_objects::datatype::Data;
use oxmpi_objects::{Handle, state};
use oxmpi_process::{Result, check};

use crate::access;
use crate::arguments::{Dest, Exchange, Mode};
use crate::begun::Begun;
use crate::buffered::{self, Packed};
use crate::step::{self, wait_for_send};

/// How long a send has its buffer.
#[derive(Clone, Copy, PartialEq)]
pub enum Span {
    /// Until its call returns.
    Call,
    /// Until its request is completed.
    Request,
}

/// The buffer of a step, unless it has no peer.
fn used(step: Step, buffer: &Buffer) -> Vec<Buffer> {
    match step {
        Step::Send { .. } | Step::Receive(_) => vec![buffer.clone()],
        Step::ToNobody | Step::FromNobody => Vec::new(),
    }
}

/// The call being made, with the peer and tag of one of its steps.
fn describe(comm: &Comm, step: Step) -> String {
    let or_any = |value: u32, noun: &str| match value {
        Envelope::ANY => format!("any {noun}"),
        _ => format!("{noun} {value}"),
    };
    let (peer, tag) = match step {
        Step::Send { to, envelope, .. } => {
            let rank = comm.peers().rank_of(to).unwrap_or_default();
            (format!("to rank {rank}"), envelope.tag)
        }
        Step::Receive(pattern) => (
            format!("from {}", or_any(pattern.source, "rank")),
            pattern.tag,
        ),
        Step::ToNobody | Step::FromNobody => return check::call().to_owned(),
    };
    let (call, tag) = (check::call(), or_any(tag, "tag"));
    format!("{call} ({peer}, {tag}, on {})", comm.title())
}

/// Starts a step, once its buffer has been admitted.
fn start_admitted(comm: &Arc<Comm>, step: Step, buffer: &Buffer, mode: Mode) -> Result<Request> {
    if mode == Mode::Buffered {
        return buffered::send(comm, step, buffer).map_err(|error| error.on(comm.clone()));
    }
    let mut state = state::lock();
    let engine = access::engine(&mut state)?;
    Request::check_room(engine.device.transfers())?;
    let transfer = step::begin_checked(step, engine, buffer.clone(), buffer);
    Ok(step.request(engine, transfer))
}

/// Starts a send or a receive, whose request keeps watch.
fn start(comm: Arc<Comm>, step: Step, buffer: Buffer, mode: Mode) -> Result<Request> {
    let (description, used) = (describe(&comm, step), used(step, &buffer));
    let watch = match step {
        Step::Send { .. } => Watch::begin(description, used, &[]),
        _ => Watch::begin(description, Vec::new(), &used),
    };
    let watch = watch.map_err(|error| error.on(comm.clone()))?;
    let request = start_admitted(&comm, step, &buffer, mode)?;
    Watched::request(request, watch, Some(buffer), Some(comm))
}

#[cold]
#[inline(never)]
pub fn start_send(
    comm: Handle<Comm>,
    data: Data,
    dest: Dest,
    tag: i32,
    mode: Mode,
    span: Span,
) -> Result<Request> {
    let (comm, buffer) = (comm.get()?, data.buffer()?);
    let step = step::send(&comm, dest, tag, mode)?;
    if span == Span::Request {
        return start(comm, step, buffer, mode);
    }
    Watch::admit(&used(step, &buffer), &[])?;
    start_admitted(&comm, step, &buffer, mode)
}

#[cold]
#[inline(never)]
pub fn start_receive(comm: Handle<Comm>, data: Data, source: Source, tag: Tag) -> Result<Request> {
    let comm = comm.get()?;
    let step = step::receive(&comm, source, tag)?;
    start(comm, step, data.buffer()?, Mode::Standard)
}

/// Starts, by `start`, the receive of a message that a probe has claimed.
pub fn start_claimed(
    into: Buffer,
    start: impl FnOnce(Buffer) -> Result<Request>,
) -> Result<Request> {
    let received = std::slice::from_ref(&into);
    let watch = Watch::begin(check::call().to_owned(), Vec::new(), received)?;
    Watched::request(start(into.clone())?, watch, Some(into), None)
}

/// What each start of a persistent send or receive does.
pub fn plan(comm: Arc<Comm>, step: Step, buffer: Buffer, mode: Mode) -> Plan {
    Plan::Call(Arc::new(move || {
        start(comm.clone(), step, buffer.clone(), mode)
    }))
}

/// Begins a send-receive. It also gives the buffer of the receive, and the watch on both buffers.
fn begin_exchange(comm: &Comm, exchange: Exchange) -> Result<(Begun, Buffer, Watch)> {
    let into = exchange.into.buffer()?;
    let data = exchange.data.unwrap_or(exchange.into).buffer()?;
    let send = step::send(comm, exchange.dest, exchange.send_tag, Mode::Standard)?;
    let receive = step::receive(comm, exchange.source, exchange.receive_tag)?;
    let (copy, sent) = match exchange.data {
        Some(_) => (None, used(send, &data)),
        None => (Some(Packed::of(&data)?), Vec::new()),
    };
    let watch = Watch::begin(describe(comm, receive), sent, &used(receive, &into))?;
    let outgoing = copy.as_ref().map_or(data.clone(), Packed::buffer);
    let mut state = state::lock();
    let engine = access::engine(&mut state)?;
    Request::check_room(engine.device.transfers())?;
    let transfer = step::begin_checked(send, engine, outgoing, &data);
    let begun = Begun {
        send: send.request(engine, transfer),
        receive: receive.begin(engine, into.clone()),
        copy,
    };
    Ok((begun, into, watch))
}

#[cold]
#[inline(never)]
pub fn send_receive(comm: Handle<Comm>, exchange: Exchange) -> Result<Completion> {
    let comm = comm.get()?;
    let (begun, into, watch) = begin_exchange(&comm, exchange)?;
    wait_for_send(begun.send)?;
    let receive = (begun.receive).map_or(Request::FROM_NOBODY, access::request_of);
    Watched::request(receive, watch, Some(into), Some(comm))?.wait()
}

#[cold]
#[inline(never)]
pub fn start_send_receive(comm: Handle<Comm>, exchange: Exchange) -> Result<Request> {
    let comm = comm.get()?;
    let ((begun, into, watch), place) = (begin_exchange(&comm, exchange)?, comm.clone());
    let request = begun.into_request(move |outcome| {
        let verified = verify(outcome, &into, Some(&place));
        verified.err().map(|error| error.on(place))
    })?;
    Watched::request(request, watch, None, Some(comm))
}
