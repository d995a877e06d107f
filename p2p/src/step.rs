//! Checks a call's arguments, and turns them into one send or receive for the engine.

use std::sync::Arc;

use oxmpi_ch3::{Envelope, Id, SendUntil};
use oxmpi_check::TypeHash;
use oxmpi_comm::comm::Comm;
use oxmpi_datatype::Buffer;
use oxmpi_engine::engine::Engine;
use oxmpi_engine::observer;
use oxmpi_engine::operation::{Request, Step};
use oxmpi_engine::status::{Source, Tag};
use oxmpi_objects::Handle;
use oxmpi_objects::datatype::Data;
use oxmpi_objects::state::State;
use oxmpi_process::{Error, Result, check, error};

use crate::arguments::{Dest, Mode};

#[inline(always)]
fn checked_tag(tag: i32) -> Result<u32> {
    u32::try_from(tag).map_err(|_| bad_tag(tag))
}

#[cold]
#[inline(never)]
fn bad_tag(tag: i32) -> Error {
    error!(Tag, "the tag is {tag}, and tags cannot be negative")
}

#[inline(always)]
fn checked_rank(comm: &Comm, role: &str, rank: i32) -> Result<usize> {
    let size = comm.peers().size();
    if (rank as usize) < size {
        Ok(rank as usize)
    } else {
        Err(bad_rank(role, rank, size))
    }
}

#[cold]
#[inline(never)]
fn bad_rank(role: &str, rank: i32, size: usize) -> Error {
    error!(
        Rank,
        "the {role} is {rank}, and the communicator's ranks are 0 to {}",
        size - 1
    )
}

#[inline(always)]
pub fn send(comm: &Comm, dest: Dest, tag: i32, mode: Mode) -> Result<Step> {
    let until = match mode {
        Mode::Synchronous => SendUntil::Matched,
        _ => SendUntil::Buffered,
    };
    let envelope = Envelope {
        context: comm.context().point_to_point(),
        source: comm.rank() as u32,
        tag: checked_tag(tag)?,
    };
    let Dest::Rank(rank) = dest else {
        return Ok(Step::ToNobody);
    };
    let to = comm
        .peers()
        .process(checked_rank(comm, "destination", rank)?);
    Ok(Step::Send {
        to,
        envelope,
        until,
    })
}

#[inline(always)]
pub fn receive(comm: &Comm, source: Source, tag: Tag) -> Result<Step> {
    let tag = match tag {
        Tag::Is(tag) => checked_tag(tag)?,
        Tag::Any => Envelope::ANY,
    };
    let source = match source {
        Source::Rank(rank) => checked_rank(comm, "source", rank)? as u32,
        Source::Any => Envelope::ANY,
        Source::Null => return Ok(Step::FromNobody),
    };
    let context = comm.context().point_to_point();
    Ok(Step::Receive(Envelope {
        context,
        source,
        tag,
    }))
}

/// A call's communicator and bytes, checked. `None` means that the call must take the path of `mpiexec --check`.
#[inline(always)]
pub fn resolve(
    state: &State,
    comm: Handle<Comm>,
    data: Data,
) -> Result<Option<(&Arc<Comm>, Buffer)>> {
    let comm = comm.get_in(state)?;
    let buffer = data.plain_in(state)?;
    Ok(buffer.map(|buffer| (comm, buffer)))
}

#[inline(never)]
pub fn wait_for_send(request: Request) -> Result<()> {
    request.wait().map(drop)
}

/// As [`Step::begin`]. A message carries the signature of `typed`, of which `buffer` may be a copy.
pub fn begin_checked(
    step: Step,
    engine: &mut Engine,
    buffer: Buffer,
    typed: &Buffer,
) -> Option<Id> {
    let Step::Send {
        to,
        envelope,
        until,
    } = step
    else {
        return step.begin(engine, buffer);
    };
    observer::get().checked_send(to);
    let hash = TypeHash::of(typed, typed.len()).sent_by(check::call());
    (engine.device).send_labelled(to as usize, envelope, hash.bits(), &buffer, until)
}
