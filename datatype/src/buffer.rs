//! User memory, seen as a stream of packed bytes.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use crate::copy::{Any, Mover, PACK, UNPACK};
use crate::plan::SHORT_RUN;
use crate::walk::{Window, walk};
use crate::{Layout, Primitive, StridedBlock};

/// The bytes staged at a time between two scattered buffers.
const STAGE: usize = 8192;

/// A view of the packed bytes of some elements in memory. It has no cursor: every access names its
/// offset. Bytes in the gaps of the layout are never read or written.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// With a layout, the address of element 0. Without, the address of the stream's byte 0.
    base: *mut u8,
    /// With a layout, the offset of the first packed byte. Without one, the number of the data's
    /// primitive plus one, or zero if that is not known.
    start: usize,
    len: usize,
    /// `None` when the data is contiguous.
    layout: Option<Layout>,
}

// SAFETY: a buffer is only an address; whoever made it is responsible for accesses from any thread.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

const _: () = assert!(size_of::<Buffer>() <= 32);

impl Buffer {
    /// `count` elements of `layout` at `base`, which is null for absolute addresses.
    ///
    /// # Safety
    /// `count * layout.size()` must not overflow. Whenever this buffer, a clone or a slice is
    /// read or written, the bytes concerned must be valid for that access and free of data races,
    /// and must not overlap the slice given to [`read`](Self::read) or [`write`](Self::write).
    #[inline(always)]
    pub unsafe fn new(base: *mut u8, count: usize, layout: &Layout) -> Buffer {
        let len = count * layout.size();
        if layout.is_one_run(count) {
            Buffer {
                base: base.wrapping_offset(layout.true_lb()),
                start: 0,
                len,
                layout: None,
            }
        } else {
            Buffer {
                base,
                start: 0,
                len,
                layout: Some(layout.clone()),
            }
        }
    }

    /// As [`new`](Self::new), for a buffer that knows its [`element`](Self::element) even if it is
    /// contiguous. A buffer of mixed types is then handled as if it were scattered.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    #[inline(always)]
    pub unsafe fn typed(base: *mut u8, count: usize, layout: &Layout) -> Buffer {
        // SAFETY: the caller guarantees the same.
        let mut buffer = unsafe { Buffer::new(base, count, layout) };
        if buffer.layout.is_none() && !buffer.is_empty() {
            match layout.uniform() {
                Some(primitive) => buffer.start = primitive as usize + 1,
                None => (buffer.base, buffer.layout) = (base, Some(layout.clone())),
            }
        }
        buffer
    }

    /// The same buffer, which remembers the [`primitive`](Self::primitive) of its `layout`.
    #[inline(always)]
    #[must_use]
    pub fn noting(mut self, layout: &Layout) -> Buffer {
        if self.layout.is_none() {
            self.start = layout.uniform().map_or(0, |it| it as usize + 1);
        }
        self
    }

    /// The primitive of which all its data consists, if it knows one.
    #[inline(always)]
    pub fn primitive(&self) -> Option<Primitive> {
        match &self.layout {
            Some(layout) => layout.uniform(),
            None => Primitive::ALL.get(self.start.wrapping_sub(1)).copied(),
        }
    }

    /// A layout with the type signature of its elements, if it knows one.
    pub fn element(&self) -> Option<Layout> {
        (self.layout.clone()).or_else(|| self.primitive().map(Layout::primitive))
    }

    /// Rounds `len` down to a whole number of basic elements. A contiguous buffer returns it
    /// unchanged.
    pub fn whole_elements_in(&self, len: usize) -> usize {
        let Some(layout) = &self.layout else {
            return len;
        };
        let is_whole = |len: &usize| layout.elements_in(self.start + len).is_some();
        (0..=len).rev().find(is_whole).unwrap_or(0)
    }

    /// Visits the places of its bytes, as [`Layout::strided_blocks`] does. The offsets are addresses.
    pub fn strided_blocks(&self, visit: &mut impl FnMut(StridedBlock)) {
        let (layout, start) = match &self.layout {
            Some(layout) => (layout, self.start),
            None => (&Layout::bytes(), 0),
        };
        layout.strided_blocks(start..start + self.len, &mut |block| {
            let offset = block.offset.wrapping_add_unsigned(self.base.addr());
            visit(StridedBlock { offset, ..block });
        });
    }

    /// `len` adjacent bytes at `base`.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    #[inline(always)]
    pub const unsafe fn from_bytes(base: *mut u8, len: usize) -> Buffer {
        Buffer {
            base,
            start: 0,
            len,
            layout: None,
        }
    }

    /// No bytes.
    #[inline(always)]
    pub const fn empty() -> Buffer {
        Buffer {
            base: ptr::dangling_mut(),
            start: 0,
            len: 0,
            layout: None,
        }
    }

