//! Ranks and tags, whose special values differ between the ABIs. The runtime checks their ranges.

use std::ffi::c_int;
use std::marker::PhantomData;

use oxmpi_runtime::p2p::{Dest, Source, Tag};

use crate::Abi;

/// The root of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This rank, of the remote group in an intercommunicator. It is not yet checked.
    Rank(i32),
    /// `MPI_ROOT`.
    Here,
    /// `MPI_PROC_NULL`.
    Null,
}

/// An incoming rank.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CRank<A>(c_int, PhantomData<A>);

impl<A: Abi> CRank<A> {
    /// The number as it was given.
    #[inline(always)]
    pub fn raw(self) -> c_int {
        self.0
    }

    /// As a destination.
    #[inline(always)]
    pub fn dest(self) -> Dest {
        match self.0 {
            rank if rank == A::PROC_NULL => Dest::Null,
            rank => Dest::Rank(rank),
        }
    }

    /// As a source.
    #[inline(always)]
    pub fn source(self) -> Source {
        source::<A>(self.0)
    }

    /// As a root.
    #[inline(always)]
    pub fn root(self) -> Root {
        match self.0 {
            rank if rank == A::ROOT => Root::Here,
            rank if rank == A::PROC_NULL => Root::Null,
            rank => Root::Rank(rank),
        }
    }
}

/// An incoming tag.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CTag<A>(c_int, PhantomData<A>);

impl<A: Abi> CTag<A> {
    /// The number as it was given, for a send.
    #[inline(always)]
    pub fn raw(self) -> c_int {
        self.0
    }

    /// As what a receive wants.
    #[inline(always)]
    pub fn wanted(self) -> Tag {
        tag::<A>(self.0)
    }
}

#[inline(always)]
pub(super) fn source<A: Abi>(raw: c_int) -> Source {
    match raw {
        _ if raw == A::ANY_SOURCE => Source::Any,
        _ if raw == A::PROC_NULL => Source::Null,
        _ => Source::Rank(raw),
    }
}

#[inline(always)]
pub(super) fn tag<A: Abi>(raw: c_int) -> Tag {
    if raw == A::ANY_TAG {
        Tag::Any
    } else {
        Tag::Is(raw)
    }
}
