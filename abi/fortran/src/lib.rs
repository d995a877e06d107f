#![doc = include_str!("../README.md")]
// Each function has the arguments of its Fortran procedure, however many those are.
#![allow(clippy::too_many_arguments)]

#[macro_use]
mod export;

mod attribute;
mod callback;
mod classic;
mod copies;
mod descriptor;
mod loaded;
mod query;
mod refusal;
mod section;
mod sentinel;
mod spawn;
mod support;
mod text;

use std::ffi::c_int;

use constants::{Constants, Mpich};

#[allow(dead_code)]
mod constants {
    pub enum Mpich {}
    pub enum Standard {}
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

#[allow(non_snake_case, dead_code, unsafe_op_in_unsafe_fn)]
#[allow(clippy::all, clippy::restriction)]
mod procedures {
    use std::ffi::*;
    use std::mem::MaybeUninit;

    use crate::descriptor::Descriptor;
    use crate::section::{Name, Staged, Typed};
    use crate::text::{Input, Length, Output};
    use crate::*;

    include!(concat!(env!("OUT_DIR"), "/procedures.rs"));
}

// Fortran's default integers are read from the first halves of wider ones: a string's length, a
// file in an error handler, and an attribute of MPI-1.
const _: () = assert!(cfg!(target_endian = "little"));

const SUCCESS: c_int = Mpich::SUCCESS;
const UNDEFINED: c_int = Mpich::UNDEFINED;
const FILE_NULL: c_int = Mpich::FILE_NULL as c_int;
const STATUS_SIZE: usize = Mpich::F_STATUS_SIZE as usize;

/// An `INTEGER`, a `LOGICAL` or a handle.
type Int = *mut c_int;
/// An `INTEGER(KIND=MPI_ADDRESS_KIND)`.
type Address = *mut i64;

/// Gives the caller its error code, if it asked for one.
#[inline(always)]
unsafe fn finish(ierror: Int, code: c_int) {
    // SAFETY: it is null or the caller's variable.
    if let Some(ierror) = unsafe { ierror.as_mut() } {
        *ierror = code;
    }
}

fn check(code: c_int) -> Result<(), c_int> {
    if code == SUCCESS { Ok(()) } else { Err(code) }
}

/// The addresses of a call that MPI 3.0 removed, which are `INTEGER`s, as C takes them.
unsafe fn widened(values: Int, count: c_int) -> Vec<i64> {
    // SAFETY: the program's array has `count` elements.
    let value = |place| unsafe { *values.add(place) }.into();
    (0..count.max(0) as usize).map(value).collect()
}

/// Turns C's positions in an array of requests into Fortran's. `len` may be `MPI_UNDEFINED`.
unsafe fn count_from_one(indices: Int, len: c_int) {
    for place in 0..len.max(0) as usize {
        // SAFETY: C has just written this many.
        let index = unsafe { &mut *indices.add(place) };
        *index += c_int::from(*index != UNDEFINED);
    }
}
