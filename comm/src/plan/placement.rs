//! Where the blocks of a collective lie in a user's buffer.

use oxmpi_coll::Blocks;
use oxmpi_datatype::Buffer;
use oxmpi_objects::Handle;
use oxmpi_objects::datatype::{Data, Datatype};
use oxmpi_process::{Result, ensure, error};

/// The base address of a user's buffer.
#[derive(Clone, Copy)]
pub struct Place(pub(super) *mut u8);

impl Place {
    /// # Safety
    /// The memory must hold the blocks that are described from it, for as long as the collective
    /// lasts, and be writable if they are received into.
    #[inline(always)]
    pub unsafe fn new(base: *const u8) -> Self {
        Self(base.cast_mut())
    }

    /// `count` elements, `offset` bytes on.
    #[inline(always)]
    pub fn block(self, offset: isize, count: i64, datatype: Handle<Datatype>) -> Result<Buffer> {
        datatype.with(
            #[inline(always)]
            |object| noted(self.data(offset, count, datatype), object),
        )?
    }

    /// `blocks` adjacent blocks of `count` elements each.
    #[inline(always)]
    pub fn even(self, count: i64, datatype: Handle<Datatype>, blocks: usize) -> Result<Blocks> {
        ensure!(count >= 0, Count, "the count is {count}");
        let all = self.data(0, count.saturating_mul(blocks as i64), datatype);
        datatype.with(
            #[inline(always)]
            |datatype| {
                let block = (count as usize).wrapping_mul(datatype.layout().size());
                Ok(Blocks::Even {
                    all: noted(all, datatype)?,
                    block,
                })
            },
        )?
    }

    /// Blocks given as a count and a displacement, both in elements.
    pub fn uneven(
        self,
        blocks: impl Iterator<Item = (i64, i64)>,
        handle: Handle<Datatype>,
    ) -> Result<Blocks> {
        let datatype = handle.get()?;
        let extent = datatype.layout().extent();
        let mut buffers = Vec::with_capacity(blocks.size_hint().0);
        for (count, displacement) in blocks {
            let offset = (displacement as isize)
                .checked_mul(extent)
                .or((count == 0).then_some(0));
            let offset = offset.ok_or_else(|| {
                error!(
                    Arg,
                    "{displacement} elements of {extent} bytes are outside the address space"
                )
            })?;
            buffers.push(noted(self.data(offset, count, handle), &datatype)?);
        }
        Ok(Blocks::Uneven(buffers))
    }

    #[inline(always)]
    pub(super) fn data(self, offset: isize, count: i64, datatype: Handle<Datatype>) -> Data {
        // SAFETY: `new`'s caller vouched for the memory.
        unsafe { Data::new(self.0.wrapping_offset(offset), count, datatype) }
    }
}

/// The checked buffer. It knows its primitive, for the label of the call.
#[inline(always)]
fn noted(data: Data, datatype: &Datatype) -> Result<Buffer> {
    // SAFETY: each caller has looked the datatype up from the data's handle.
    Ok(unsafe { data.checked(datatype) }?.noting(datatype.layout()))
}
