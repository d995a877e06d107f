//! Sends and receives: blocking, nonblocking and persistent.

use std::sync::Arc;

use oxmpi_comm::comm::Comm;
use oxmpi_engine::operation::{Plan, Request};
use oxmpi_engine::start;
use oxmpi_engine::status::{Source, Tag};
use oxmpi_objects::datatype::Data;
use oxmpi_objects::{Handle, state};
use oxmpi_process::{Result, check};

use crate::access;
use crate::arguments::{Dest, Mode};
use crate::buffered;
use crate::checked::{self, Span};
use crate::step::{self, resolve, wait_for_send};

/// Starts a send.
#[inline(always)]
pub fn start_send(
    comm: Handle<Comm>,
    data: Data,
    dest: Dest,
    tag: i32,
    mode: Mode,
) -> Result<Request> {
    begin_send(comm, data, dest, tag, mode, Span::Request)
}

#[inline(always)]
fn begin_send(
    comm: Handle<Comm>,
    data: Data,
    dest: Dest,
    tag: i32,
    mode: Mode,
    span: Span,
) -> Result<Request> {
    let mut state = state::lock();
    let Some((comm, buffer)) = resolve(&state, comm, data)? else {
        drop(state);
        let request = checked::start_send(comm, data, dest, tag, mode, span);
        return request.inspect(|_| publish_if_nonblocking(span));
    };
    let step = step::send(comm, dest, tag, mode)?;
    if mode == Mode::Buffered {
        let comm = comm.clone();
        drop(state);
        return buffered::send(&comm, step, &buffer);
    }
    let engine = access::engine(&mut state)?;
    let request = step.start(engine, buffer)?;
    if matches!(span, Span::Request) {
        start::publish_request(engine, request);
    }
    Ok(request)
}

#[cold]
fn publish_if_nonblocking(span: Span) {
    if matches!(span, Span::Request) {
        start::publish_pending();
    }
}

/// Sends, and waits until the send is done.
#[inline(always)]
pub fn send(comm: Handle<Comm>, data: Data, dest: Dest, tag: i32, mode: Mode) -> Result<()> {
    let request = begin_send(comm, data, dest, tag, mode, Span::Call)?;
    if request != Request::FINISHED {
        wait_for_send(request)?;
    }
    Ok(())
}

/// Prepares a persistent send.
pub fn prepare_send(
    comm: Handle<Comm>,
    data: Data,
    dest: Dest,
    tag: i32,
    mode: Mode,
) -> Result<Request> {
    let (comm, buffer) = (comm.get()?, data.buffer()?);
    let step = step::send(&comm, dest, tag, mode)?;
    Request::persistent(match mode {
        _ if check::is_on() => checked::plan(comm, step, buffer, mode),
        Mode::Buffered => Plan::Call(Arc::new(move || {
            buffered::send(&comm, step, &buffer).map_err(|error| error.on(comm.clone()))
        })),
        _ => Plan::Transfer(step, buffer),
    })
}

/// Starts a receive.
#[inline(always)]
pub fn start_receive(comm: Handle<Comm>, data: Data, source: Source, tag: Tag) -> Result<Request> {
    begin_receive(comm, data, source, tag, Span::Request)
}

/// Starts a receive that the caller waits for at once.
#[inline(always)]
pub fn start_blocking_receive(
    comm: Handle<Comm>,
    data: Data,
    source: Source,
    tag: Tag,
) -> Result<Request> {
    begin_receive(comm, data, source, tag, Span::Call)
}

#[inline(always)]
fn begin_receive(
    comm: Handle<Comm>,
    data: Data,
    source: Source,
    tag: Tag,
    span: Span,
) -> Result<Request> {
    let mut state = state::lock();
    let Some((comm, buffer)) = resolve(&state, comm, data)? else {
        drop(state);
        let request = checked::start_receive(comm, data, source, tag);
        return request.inspect(|_| publish_if_nonblocking(span));
    };
    let step = step::receive(comm, source, tag)?;
    let engine = access::engine(&mut state)?;
    let len = buffer.len();
    let request = step.start(engine, buffer)?;
    if matches!(span, Span::Request) {
        start::publish_receive(engine, len);
    }
    Ok(request)
}

/// Lets [`Request::withdraw`] put back even a message that was too long for its receive. Such a
/// message then takes memory until the receive is completed.
pub fn keep_truncated_messages() -> Result<()> {
    access::engine(&mut state::lock())?.device.keep_excess();
    Ok(())
}

/// Prepares a persistent receive.
pub fn prepare_receive(
    comm: Handle<Comm>,
    data: Data,
    source: Source,
    tag: Tag,
) -> Result<Request> {
    let comm = comm.get()?;
    let (step, buffer) = (step::receive(&comm, source, tag)?, data.buffer()?);
    Request::persistent(match check::is_on() {
        true => checked::plan(comm, step, buffer, Mode::Standard),
        false => Plan::Transfer(step, buffer),
    })
}
