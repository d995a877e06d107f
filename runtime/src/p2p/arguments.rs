//! What a send or a receive is given, and what it reports.

/// Where a message goes. The call checks the rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dest {
    /// This rank of the communicator.
    Rank(i32),
    /// `MPI_PROC_NULL`.
    Null,
}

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
