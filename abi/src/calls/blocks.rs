//! Decodes the buffer arguments that many calls share. A body gets each buffer in a tuple with the
//! arguments that describe it.

use oxmpi_runtime::coll::Blocks;
use oxmpi_runtime::datatype::Named;
use oxmpi_runtime::layout::Buffer as Bytes;
use oxmpi_runtime::plan::Place;

use crate::prelude::*;

/// A buffer, with the count and the datatype of each of its blocks.
pub type Even<A> = (Buffer<A>, Count, CDatatype<A>);

/// The buffer of a `v` call, with a count and a displacement for each block.
type Uneven<A> = (Buffer<A>, Counts, Counts, CDatatype<A>);

/// The buffer of a `w` call, with a count, an offset in bytes and a datatype for each block.
type Mixed<A> = (Buffer<A>, Counts, Counts, Array<CDatatype<A>>);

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

#[inline(always)]
pub fn place<A: Abi>(buffer: Buffer<A>) -> Result<Place> {
    // SAFETY: the buffer's maker guaranteed the memory that the call's arguments describe.
    Ok(unsafe { Place::new(buffer.address()?) })
}

/// `decode()`, or `None` if `buffer` is `MPI_IN_PLACE`.
#[inline(always)]
pub fn unless_in_place<A: Abi, T>(
    buffer: Buffer<A>,
    decode: impl FnOnce() -> Result<T>,
) -> Result<Option<T>> {
    if buffer.is_in_place() {
        Ok(None)
    } else {
        decode().map(Some)
    }
}

/// The checked bytes, in a call that is not a collective.
#[inline(always)]
pub fn bytes<A: Abi>((buffer, count, datatype): Even<A>) -> Result<Bytes> {
    buffer.data(count, datatype)?.buffer()
}

/// A buffer of one block.
#[inline(always)]
pub fn single<A: Abi>((buffer, count, datatype): Even<A>) -> Result<Bytes> {
    let count = count.get()? as i64;
    place(buffer)?.block(0, count, type_of(datatype, || count == 0)?)
}

/// A buffer with a block for each peer, however the call describes them.
pub trait Divided<A: Abi>: Copy {
    /// Whether the blocks all have one count.
    fn is_even(self) -> bool {
        false
    }

    fn buffer(self) -> Buffer<A>;

    fn blocks(self, blocks: usize) -> Result<Blocks>;
}

impl<A: Abi> Divided<A> for Even<A> {
    fn is_even(self) -> bool {
        true
    }

    #[inline(always)]
    fn buffer(self) -> Buffer<A> {
        self.0
    }

    #[inline(always)]
    fn blocks(self, blocks: usize) -> Result<Blocks> {
        let (buffer, count, datatype) = self;
        let (count, place) = (count.get()? as i64, place(buffer)?);
        let datatype = type_of(datatype, || count == 0 || blocks == 0)?;
        place.even(count, datatype, blocks)
    }
}

impl<A: Abi> Divided<A> for Uneven<A> {
    fn buffer(self) -> Buffer<A> {
        self.0
    }

    fn blocks(self, blocks: usize) -> Result<Blocks> {
        let (buffer, counts, displacements, datatype) = self;
        let counts = counts.get(blocks)?.map(|count| count as i64);
        let datatype = type_of(datatype, || counts.clone().all(|count| count == 0))?;
        place(buffer)?.uneven(counts.zip(displacements.raw(blocks)?), datatype)
    }
}

impl<A: Abi> Divided<A> for Mixed<A> {
    fn buffer(self) -> Buffer<A> {
        self.0
    }

    fn blocks(self, blocks: usize) -> Result<Blocks> {
        let (buffer, counts, offsets, datatypes) = self;
        let (place, mut buffers) = (place(buffer)?, Vec::with_capacity(blocks));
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
