//! Where in a window an access goes.

use std::ops::Range;

use oxmpi_runtime::datatype::Datatype;
use oxmpi_runtime::layout::{Buffer, Layout};
use oxmpi_runtime::p2p::Dest;
use oxmpi_runtime::{Error, Handle, Result, ensure, error, profile};

use crate::regions::unattached;
use crate::window::{Epoch, Flavor, Member, Pass, Window};

/// Elements in a member's part of a window. The access checks them.
#[derive(Clone, Debug)]
pub struct Place {
    /// The member.
    pub rank: Dest,
    /// Where the first element is, in that member's units.
    pub displacement: i64,
    /// How many elements there are.
    pub count: usize,
    /// Where the bytes of an element lie.
    pub layout: Layout,
}

impl Place {
    /// Elements of a datatype, which must be committed.
    #[inline(always)]
    pub fn new(
        rank: Dest,
        displacement: i64,
        count: usize,
        datatype: Handle<Datatype>,
    ) -> Result<Self> {
        let (is_committed, layout) =
            datatype.with(|datatype| (datatype.is_committed(), datatype.layout().clone()))?;
        ensure!(
            is_committed,
            Type,
            "the target datatype has not been committed"
        );
        Ok(Self {
            rank,
            displacement,
            count,
            layout,
        })
    }
}

/// The bytes from the lowest to the highest of `count` elements, at least one, that start at `offset`.
#[inline(always)]
pub(crate) fn span(offset: i64, count: usize, layout: &Layout) -> Option<Range<usize>> {
    let last = isize::try_from(count - 1)
        .ok()?
        .checked_mul(layout.extent())?;
    let lowest = (offset as isize).checked_add(layout.true_lb())?;
    let start = lowest.checked_add(last.min(0))?;
    let end = (lowest.checked_add(layout.true_extent())?).checked_add(last.max(0))?;
    (start >= 0).then_some(start as usize..end as usize)
}

/// A place that has been checked.
#[derive(Clone, Copy)]
pub(crate) struct Spot<'a> {
    pub rank: usize,
    pub member: &'a Member,
    /// The bytes from the member's base to the first element.
    pub offset: i64,
    pub count: usize,
    pub layout: &'a Layout,
}

impl Spot<'_> {
    /// How many packed bytes it has.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.count * self.layout.size()
    }

    /// Its bytes, for a member that is reached directly.
    #[inline(always)]
    pub fn buffer(&self) -> Buffer {
        debug_assert!(self.member.control.is_some());
        let first = self.member.view.base.wrapping_offset(self.offset as isize);
        // SAFETY: `locate` found the elements inside the window, and the program's epochs keep
        // conflicting accesses apart.
        unsafe { Buffer::new(first, self.count, self.layout) }
    }
}

impl Window {
    /// Checks a place and the right to access it. `None` stands for `MPI_PROC_NULL`.
    #[inline(always)]
    pub(crate) fn locate<'a>(&'a self, place: &'a Place) -> Result<Option<Spot<'a>>> {
        let Some((rank, member)) = self.member(place.rank)? else {
            return Ok(None);
        };
        if member.pass.is(Pass::None) && !self.epoch.is(Epoch::Fence) {
            self.gain_pass(rank)?;
        }
        let (count, layout) = (place.count, &place.layout);
        let offset = place.displacement.saturating_mul(member.view.unit as i64);
        match count.checked_mul(layout.size()) {
            Some(0) => {}
            Some(_) => match span(offset, count, layout) {
                Some(bytes) if bytes.end <= member.unchecked => {}
                bytes => self.look_again(rank, place, bytes)?,
            },
            None => return Err(too_many(count, layout.size())),
        }
        Ok(Some(Spot {
            rank,
            member,
            offset,
            count,
            layout,
        }))
    }

    #[inline(never)]
    fn look_again(&self, rank: usize, place: &Place, bytes: Option<Range<usize>>) -> Result<()> {
        let size = self.members[rank].view.size as usize;
        if bytes.as_ref().is_none_or(|bytes| bytes.end > size) {
            self.check_beyond_part(rank, place.displacement, bytes)?;
        }
        profile::note_access(&self.comm, rank, place.count * place.layout.size());
        Ok(())
    }

    /// Checks an access beyond a member's part. Only a dynamic window has memory there, and only
    /// its owner knows where.
    fn check_beyond_part(
        &self,
        rank: usize,
        displacement: i64,
        bytes: Option<Range<usize>>,
    ) -> Result<()> {
        let size = self.members[rank].view.size;
        match bytes {
            Some(bytes) if self.flavor == Flavor::Dynamic => {
                let is_refused =
                    rank == self.comm.rank() && !self.regions.hold_ends_of(bytes.clone());
                match is_refused {
                    true => Err(unattached(rank, bytes)),
                    false => Ok(()),
                }
            }
            Some(Range { start, end }) => Err(error!(
                RmaRange,
                "the access covers bytes {start} to {}, and rank {rank}'s part has {size}",
                end - 1
            )),
            None if displacement < 0 => Err(error!(
                Disp,
                "the displacement is {displacement}, which is negative"
            )),
            None => Err(error!(
                RmaRange,
                "the access at displacement {displacement} reaches outside rank {rank}'s part"
            )),
        }
    }
}

#[cold]
fn too_many(count: usize, size: usize) -> Error {
    error!(
        Count,
        "{count} elements of {size} bytes are more than an address space holds"
    )
}
