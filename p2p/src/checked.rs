//! Sends and receives, with their type signatures and buffers checked.

use std::sync::Arc;

use oxmpi_ch3::{Envelope, Id};
use oxmpi_comm::checked::Watch;
use oxmpi_comm::comm::{self, Comm, Watched, verify};
use oxmpi_datatype::Buffer;
use oxmpi_engine::operation::{Plan, Request, Scope, Step};
use oxmpi_engine::request::task;
use oxmpi_engine::service;
use oxmpi_engine::status::{Completion, Source, Status, Tag, completion_of};
use oxmpi_objects::datatype::Data;
use oxmpi_objects::{Handle, state};
use oxmpi_process::{Result, check};

use crate::access::{self, HasEngine};
use crate::arguments::{Dest, Exchange, Mode};
use crate::buffered::{self, Packed};
use crate::step::{self, sending, wait_for_send};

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
    format!(
        "{} ({peer}, {}, on {})",
        check::call(),
        or_any(tag, "tag"),
        comm.title()
    )
}

/// Starts a step, once its buffer has been admitted.
fn start_admitted(comm: &Arc<Comm>, step: Step, buffer: &Buffer, mode: Mode) -> Result<Request> {
    if mode == Mode::Buffered {
        return buffered::send(comm, step, buffer).map_err(|error| error.on(comm.clone()));
    }
    let mut state = state::lock();
    let engine = state.engine()?;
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
    let step = sending(&comm, dest, tag, mode)?;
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
    let watch = Watch::begin(
        check::call().to_owned(),
        Vec::new(),
        std::slice::from_ref(&into),
    )?;
    Watched::request(start(into.clone())?, watch, Some(into), None)
}

/// What each start of a persistent send or receive does.
pub fn plan(comm: Arc<Comm>, step: Step, buffer: Buffer, mode: Mode) -> Plan {
    Plan::Call(Arc::new(move || {
        start(comm.clone(), step, buffer.clone(), mode)
    }))
}

/// A send-receive that has begun.
struct Begun {
    send: Request,
    receive: Option<Id>,
    into: Buffer,
    /// The bytes being sent, when the receive replaces them.
    copy: Option<Packed>,
    watch: Watch,
}

fn begin_exchange(comm: &Comm, exchange: Exchange) -> Result<Begun> {
    let into = exchange.into.buffer()?;
    let data = exchange.data.unwrap_or(exchange.into).buffer()?;
    let send = sending(comm, exchange.dest, exchange.send_tag, Mode::Standard)?;
    let receive = step::receive(comm, exchange.source, exchange.receive_tag)?;
    let (copy, sent) = match exchange.data {
        Some(_) => (None, used(send, &data)),
        None => (Some(Packed::of(&data)?), Vec::new()),
    };
    let watch = Watch::begin(describe(comm, receive), sent, &used(receive, &into))?;
    let outgoing = copy.as_ref().map_or(data.clone(), Packed::buffer);
    let mut state = state::lock();
    let engine = state.engine()?;
    Request::check_room(engine.device.transfers())?;
    let transfer = step::begin_checked(send, engine, outgoing, &data);
    Ok(Begun {
        send: send.request(engine, transfer),
        receive: receive.begin(engine, into.clone()),
        into,
        copy,
        watch,
    })
}

#[cold]
#[inline(never)]
pub fn send_receive(comm: Handle<Comm>, exchange: Exchange) -> Result<Completion> {
    let comm = comm.get()?;
    let begun = begin_exchange(&comm, exchange)?;
    wait_for_send(begun.send)?;
    let receive = (begun.receive).map_or(Request::FROM_NOBODY, access::request_of);
    Watched::request(receive, begun.watch, Some(begun.into), Some(comm))?.wait()
}

#[cold]
#[inline(never)]
pub fn start_send_receive(comm: Handle<Comm>, exchange: Exchange) -> Result<Request> {
    let comm = comm.get()?;
    let (begun, place) = (begin_exchange(&comm, exchange)?, comm.clone());
    let Begun {
        send,
        receive,
        into,
        copy,
        watch,
    } = begun;
    let request = task::spawn(Scope::Local, async move {
        service::finish(send).await;
        drop(copy);
        let Some(receive) = receive else {
            return Completion::of(Status::FROM_NOBODY);
        };
        let outcome = access::finish(receive).await;
        let (completion, finding) = (
            completion_of(outcome),
            verify(&outcome, &into, Some(&place)),
        );
        Completion {
            error: (completion.error.map(comm::errors::resolve))
                .or(finding.err().map(|error| error.on(place))),
            ..completion
        }
    })?;
    Watched::request(request, watch, None, Some(comm))
}
