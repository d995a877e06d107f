//! Decodes the buffer arguments that collectives share.

use oxmpi_runtime::coll::Blocks;
use oxmpi_runtime::datatype::{Datatype, Named};
use oxmpi_runtime::layout::Buffer as Bytes;
use oxmpi_runtime::plan::Place;

use crate::prelude::*;

/// Programs pass `MPI_DATATYPE_NULL` where they move nothing, and MPICH lets them.
#[inline(always)]
fn type_of<A: Abi>(
    datatype: CDatatype<A>,
    is_empty: impl FnOnce() -> bool,
) -> Result<Handle<Datatype>> {
    if datatype.is_null() && is_empty() {
        Ok(Named::Byte.handle())
    } else {
        datatype.handle()
    }
}

impl<A: Abi> Buffer<A> {
    #[inline(always)]
    pub(super) fn place(self) -> Result<Place> {
        // SAFETY: the buffer's maker guaranteed the memory that the call's arguments describe.
        Ok(unsafe { Place::new(self.address()?) })
    }

    /// `decode(self)`, or `None` for `MPI_IN_PLACE`.
    #[inline(always)]
    pub(super) fn unless_in_place<T>(
        self,
        decode: impl FnOnce(Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.is_in_place() {
            Ok(None)
        } else {
            decode(self).map(Some)
        }
    }

    #[inline(always)]
    pub(super) fn single(self, count: Count, datatype: CDatatype<A>) -> Result<Bytes> {
        let count = count.get()? as i64;
        self.place()?
            .block(0, count, type_of(datatype, || count == 0)?)
    }

    #[inline(always)]
    pub(super) fn even(
        self,
        count: Count,
        datatype: CDatatype<A>,
        blocks: usize,
    ) -> Result<Blocks> {
        let count = count.get()? as i64;
        self.place()?.even(
            count,
            type_of(datatype, || count == 0 || blocks == 0)?,
            blocks,
        )
    }

    /// The blocks of a `v` call.
    pub(super) fn uneven(
        self,
        counts: Counts,
        displacements: Counts,
        datatype: CDatatype<A>,
        blocks: usize,
    ) -> Result<Blocks> {
        let counts = counts.get(blocks)?.map(|count| count as i64);
        let datatype = type_of(datatype, || counts.clone().all(|count| count == 0))?;
        self.place()?
            .uneven(counts.zip(displacements.raw(blocks)?), datatype)
    }

    /// The blocks of a `w` call.
    pub(super) fn mixed(
        self,
        counts: Counts,
        offsets: Counts,
        datatypes: Array<CDatatype<A>>,
        blocks: usize,
    ) -> Result<Blocks> {
        let (place, mut buffers) = (self.place()?, Vec::with_capacity(blocks));
        let extents = counts.get(blocks)?.zip(offsets.raw(blocks)?);
        for ((count, offset), datatype) in extents.zip(datatypes.get(blocks)?) {
            buffers.push(match count {
                0 => Bytes::empty(),
                _ => place.block(offset as isize, count as i64, datatype.handle()?)?,
            });
        }
        Ok(Blocks::Uneven(buffers))
    }
}
