//! What a finished operation reports.

use oxmpi_ch3::{Envelope, Outcome};
use oxmpi_process::error::Target;
use oxmpi_process::{Error, error};

/// Where a message comes from. The call checks the rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// This rank of the communicator.
    Rank(i32),
    /// `MPI_ANY_SOURCE`.
    Any,
    /// `MPI_PROC_NULL`.
    Null,
}

/// The tag that a receive wants or got. The call checks the number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    /// This tag.
    Is(i32),
    /// `MPI_ANY_TAG`.
    Any,
}

/// What a finished operation reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The sender.
    pub source: Source,
    /// The message's tag.
    pub tag: Tag,
    /// How many packed bytes were received.
    pub bytes: usize,
    /// Whether the operation was cancelled.
    pub cancelled: bool,
}

impl Status {
    /// The status of a null request, and of anything but a receive.
    pub const EMPTY: Self = Self {
        source: Source::Any,
        tag: Tag::Any,
        bytes: 0,
        cancelled: false,
    };

    /// The status of a receive from `MPI_PROC_NULL`.
    pub const FROM_NOBODY: Self = Self {
        source: Source::Null,
        ..Self::EMPTY
    };
}

/// How a request ended.
#[derive(Clone)]
pub struct Completion {
    /// What it reports.
    pub status: Status,
    /// Its failure, if it failed.
    pub error: Option<Error>,
    /// What became of the request.
    pub request_state: RequestState,
}

/// What completing did to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestState {
    /// It is no longer valid.
    Retired,
    /// It is still valid.
    Kept,
    /// There was nothing to complete.
    WasInactive,
}

impl Completion {
    /// What a null or inactive request gives.
    pub const INACTIVE: Self = Self {
        status: Status::EMPTY,
        error: None,
        request_state: RequestState::WasInactive,
    };

    /// A request that ended with `status`, and is no longer valid.
    #[inline(always)]
    pub fn of(status: Status) -> Self {
        Self {
            status,
            error: None,
            request_state: RequestState::Retired,
        }
    }
}

/// The status of a message with this envelope and length.
#[inline(always)]
pub fn status_of(envelope: Envelope, bytes: usize) -> Status {
    Status {
        source: Source::Rank(envelope.source as i32),
        tag: Tag::Is(envelope.tag as i32),
        bytes,
        cancelled: false,
    }
}

/// How a transfer ended. A message that did not fit its buffer gives an error.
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
    let Outcome { len, room, .. } = outcome;
    let Envelope { source, tag, .. } = outcome.envelope;
    let message = format_args!("the message from rank {source} with tag {tag} has {len} bytes");
    let error = match outcome.label {
        Outcome::CUT => error!(
            Type,
            "{message}, which end inside an element of the receive's datatype"
        ),
        _ => error!(Truncate, "{message}, and the buffer holds {room}"),
    };
    error.with_target(Target::Context(outcome.envelope.context))
}
