//! Checks a call's rank and tag, and turns them into an envelope.

use oxmpi_ch3::{Envelope, SendUntil};
use oxmpi_engine::operation::Step;
use oxmpi_engine::status::{Source, Tag};
use oxmpi_process::{Error, Result, error};

use crate::comm::Comm;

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

/// Where a message goes. The call checks the rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dest {
    /// This rank of the communicator.
    Rank(i32),
    /// `MPI_PROC_NULL`.
    Null,
}

#[inline(always)]
pub fn send(comm: &Comm, dest: Dest, tag: i32, until: SendUntil) -> Result<Step> {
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
