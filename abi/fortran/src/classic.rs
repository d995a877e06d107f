//! The calls that `mpif.h` and `use mpi` have in a form of their own.

use std::ffi::c_void;
use std::ptr::null_mut;

use crate::{Int, procedures};

/// It has no `ierror`.
pub unsafe extern "C-unwind" fn pcontrol(level: Int) {
    // SAFETY: the program's argument.
    unsafe { procedures::pcontrol(level, null_mut()) }
}

/// The variable for the buffer's address may be of any size, so it is left alone.
macro_rules! detachments {
    ($($name:ident($($owner:ident)?);)+) => {
        $(pub unsafe extern "C-unwind" fn $name($($owner: Int,)? _: *mut c_void, size: Int, ierror: Int) {
            // SAFETY: the program's arguments, and a variable for the address.
            unsafe { procedures::$name($($owner,)? &mut null_mut(), size, ierror) }
        })+
    };
}

detachments! {
    buffer_detach();
    comm_detach_buffer(comm);
    session_detach_buffer(session);
}
