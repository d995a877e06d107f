//! The types of users' functions.

use std::ffi::{c_int, c_void};

use crate::{Abi, CComm, CDatatype, CFile, CSession, CStatus, CWin};

include!(concat!(env!("OUT_DIR"), "/callbacks.rs"));

/// The function that copies an attribute of an object with handles of type `H`.
pub type CopyAttr<H> = unsafe extern "C-unwind" fn(
    H,
    c_int,
    *mut c_void,
    *mut c_void,
    *mut *mut c_void,
    *mut c_int,
) -> c_int;

/// What `MPI_COMM_DUP_FN` and its like do.
///
/// # Safety
/// `value_out` and `flag` must be writable.
pub unsafe extern "C-unwind" fn dup_fn<H>(
    _object: H,
    _keyval: c_int,
    _extra_state: *mut c_void,
    value_in: *mut c_void,
    value_out: *mut *mut c_void,
    flag: *mut c_int,
) -> c_int {
    // SAFETY: the caller guarantees both.
    unsafe {
        value_out.write(value_in);
        flag.write(1);
    }
    0
}

/// A copy function that can be called: in the standard ABI, `MPI_COMM_DUP_FN` is only a number.
pub fn callable_copy<A: Abi, H>(function: CopyAttr<H>) -> CopyAttr<H> {
    if A::DUP_FN == Some(function as usize as isize) {
        dup_fn
    } else {
        function
    }
}
