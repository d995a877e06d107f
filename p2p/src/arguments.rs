//! What a send or a receive is given.

use oxmpi_engine::status::{Source, Tag};
use oxmpi_objects::datatype::Data;

/// The largest tag.
pub const MAX_TAG: i32 = i32::MAX;

/// Where a message goes. The call checks the rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dest {
    /// This rank of the communicator.
    Rank(i32),
    /// `MPI_PROC_NULL`.
    Null,
}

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

/// The arguments of a send-receive.
#[derive(Clone, Copy)]
pub struct Exchange {
    /// What to send. `None` sends what is in `into` before the receive replaces it.
    pub data: Option<Data>,
    /// Where to send it.
    pub dest: Dest,
    /// The tag to send it with.
    pub send_tag: i32,
    /// Where to receive.
    pub into: Data,
    /// Whom to receive from.
    pub source: Source,
    /// Which tag to receive.
    pub receive_tag: Tag,
}
