//! What the interfaces have besides C's calls.

use std::ffi::{c_int, c_void};

use crate::descriptor::Descriptor;
use crate::{Int, SUCCESS, finish};

/// `MPI_F_sync_reg`. The compiler cannot see that it leaves the buffer alone, which is its use.
pub extern "C" fn sync_reg(_buffer: *mut c_void) {}

/// `==` on handles.
pub extern "C" fn equal(a: &c_int, b: &c_int) -> c_int {
    (a == b).into()
}

/// `/=` on handles.
pub extern "C" fn unequal(a: &c_int, b: &c_int) -> c_int {
    (a != b).into()
}

/// `MPI_Sizeof` for gfortran.
pub unsafe extern "C" fn size_of_element(x: *mut c_void, size: Int, ierror: Int) {
    // SAFETY: the program's arguments.
    unsafe {
        *size = Descriptor::new(x).element_and_rank().0 as c_int;
        finish(ierror, SUCCESS);
    }
}

/// `MPI_Sizeof` for the others, whose descriptors agree only up to the size, their second word.
unsafe extern "C" fn size_of_standard_element(x: &[usize; 2], size: Int, ierror: Int) {
    // SAFETY: the program's arguments.
    unsafe {
        *size = x[1] as c_int;
        finish(ierror, SUCCESS);
    }
}
export!(size_of_standard_element: ["MPI_Sizeof_cdesc", "PMPI_Sizeof_cdesc"]);

/// MPICH's `MPI_Sizeof`, which has a procedure for each type.
pub unsafe extern "C" fn size<const BYTES: c_int>(_x: *mut c_void, size: &mut c_int, ierror: Int) {
    *size = BYTES;
    // SAFETY: the program's argument.
    unsafe { finish(ierror, SUCCESS) }
}

/// `MPI_COMM_DUP_FN` and its like, for attributes of the type `T`.
pub unsafe extern "C" fn dup<T: Copy>(
    _: Int,
    _: Int,
    _: *mut T,
    old: *mut T,
    new: *mut T,
    flag: Int,
    ierror: Int,
) {
    // SAFETY: the arguments of a copy procedure.
    unsafe { (*new, *flag, *ierror) = (*old, 1, SUCCESS) }
}

/// `MPI_COMM_NULL_COPY_FN` and its like.
pub extern "C" fn null_copy(
    _: Int,
    _: Int,
    _: Int,
    _: Int,
    _: Int,
    flag: &mut c_int,
    ierror: &mut c_int,
) {
    (*flag, *ierror) = (0, SUCCESS);
}

/// `MPI_COMM_NULL_DELETE_FN` and its like.
pub extern "C" fn null_delete(_: Int, _: Int, _: Int, _: Int, ierror: &mut c_int) {
    *ierror = SUCCESS;
}

/// `MPI_CONVERSION_FN_NULL`, which is only there for its address.
pub extern "C" fn null_conversion() {}

/// What gfortran knows of a derived type at run time.
#[repr(C)]
pub struct TypeTable {
    hash: c_int,
    size: usize,
    parent: usize,
    default: &'static c_int,
    copy: unsafe extern "C" fn(*const c_int, *mut c_int),
    finalizer: usize,
    deallocator: usize,
}

impl TypeTable {
    pub const fn new(
        number: c_int,
        default: &'static [c_int],
        copy: unsafe extern "C" fn(*const c_int, *mut c_int),
    ) -> Self {
        Self {
            // The hashes of the program's own types have eight digits at most.
            hash: 100_000_000 + number,
            size: size_of_val(default),
            parent: 0,
            default: &default[0],
            copy,
            finalizer: 0,
            deallocator: 0,
        }
    }
}
