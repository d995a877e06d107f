//! The buffer, count and datatype that a call is given.

use oxmpi_datatype::Buffer;
use oxmpi_process::{Result, check, ensure};

use crate::Handle;
use crate::datatype::Datatype;
use crate::state::State;

/// A user's buffer, count and datatype, not yet checked.
#[derive(Clone, Copy)]
pub struct Data {
    base: *mut u8,
    count: i64,
    datatype: Handle<Datatype>,
}

impl Data {
    /// # Safety
    /// If the three are valid, `base` must hold `count` elements of `datatype` for as long as the
    /// operation lasts, and be writable if the operation receives.
    #[inline(always)]
    pub unsafe fn new(base: *const u8, count: i64, datatype: Handle<Datatype>) -> Self {
        Self {
            base: base.cast_mut(),
            count,
            datatype,
        }
    }

    /// The three, unchecked.
    #[inline(always)]
    pub fn parts(self) -> (*mut u8, i64, Handle<Datatype>) {
        (self.base, self.count, self.datatype)
    }

    /// Checks the three and gives the bytes that they describe.
    #[inline(always)]
    pub fn buffer(self) -> Result<Buffer> {
        self.datatype.with(
            #[inline(always)]
            |datatype| {
                // SAFETY: the datatype is that of this handle.
                unsafe { self.checked(datatype) }
            },
        )?
    }

    /// As [`Self::buffer`], for a caller that has the datatype already.
    ///
    /// # Safety
    /// `datatype` must be the one whose handle [`Self::new`] was given.
    #[inline(always)]
    pub unsafe fn checked(self, datatype: &Datatype) -> Result<Buffer> {
        Ok(match self.plain(datatype)? {
            Some(buffer) => buffer,
            // SAFETY: as in `plain`, which has made the checks.
            None => unsafe { Buffer::typed(self.base, self.count as usize, datatype.layout()) },
        })
    }

    /// As [`Self::buffer`], for a caller that holds the lock. It gives `None` under `mpiexec --check`,
    /// so that a call learns of the checks at no cost.
    #[inline(always)]
    pub fn plain_in(self, state: &State) -> Result<Option<Buffer>> {
        self.plain(self.datatype.get_in(state)?)
    }

    /// `datatype` must be that of this handle.
    #[inline(always)]
    fn plain(self, datatype: &Datatype) -> Result<Option<Buffer>> {
        let layout = datatype.layout();
        let might_overflow = self.count as u64 | layout.size() as u64 > i32::MAX as u64;
        if might_overflow || !datatype.is_plain() || self.base.is_null() {
            self.check_unusual(datatype)?;
            if check::is_on() {
                return Ok(None);
            }
        }
        // SAFETY: `new`'s caller vouched for the memory, and the size does not overflow.
        Ok(Some(unsafe {
            Buffer::new(self.base, self.count as usize, layout)
        }))
    }

    #[cold]
    fn check_unusual(self, datatype: &Datatype) -> Result<()> {
        let (count, layout) = (self.count, datatype.layout());
        ensure!(count >= 0, Count, "the count is {count}");
        ensure!(
            datatype.is_committed(),
            Type,
            "the datatype has not been committed"
        );
        let size = layout.size();
        ensure!(
            count.checked_mul(size as i64).is_some(),
            Count,
            "{count} elements of {size} bytes are more than an address space holds"
        );
        // With MPI_BOTTOM the datatype holds the addresses.
        ensure!(
            !self.base.is_null() || count == 0 || size == 0 || layout.true_lb() != 0,
            Buffer,
            "the buffer is null and the count is {count}"
        );
        Ok(())
    }
}
