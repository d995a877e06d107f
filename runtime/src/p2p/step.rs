//! Between MPI's ranks, tags and statuses and the device's envelopes.

use oxmpi_ch3::{Envelope, Id, Outcome, SendUntil};
use oxmpi_datatype::Buffer;
use oxmpi_process::{Error, Result, error};

use super::{Dest, Source, Status, Tag};
use crate::comm::{self, Comm};
use crate::engine::Engine;
use crate::request::{Completion, Request};

/// A send or a receive whose rank and tag have been checked.
#[derive(Clone, Copy)]
pub enum Step {
    Send {
        to: u32,
        envelope: Envelope,
        until: SendUntil,
    },
    Receive(Envelope),
    ToNobody,
    FromNobody,
}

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

impl Step {
    #[inline(always)]
    pub fn send(comm: &Comm, dest: Dest, tag: i32, until: SendUntil) -> Result<Self> {
        let envelope = Envelope {
            context: comm.context().point_to_point(),
            source: comm.rank() as u32,
            tag: checked_tag(tag)?,
        };
        let Dest::Rank(rank) = dest else {
            return Ok(Self::ToNobody);
        };
        let to = comm
            .peers()
            .process(checked_rank(comm, "destination", rank)?);
        Ok(Self::Send {
            to,
            envelope,
            until,
        })
    }

    #[inline(always)]
    pub fn receive(comm: &Comm, source: Source, tag: Tag) -> Result<Self> {
        let tag = match tag {
            Tag::Is(tag) => checked_tag(tag)?,
            Tag::Any => Envelope::ANY,
        };
        let source = match source {
            Source::Rank(rank) => checked_rank(comm, "source", rank)? as u32,
            Source::Any => Envelope::ANY,
            Source::Null => return Ok(Self::FromNobody),
        };
        let context = comm.context().point_to_point();
        Ok(Self::Receive(Envelope {
            context,
            source,
            tag,
        }))
    }

    /// Starts the transfer. `None` means that it is over already.
    #[inline(always)]
    pub fn begin(self, engine: &mut Engine, buffer: Buffer) -> Option<Id> {
        match self {
            Self::Send {
                to,
                envelope,
                until,
            } => engine.device.send(to as usize, envelope, &buffer, until),
            Self::Receive(pattern) => Some(engine.device.receive(pattern, buffer, None)),
            Self::ToNobody | Self::FromNobody => None,
        }
    }

    #[inline(always)]
    pub fn start(self, engine: &mut Engine, buffer: Buffer) -> Result<Request> {
        Request::check_room(engine.device.transfers())?;
        let transfer = self.begin(engine, buffer);
        Ok(self.request(engine, transfer))
    }

    /// The request for what [`Self::begin`] gave.
    #[inline(always)]
    pub fn request(self, engine: &mut Engine, transfer: Option<Id>) -> Request {
        match (transfer, self) {
            (Some(id), _) => Request::of_transfer(id),
            (None, Self::FromNobody) => Request::FROM_NOBODY,
            (None, Self::Send { to, .. }) => Request::sent_to(engine, to),
            (None, _) => Request::FINISHED,
        }
    }
}

#[inline(always)]
pub fn status_of(envelope: Envelope, bytes: usize) -> Status {
    Status {
        source: Source::Rank(envelope.source as i32),
        tag: Tag::Is(envelope.tag as i32),
        bytes,
        cancelled: false,
    }
}

/// The lock must not be held.
#[inline(always)]
pub fn completion_of(outcome: Outcome) -> Completion {
    if outcome.cancelled || !outcome.is_receive {
        let cancelled = outcome.cancelled;
        return Completion::of(Status {
            cancelled,
            ..Status::EMPTY
        });
    }
    Completion {
        error: (outcome.len > outcome.room).then(|| truncation(outcome)),
        ..Completion::of(status_of(outcome.envelope, outcome.len.min(outcome.room)))
    }
}

#[cold]
#[inline(never)]
fn truncation(outcome: Outcome) -> Error {
    let Outcome {
        envelope: Envelope {
            context,
            source,
            tag,
        },
        len,
        room,
        ..
    } = outcome;
    let message = format_args!("the message from rank {source} with tag {tag} has {len} bytes");
    let error = match outcome.label {
        Outcome::CUT => error!(
            Type,
            "{message}, which end inside an element of the receive's datatype"
        ),
        _ => error!(Truncate, "{message}, and the buffer holds {room}"),
    };
    match comm::with_context(context) {
        Some(comm) => error.on(comm),
        None => error,
    }
}
