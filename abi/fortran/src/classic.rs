//! The calls that `mpif.h` and `use mpi` have in a form of their own.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use crate::procedures::{self, c};
use crate::{Address, Int, SUCCESS, copies, finish, sentinel};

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

// The rest were removed in MPI 3.0. Their addresses are `INTEGER`s.

/// An address loses its high half, which leaves the difference of two intact.
unsafe fn narrowed(result: Int, ierror: Int, call: impl FnOnce(Address) -> c_int) {
    let mut wide = 0;
    let code = call(&mut wide);
    // SAFETY: the program's arguments.
    unsafe {
        if code == SUCCESS {
            *result = wide as c_int;
        }
        finish(ierror, code);
    }
}

unsafe fn widened(values: Int, count: c_int) -> Vec<i64> {
    // SAFETY: the program's array has `count` elements.
    let value = |place| unsafe { *values.add(place) }.into();
    (0..count.max(0) as usize).map(value).collect()
}

pub unsafe extern "C-unwind" fn address(location: *mut c_void, address: Int, ierror: Int) {
    copies::refresh();
    // SAFETY: the program's arguments.
    unsafe {
        narrowed(address, ierror, |wide| {
            c::MPI_Address(sentinel::buffer(location), wide)
        })
    }
}

macro_rules! measures {
    ($($name:ident = $function:ident;)+) => {
        $(pub unsafe extern "C-unwind" fn $name(datatype: Int, measure: Int, ierror: Int) {
            // SAFETY: the program's arguments.
            unsafe { narrowed(measure, ierror, |wide| c::$function(*datatype, wide)) }
        })+
    };
}

measures! {
    type_extent = MPI_Type_extent;
    type_lb = MPI_Type_lb;
    type_ub = MPI_Type_ub;
}

pub unsafe extern "C-unwind" fn type_hvector(
    count: Int,
    block: Int,
    stride: Int,
    old: Int,
    new: Int,
    ierror: Int,
) {
    // SAFETY: the program's arguments.
    unsafe {
        let code = c::MPI_Type_hvector(*count, *block, (*stride).into(), *old, new);
        finish(ierror, code);
    }
}

pub unsafe extern "C-unwind" fn type_hindexed(
    count: Int,
    blocks: Int,
    offsets: Int,
    old: Int,
    new: Int,
    ierror: Int,
) {
    // SAFETY: the program's arguments.
    unsafe {
        let mut offsets = widened(offsets, *count);
        let code = c::MPI_Type_hindexed(*count, blocks, offsets.as_mut_ptr(), *old, new);
        finish(ierror, code);
    }
}

pub unsafe extern "C-unwind" fn type_struct(
    count: Int,
    blocks: Int,
    offsets: Int,
    olds: Int,
    new: Int,
    ierror: Int,
) {
    // SAFETY: the program's arguments.
    unsafe {
        let mut offsets = widened(offsets, *count);
        let code = c::MPI_Type_struct(*count, blocks, offsets.as_mut_ptr(), olds, new);
        finish(ierror, code);
    }
}
