//! Buffers that may be array sections with gaps (MPI 5.0, section 19.1.12).

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

use crate::descriptor::{Descriptor, MAX_RANK};
use crate::procedures::c;
use crate::{Constants, Int, Mpich, SUCCESS, check};

const REQUEST_NULL: c_int = Mpich::REQUEST_NULL as c_int;

/// The name of the program's call, or of one of its arguments. libmpi only reads it.
#[derive(Clone, Copy)]
pub struct Name(pub &'static CStr);

impl Name {
    fn pointer(self) -> *mut c_char {
        self.0.as_ptr().cast_mut()
    }
}

/// A section as libmpi takes it.
#[derive(Default)]
struct Shape {
    element: i64,
    rank: c_int,
    lens: [i64; MAX_RANK],
    strides: [i64; MAX_RANK],
}

impl Shape {
    /// `None` if it is contiguous.
    fn of(array: Descriptor) -> Option<Self> {
        if array.is_contiguous() {
            return None;
        }
        let mut shape = Self {
            element: array.element_and_rank().0 as i64,
            ..Self::default()
        };
        for (axis, (len, stride)) in array.axes().enumerate() {
            (shape.lens[axis], shape.strides[axis]) = (len as i64, stride as i64);
            shape.rank += 1;
        }
        Some(shape)
    }
}

/// A buffer with a count of type `N` and a datatype, which take any gaps into account.
pub struct Typed<N> {
    call: Name,
    base: *mut c_void,
    count: N,
    datatype: c_int,
    is_derived: bool,
}

impl<N: Copy + From<bool> + Into<i64>> Typed<N> {
    #[inline(never)]
    pub unsafe fn new(
        call: Name,
        argument: Name,
        descriptor: *mut c_void,
        partitions: c_int,
        count: N,
        datatype: c_int,
    ) -> Result<Self, c_int> {
        // SAFETY: the program's argument.
        let array = unsafe { Descriptor::new(descriptor) };
        let mut typed = Self {
            call,
            base: array.base(),
            count,
            datatype,
            is_derived: false,
        };
        // No data needs no datatype, and C is to report a negative count.
        if let Some(mut shape) = Shape::of(array).filter(|_| count.into() > 0) {
            // SAFETY: the arrays have `rank` elements.
            check(unsafe {
                c::MPII_F_Section_type(
                    call.pointer(),
                    argument.pointer(),
                    shape.element,
                    shape.rank,
                    shape.lens.as_mut_ptr(),
                    shape.strides.as_mut_ptr(),
                    partitions,
                    count.into(),
                    datatype,
                    &mut typed.datatype,
                )
            })?;
            (typed.count, typed.is_derived) = (true.into(), true);
        }
        Ok(typed)
    }

    /// The buffer, count and datatype to pass on.
    pub fn arguments(&mut self) -> (*mut c_void, *mut N, Int) {
        (self.base, &mut self.count, &mut self.datatype)
    }
}

impl<N> Drop for Typed<N> {
    /// An operation that is under way keeps its datatype.
    fn drop(&mut self) {
        if self.is_derived {
            // SAFETY: the handle is writable.
            unsafe { c::MPII_F_Section_free_type(self.call.pointer(), &mut self.datatype) };
        }
    }
}

/// A buffer that is contiguous, if need be by being a copy.
pub struct Staged {
    call: Name,
    address: *mut c_void,
    /// Null if there is no copy.
    stage: *mut c_void,
}

impl Staged {
    #[inline(never)]
    pub unsafe fn new(
        call: Name,
        descriptor: *mut c_void,
        is_written: bool,
    ) -> Result<Self, c_int> {
        // SAFETY: the program's argument.
        let array = unsafe { Descriptor::new(descriptor) };
        let (mut address, mut stage) = (array.base(), null_mut());
        if let Some(mut shape) = Shape::of(array) {
            // SAFETY: the arrays have `rank` elements, and describe the program's buffer.
            check(unsafe {
                c::MPII_F_Section_stage(
                    call.pointer(),
                    array.base(),
                    shape.element,
                    shape.rank,
                    shape.lens.as_mut_ptr(),
                    shape.strides.as_mut_ptr(),
                    is_written.into(),
                    &mut address,
                    &mut stage,
                )
            })?;
        }
        Ok(Self {
            call,
            address,
            stage,
        })
    }

    pub fn address(&self) -> *mut c_void {
        self.address
    }

    /// Copies back what the call wrote: now, or when the request that it made completes.
    #[inline(never)]
    pub unsafe fn release(self, code: c_int, request: *const c_int) -> Result<(), c_int> {
        if self.stage.is_null() {
            return Ok(());
        }
        // SAFETY: the request is null or the program's, and the stage is released just once.
        unsafe {
            let request = request.as_ref().filter(|_| code == SUCCESS);
            check(c::MPII_F_Section_release(
                self.call.pointer(),
                self.stage,
                *request.unwrap_or(&REQUEST_NULL),
            ))
        }
    }
}

/// The address of memory that the library is to manage, which can have no gaps.
pub unsafe fn memory(
    call: Name,
    argument: Name,
    descriptor: *mut c_void,
) -> Result<*mut c_void, c_int> {
    // SAFETY: the program's argument.
    unsafe {
        let array = Descriptor::new(descriptor);
        if !array.is_contiguous() {
            check(c::MPII_F_Section_refuse(call.pointer(), argument.pointer()))?;
        }
        Ok(array.base())
    }
}
