//! The descriptors by which compilers pass an array of any type and rank.

use std::ffi::c_void;
use std::mem::MaybeUninit;

/// The most dimensions that an array can have.
pub const MAX_RANK: usize = 15;

/// `CFI_cdesc_t` of Fortran 2018, as gfortran and flang have it. flang uses it for every call.
#[repr(C)]
struct Standard {
    base: *mut c_void,
    element: usize,
    version: u32,
    rank: u8,
    type_and_attribute: [u8; 3],
    /// The lower bound, the length, and the stride in bytes.
    axes: [[isize; 3]; MAX_RANK],
}

/// gfortran's own descriptor, since version 8.
#[repr(C)]
pub struct Native {
    base: *mut c_void,
    offset: isize,
    element: usize,
    version: u32,
    rank: u8,
    ty: u8,
    attribute: u16,
    /// The bytes in each unit of a stride.
    span: isize,
    /// The stride, the lower bound and the upper bound.
    axes: [[isize; 3]; MAX_RANK],
}

/// gfortran's code for a derived type.
const ANY_TYPE: u8 = 5;

/// A descriptor of either kind. It ends after its last axis, so no reference to the whole is made.
#[derive(Clone, Copy)]
pub struct Descriptor {
    pointer: *mut c_void,
    is_standard: bool,
}

impl Descriptor {
    /// # Safety
    /// `pointer` must be a descriptor, and outlast the result.
    #[inline(always)]
    pub unsafe fn new(pointer: *mut c_void) -> Self {
        // The third word is an element's size, or else has in its top bytes a type, which is never 0.
        // SAFETY: both kinds have three words at least.
        let word = unsafe { *pointer.cast::<u64>().add(2) };
        Self {
            pointer,
            is_standard: word >> 40 != 0,
        }
    }

    fn standard(self) -> *const Standard {
        self.pointer.cast()
    }

    fn native(self) -> *const Native {
        self.pointer.cast()
    }

    /// The address of the first element.
    #[inline(always)]
    pub fn base(self) -> *mut c_void {
        // SAFETY: both kinds start with it.
        unsafe { (*self.standard()).base }
    }

    /// The bytes in an element, and the number of dimensions.
    #[inline(always)]
    pub fn element_and_rank(self) -> (usize, usize) {
        // SAFETY: it is of this kind.
        unsafe {
            match self.is_standard {
                true => ((*self.standard()).element, (*self.standard()).rank.into()),
                false => ((*self.native()).element, (*self.native()).rank.into()),
            }
        }
    }

    /// The length of each dimension, and its stride in bytes. An assumed size has no positive length.
    #[inline(always)]
    pub fn axes(self) -> impl Iterator<Item = (isize, isize)> {
        let (element, rank) = self.element_and_rank();
        // SAFETY: it is of this kind, and has this many axes.
        (0..rank.min(MAX_RANK)).map(move |axis| unsafe {
            if self.is_standard {
                let [_, len, stride] = (*self.standard()).axes[axis];
                return (len, stride);
            }
            let [stride, lower, upper] = (*self.native()).axes[axis];
            let unit = match (*self.native()).span {
                0 => element as isize,
                span => span,
            };
            let len = upper.wrapping_sub(lower).wrapping_add(1);
            (len, stride.wrapping_mul(unit))
        })
    }

    /// Whether the elements lie one after another. So they do if there are none.
    #[inline(always)]
    pub fn is_contiguous(self) -> bool {
        let (element, rank) = self.element_and_rank();
        let is_dense = |(_, stride)| stride == element as isize;
        rank == 0 || rank == 1 && self.axes().next().is_some_and(is_dense) || self.has_no_gaps()
    }

    #[inline(never)]
    fn has_no_gaps(self) -> bool {
        // Programs pass an unallocated array where a call ignores it, and its axes are then junk.
        if self.base().is_null() {
            return true;
        }
        let (mut size, mut is_packed) = (self.element_and_rank().0 as isize, true);
        for (len, stride) in self.axes() {
            is_packed &= len == 1 || stride == size;
            size *= len.max(0);
        }
        is_packed || size == 0
    }

    /// Describes the same array in gfortran's own way, in `room`.
    #[inline(never)]
    pub fn as_native(self, room: &mut MaybeUninit<Native>) -> *mut c_void {
        let ((element, rank), native) = (self.element_and_rank(), room.as_mut_ptr());
        // Strides count elements where they can, as the compiler's own do.
        let in_elements =
            |(_, stride): (isize, isize)| stride.checked_rem(element as isize) == Some(0);
        let span = if self.axes().all(in_elements) {
            element.max(1) as isize
        } else {
            1
        };
        // SAFETY: each field is written in place, and only the axes within the rank are ever read.
        unsafe {
            (*native).base = self.base();
            ((*native).element, (*native).span) = (element, span);
            ((*native).rank, (*native).ty) = (rank as u8, ANY_TYPE);
            ((*native).offset, (*native).version, (*native).attribute) = (0, 0, 0);
            for (axis, (len, stride)) in self.axes().enumerate() {
                (*native).axes[axis] = [stride / span, 0, len.wrapping_sub(1)];
            }
        }
        native.cast()
    }
}
