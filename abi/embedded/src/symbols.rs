//! What `mpi.h` declares besides the functions of the API.

use std::ffi::{c_int, c_void};

use oxmpi_abi::{Abi, Mpich, Sentinel, dup_fn};

/// They are writable, as libmpifort points those for Fortran at its own constants.
macro_rules! pointers {
    ($($name:ident = $sentinel:ident,)+) => {
        $(#[unsafe(no_mangle)]
        static mut $name: &Sentinel = &oxmpi_abi::sentinel::$sentinel;)+
    };
}

pointers! {
    MPI_UNWEIGHTED = UNWEIGHTED,
    MPI_WEIGHTS_EMPTY = WEIGHTS_EMPTY,
    MPI_F_STATUS_IGNORE = F_STATUS_IGNORE,
    MPI_F_STATUSES_IGNORE = F_STATUSES_IGNORE,
    MPI_F08_STATUS_IGNORE = F08_STATUS_IGNORE,
    MPI_F08_STATUSES_IGNORE = F08_STATUSES_IGNORE,
    MPI_T_PVAR_ALL_HANDLES = ALL_VARIABLES,
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn MPIR_Dup_fn(
    object: <Mpich as Abi>::Word,
    keyval: c_int,
    extra_state: *mut c_void,
    value_in: *mut c_void,
    value_out: *mut *mut c_void,
    flag: *mut c_int,
) -> c_int {
    // SAFETY: the caller of a copy function gives it two places to write.
    unsafe { dup_fn(object, keyval, extra_state, value_in, value_out, flag) }
}
