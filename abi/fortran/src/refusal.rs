//! Ends a job that was linked in such a way that one of MPI's constants looks like ordinary data.
//!
//! An error code would not do: the program may ignore it, and the call's other ranks would wait.

use std::ffi::{CStr, CString, c_int};

use crate::procedures::c;
use crate::{Constants, Mpich, copies, loaded};

/// gfortran aligns a common block to this at least.
const BLOCK_ALIGNMENT: usize = 16;
/// Linkers put common blocks after an object's other variables, and MPI's take no more than this.
const LAST_BYTES: usize = 6 * 64;

#[cold]
fn refuse(call: &CStr, constant: &str, object: &str) {
    let cause = format!(
        "an argument from {object} may be {constant} or data, because that library is stripped \
         and exports none of MPI's common blocks; do not strip it, or have it include mpif.h and \
         list `mpipriv*; mpifcmb*;` among the global symbols of any version script"
    );
    let cause = CString::new(cause).unwrap_or_default();
    let (call, cause) = (call.as_ptr().cast_mut(), cause.as_ptr().cast_mut());
    // SAFETY: both are strings, which are only read.
    unsafe { c::MPII_F_Refuse(call, Mpich::ERRORS_ARE_FATAL as c_int, cause) };
}

/// Refuses an argument that could well be `constant`, in a block that an object has hidden and
/// stripped. The constant is `offset` bytes into its block.
pub fn screen(call: &CStr, constant: &str, offset: usize, argument: *const c_int) {
    let block = argument.addr().wrapping_sub(offset);
    if !block.is_multiple_of(BLOCK_ALIGNMENT) {
        return;
    }
    let Some((object, left)) = copies::in_stripped_object(argument.addr()) else {
        return;
    };
    // Every static array is aligned as a block is, so only one in a likely place is suspect.
    let is_likely = left >= size_of::<c_int>() && (offset > 0 || left <= LAST_BYTES);
    // SAFETY: it is in a loaded object, and aligned as the block is.
    let is_zero = || unsafe { argument.read_volatile() } == 0;
    if is_likely && is_zero() && loaded::exported_variable(argument.addr()).is_none() {
        refuse(call, constant, &object);
    }
}
