//! Whom a message is for or from, its tag, and what a receive reports.

use oxmpi_runtime::{self as runtime, p2p};

use crate::element::count_in;
use crate::error::int;
use crate::{Element, ErrorClass};

/// Any source, or any tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Any;

/// Where a message goes: a rank, or an `Option` of one. Sending to `None` does nothing.
pub trait Dest: Copy + Sealed {
    #[doc(hidden)]
    fn rank(self) -> Option<usize>;
}

/// Where a message comes from: a rank, [`Any`], or an `Option` of a rank. Receiving from `None` ends
/// at once, with no elements.
pub trait Source: Copy + Sealed {
    /// How a [`Status`] names the sender: as an `Option` only if it was asked for as one.
    type Rank: Copy + Send + 'static;

    #[doc(hidden)]
    fn pattern(self) -> runtime::Result<p2p::Source>;

    #[doc(hidden)]
    fn sender(source: p2p::Source) -> Self::Rank;
}

/// The tag that a receive wants: a number from 0 up, or [`Any`].
pub trait Tag: Copy + Sealed {
    #[doc(hidden)]
    fn pattern(self) -> p2p::Tag;
}

pub trait Sealed {}
impl Sealed for usize {}
impl Sealed for Option<usize> {}
impl Sealed for i32 {}
impl Sealed for Any {}

impl Dest for usize {
    #[inline(always)]
    fn rank(self) -> Option<usize> {
        Some(self)
    }
}

impl Dest for Option<usize> {
    #[inline(always)]
    fn rank(self) -> Option<usize> {
        self
    }
}

#[inline(always)]
pub(crate) fn destination(dest: impl Dest) -> runtime::Result<p2p::Dest> {
    Ok(match dest.rank() {
        Some(rank) => p2p::Dest::Rank(int(rank, ErrorClass::Rank, "destination")?),
        None => p2p::Dest::Null,
    })
}

impl Source for usize {
    type Rank = usize;

    #[inline(always)]
    fn pattern(self) -> runtime::Result<p2p::Source> {
        int(self, ErrorClass::Rank, "source").map(p2p::Source::Rank)
    }

    #[inline(always)]
    fn sender(source: p2p::Source) -> usize {
        // Only a cancelled receive has no sender.
        <Option<usize>>::sender(source).unwrap_or(usize::MAX)
    }
}

impl Source for Any {
    type Rank = usize;

    #[inline(always)]
    fn pattern(self) -> runtime::Result<p2p::Source> {
        Ok(p2p::Source::Any)
    }

    #[inline(always)]
    fn sender(source: p2p::Source) -> usize {
        usize::sender(source)
    }
}

impl Source for Option<usize> {
    type Rank = Self;

    #[inline(always)]
    fn pattern(self) -> runtime::Result<p2p::Source> {
        self.map_or(Ok(p2p::Source::Null), Source::pattern)
    }

    #[inline(always)]
    fn sender(source: p2p::Source) -> Self {
        match source {
            p2p::Source::Rank(rank) => Some(rank as usize),
            _ => None,
        }
    }
}

impl Tag for i32 {
    #[inline(always)]
    fn pattern(self) -> p2p::Tag {
        p2p::Tag::Is(self)
    }
}

impl Tag for Any {
    #[inline(always)]
    fn pattern(self) -> p2p::Tag {
        p2p::Tag::Any
    }
}

/// What a receive or a probe reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status<Rank = usize> {
    /// The sender.
    pub source: Rank,
    /// The message's tag, or -1 if there was no message.
    pub tag: i32,
    /// How many elements the message has.
    pub len: usize,
}

/// The status of a message of `T`s from an `S`.
#[inline(always)]
pub(crate) fn status_of<T: Element, S: Source>(
    status: p2p::Status,
) -> runtime::Result<Status<S::Rank>> {
    Ok(Status {
        source: S::sender(status.source),
        tag: match status.tag {
            p2p::Tag::Is(tag) => tag,
            p2p::Tag::Any => -1,
        },
        len: count_in::<T>(status.bytes)?,
    })
}

/// The status that a receive has until it is over.
#[inline(always)]
pub(crate) fn no_status<S: Source>() -> Status<S::Rank> {
    Status {
        source: S::sender(p2p::Source::Null),
        tag: -1,
        len: 0,
    }
}
