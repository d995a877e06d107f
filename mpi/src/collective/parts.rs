//! Roots, and the division of a buffer among ranks. Every block is checked to lie within its buffer.
#![allow(unsafe_code)]

use std::ops::Range;

use oxmpi_runtime::coll::Blocks;
use oxmpi_runtime::comm::Comm;
use oxmpi_runtime::plan::Role;
use oxmpi_runtime::{Result, ensure};

use crate::buffer::Region;
use crate::error::int;
use crate::{Element, ErrorClass, Selection};

/// The root of a collective. Within one group, give a plain rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This rank: of the other group, on an intercommunicator.
    Rank(usize),
    /// On an intercommunicator: the caller.
    Here,
    /// On an intercommunicator: another rank of the caller's group. The caller's buffers are not used.
    Beside,
}

impl From<usize> for Root {
    #[inline(always)]
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

impl Root {
    #[inline(always)]
    pub(crate) fn is_caller(self, comm: &Comm) -> bool {
        self == Self::Here || !comm.is_inter() && self == Self::Rank(comm.rank())
    }

    #[inline(always)]
    pub(super) fn role(self, comm: &Comm) -> Result<Role> {
        match self {
            Self::Rank(rank) => Role::under(comm, int(rank, ErrorClass::Root, "root")?),
            other => Role::in_root_group(comm, other == Self::Here),
        }
    }
}

/// One rank's part of a buffer: a `Range` of it, or a `usize` count of the elements that follow the
/// part before.
pub trait Part: Sealed {}

pub trait Sealed {
    fn range(&self, end_of_last: usize) -> Range<usize>;
}

impl Part for usize {}
impl Part for Range<usize> {}

impl Sealed for usize {
    fn range(&self, end_of_last: usize) -> Range<usize> {
        end_of_last..end_of_last.saturating_add(*self)
    }
}

impl Sealed for Range<usize> {
    fn range(&self, _: usize) -> Range<usize> {
        self.clone()
    }
}

pub(super) fn check_one_each(parts: usize, ranks: usize) -> Result<()> {
    ensure!(
        parts == ranks,
        Count,
        "the list of counts, ranges or parts has {parts} entries, and needs one for each of {ranks} ranks"
    );
    Ok(())
}

impl Region {
    /// The length of each of `blocks` equal blocks of a contiguous buffer.
    #[inline(always)]
    pub(super) fn share(self, blocks: usize) -> Result<usize> {
        let len = self.count;
        ensure!(
            len.is_multiple_of(blocks),
            Count,
            "a buffer of {len} elements does not divide into {blocks} equal blocks, one for each rank"
        );
        Ok(len.checked_div(blocks).unwrap_or(0))
    }
}

/// A way to divide a contiguous buffer into a number of blocks.
pub(crate) trait Division {
    const IS_EVEN: bool = false;

    fn divide(self, region: Region, blocks: usize) -> Result<Blocks>;
}

/// Equal blocks.
pub struct Even;

impl Division for Even {
    const IS_EVEN: bool = true;

    #[inline(always)]
    fn divide(self, region: Region, blocks: usize) -> Result<Blocks> {
        let each = region.share(blocks)? as i64;
        // SAFETY: the blocks add up to the region.
        unsafe { region.place() }.even(each, region.datatype, blocks)
    }
}

impl<P: Part> Division for &[P] {
    fn divide(self, region: Region, blocks: usize) -> Result<Blocks> {
        check_one_each(self.len(), blocks)?;
        let ranges = self.iter().scan(0, |end, part| {
            let range = part.range(*end);
            *end = range.end;
            Some(range)
        });
        let len = region.count;
        for (at, Range { start, end }) in ranges.clone().enumerate() {
            ensure!(
                start <= end && end <= len,
                Count,
                "part {at} is {start}..{end}, and the buffer has {len} elements"
            );
        }
        let blocks = ranges.map(|range| (range.len() as i64, range.start as i64));
        // SAFETY: each block has just been found to lie within the region.
        unsafe { region.place() }.uneven(blocks, region.datatype)
    }
}

/// `T` must be the region's element.
impl<T: Element> Division for &[Selection<T>] {
    fn divide(self, region: Region, blocks: usize) -> Result<Blocks> {
        check_one_each(self.len(), blocks)?;
        let blocks = self.iter().map(|part| {
            part.check_within(region.count)?;
            // SAFETY: it has just been found to lie within the region.
            unsafe { region.place() }.block(0, 1, part.datatype())
        });
        blocks.collect::<Result<_>>().map(Blocks::Uneven)
    }
}
