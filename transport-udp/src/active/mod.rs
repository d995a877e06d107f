//! Active messages: each names a handler, which runs where it arrives.

mod dispatch;
mod endpoint;
mod links;
mod meeting;
mod message;

use std::time::Duration;

pub use dispatch::{Handlers, Message, Token};
pub use endpoint::Endpoint;
use oxmpi_transport::Fault;

/// The most arguments of a message.
pub const MAX_ARGUMENTS: usize = 16;

/// The longest payload of a medium message.
pub const MAX_MEDIUM: usize = 64 << 10;

/// The most bytes that a rank gives to an exchange or a broadcast.
pub const MAX_EXCHANGE: usize = 64 << 10;

/// How many requests to one rank can be unanswered before the next one waits.
pub const MAX_UNANSWERED: usize = 256;

/// How an [`Endpoint`] is made.
#[derive(Clone, Debug)]
pub struct Options {
    /// The length of this rank's segment, where long messages land. It starts as zeros.
    pub segment: usize,
    /// Whether the ranks of one host use shared memory. All ranks must agree.
    pub shared_memory: bool,
    /// The only network interface to use.
    pub interface: Option<String>,
    /// How long after its cause a dead peer or a cut link must have been reported.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            segment: 0,
            shared_memory: true,
            interface: None,
            timeout: Duration::from_secs(30),
        }
    }
}

/// A rank's request to end the whole job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Exit {
    /// The rank that called [`Endpoint::exit`].
    pub rank: usize,
    /// The status that it gave.
    pub status: i32,
}

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The call was refused, and nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// A message was dropped.
    #[error("rank {from} sent a message for handler {index}, which rank {to} does not have")]
    NoHandler {
        /// The sender.
        from: usize,
        /// This rank.
        to: usize,
        /// The handler that it named.
        index: u8,
    },
    /// The job is ending. Call [`Endpoint::finish`].
    #[error("rank {} is ending the job with status {}", .0.rank, .0.status)]
    Exit(Exit),
    /// A link or the launcher has failed, and the endpoint is of no more use.
    #[error(transparent)]
    Failed(#[from] Fault),
}

type Result<T, E = Error> = std::result::Result<T, E>;