    /// The number of packed bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the first byte, if the data is contiguous. It may be null if the buffer is
    /// empty.
    #[inline(always)]
    pub fn contiguous(&self) -> Option<*mut u8> {
        self.layout.is_none().then_some(self.base)
    }

    /// Whether it is scattered in runs of about a cache line or less, by a quick estimate.
    pub fn has_short_runs(&self) -> bool {
        (self.layout.as_ref()).is_some_and(|layout| layout.stream().usual_run() <= SHORT_RUN)
    }

    /// A part of this buffer, in packed bytes.
    ///
    /// # Panics
    /// If the range is not inside the buffer.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Buffer {
        let len = range.end.wrapping_sub(range.start);
        self.check(range.start, len);
        match self.layout {
            None => Buffer {
                base: self.base.wrapping_add(range.start),
                start: self.start,
                len,
                layout: None,
            },
            Some(_) => Buffer {
                start: self.start + range.start,
                len,
                ..self.clone()
            },
        }
    }

    /// Packs the bytes from `offset` on into all of `out`.
    ///
    /// # Panics
    /// If they are not all inside the buffer.
    #[inline(always)]
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        // SAFETY: `out` is writable and, by the contract of `new`, apart from the buffer.
        unsafe { self.transfer::<PACK>(offset, out.as_mut_ptr(), out.len()) }
    }

    /// Like [`read`](Self::read), into memory that need not be initialised, such as a buffer on the
    /// stack.
    #[inline(always)]
    pub fn read_uninit<'a>(&self, offset: usize, out: &'a mut [MaybeUninit<u8>]) -> &'a mut [u8] {
        // SAFETY: as in `read`; the transfer then has initialised every byte of `out`.
        unsafe {
            self.transfer::<PACK>(offset, out.as_mut_ptr().cast(), out.len());
            out.assume_init_mut()
        }
    }

    /// Unpacks all of `data` into the bytes from `offset` on.
    ///
    /// # Panics
    /// If they are not all inside the buffer.
    #[inline(always)]
    pub fn write(&self, offset: usize, data: &[u8]) {
        // SAFETY: unpacking only reads `data`, which by the contract of `new` is apart from the buffer.
        unsafe { self.transfer::<UNPACK>(offset, data.as_ptr().cast_mut(), data.len()) }
    }

    /// Copies as many packed bytes from `source` as both buffers have. The two must not overlap,
    /// unless both are contiguous.
    #[inline]
    pub fn copy_from(&self, source: &Buffer) {
        let len = self.len.min(source.len);
        // SAFETY: both buffers have `len` bytes, which whoever made them guaranteed.
        unsafe {
            match (source.contiguous(), self.contiguous()) {
                _ if len == 0 => {}
                (Some(from), Some(to)) => oxmpi_copy::overlapping(from, to, len),
                (Some(from), None) => self.transfer::<UNPACK>(0, from, len),
                (None, Some(to)) => source.transfer::<PACK>(0, to, len),
                (None, None) => self.copy_staged(source, len),
            }
        }
    }

    #[inline(never)]
    fn copy_staged(&self, source: &Buffer, len: usize) {
        let mut stage = [MaybeUninit::uninit(); STAGE];
        for offset in (0..len).step_by(STAGE) {
            self.write(
                offset,
                source.read_uninit(offset, &mut stage[..STAGE.min(len - offset)]),
            );
        }
    }

    /// # Safety
    /// `packed` must be valid for `len` bytes, in the direction of the copy.
    #[inline(always)]
    unsafe fn transfer<const PACKING: bool>(&self, offset: usize, packed: *mut u8, len: usize) {
        self.check(offset, len);
        // SAFETY: the range is inside the buffer, which whoever made it guaranteed. A layout is
        // kept only if it has data.
        unsafe {
            match &self.layout {
                None => Any::transfer::<PACKING>(self.base.wrapping_add(offset), packed, len),
                Some(layout) => {
                    let window = Window {
                        skip: self.start + offset,
                        len,
                        packed,
                    };
                    walk::<PACKING>(layout.stream(), self.base, window);
                }
            }
        }
    }

    #[inline(always)]
    fn check(&self, offset: usize, len: usize) {
        if offset > self.len || len > self.len - offset {
            out_of_bounds(offset, len, self.len);
        }
    }
}

impl Default for Buffer {
    fn default() -> Buffer {
        Buffer::empty()
    }
}

#[cold]
#[inline(never)]
fn out_of_bounds(offset: usize, len: usize, size: usize) -> ! {
    panic!("{len} bytes at offset {offset} are outside a buffer of {size}")
}
