//! Messages for a crate that runs a protocol of its own over a communicator, such as windows or files.

mod failure;
mod memory;

pub use failure::error_of;
pub use memory::share_memory;
pub use oxmpi_comm::comm::allgather;
pub use oxmpi_engine::remote_memory;
pub use oxmpi_engine::service::*;

use oxmpi_comm::comm::Comm;
use oxmpi_datatype::Buffer;
use oxmpi_engine::operation::Request;
use oxmpi_engine::status::{Source, Tag};
use oxmpi_objects::state;
use oxmpi_process::Result;

use crate::access;
use crate::arguments::{Dest, Mode};
use crate::step;

/// Starts a send to a rank. It gives [`FINISHED`] if `data` may be reused already, and the
/// caller must then [flush](oxmpi_engine::flush) if it needs the message to have left.
#[inline(always)]
pub fn send(comm: &Comm, to: usize, tag: i32, data: Buffer) -> Result<Request> {
    let step = step::send(comm, Dest::Rank(to as i32), tag, Mode::Standard)?;
    let request = step.start(access::engine(&mut state::lock())?, data)?;
    Ok(request.without_destination())
}

/// Starts a receive from a rank, or from any.
#[inline(always)]
pub fn receive(comm: &Comm, from: Option<usize>, tag: i32, into: Buffer) -> Result<Request> {
    let source = from.map_or(Source::Any, |rank| Source::Rank(rank as i32));
    step::receive(comm, source, Tag::Is(tag))?.start(access::engine(&mut state::lock())?, into)
}
