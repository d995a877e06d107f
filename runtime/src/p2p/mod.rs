//! Point-to-point communication.

mod buffered;

mod checked;
mod exchange;
mod overlap;
pub mod partitioned;
mod probe;
pub mod service;
mod step;

use std::sync::Arc;

use oxmpi_ch3::SendUntil;
use oxmpi_datatype::Buffer;
use oxmpi_engine::operation::{Plan, Request, Step};
use oxmpi_objects::Handle;
use oxmpi_objects::state::{self, State};
use oxmpi_process::{Result, check};

use self::checked::Span;
use crate::access::HasEngine;
use crate::comm::Comm;

pub use buffered::{Attachment, SendBuffer};
pub use oxmpi_engine::status::{Source, Status, Tag};

pub use exchange::{Exchange, send_receive, start_send_receive};
pub use oxmpi_objects::datatype::Data;
pub use probe::{Message, Patience, claim, probe, wake_on_arrival};
pub use step::Dest;

/// The largest tag.
pub const MAX_TAG: i32 = i32::MAX;

/// When a send is done. A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Once its buffer may be reused.
    Standard,
    /// Once a receive has matched it as well.
    Synchronous,
    /// At once, by way of the attached buffer.
    Buffered,
}

/// A call's communicator and bytes, checked. `None` means that the call must go to [`checked`].
#[inline(always)]
fn resolve(state: &State, comm: Handle<Comm>, data: Data) -> Result<Option<(&Arc<Comm>, Buffer)>> {
    let comm = comm.get_in(state)?;
    let buffer = data.plain(data.parts().2.get_in(state)?)?;
    Ok(buffer.map(|buffer| (comm, buffer)))
}

#[inline(always)]
fn sending(comm: &Comm, dest: Dest, tag: i32, mode: Mode) -> Result<Step> {
    let until = if mode == Mode::Synchronous {
        SendUntil::Matched
    } else {
        SendUntil::Buffered
    };
    step::send(comm, dest, tag, until)
}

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
        return checked::start_send(comm, data, dest, tag, mode, span);
    };
    let step = sending(comm, dest, tag, mode)?;
    if mode == Mode::Buffered {
        let comm = comm.clone();
        drop(state);
        return buffered::send(&comm, step, &buffer);
    }
    step.start(state.engine()?, buffer)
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

#[inline(never)]
fn wait_for_send(request: Request) -> Result<()> {
    request.wait().map(drop)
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
    let step = sending(&comm, dest, tag, mode)?;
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
    let mut state = state::lock();
    let Some((comm, buffer)) = resolve(&state, comm, data)? else {
        drop(state);
        return checked::start_receive(comm, data, source, tag);
    };
    step::receive(comm, source, tag)?.start(state.engine()?, buffer)
}

/// Lets [`Request::withdraw`] put back even a message that was too long for its receive. Such a
/// message then takes memory until the receive is completed.
pub fn keep_truncated_messages() -> Result<()> {
    state::lock().engine()?.device.keep_excess();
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
