//! The constants that Fortran passes by address, such as `MPI_IN_PLACE`.
//!
//! A program has its own copy of a common block, and the dynamic linker then makes our symbol mean
//! that copy. So this library must never be linked with `-Bsymbolic`.

use std::ffi::{c_char, c_int, c_void};
use std::hint::cold_path;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Constants, Int, Mpich, STATUS_SIZE};

type Status = [c_int; STATUS_SIZE];

/// `/MPIPRIV1/`.
#[repr(C)]
struct First {
    bottom: c_int,
    in_place: c_int,
    status_ignore: Status,
}

/// `/MPIPRIV2/`.
#[repr(C)]
struct Second {
    statuses_ignore: Status,
    errcodes_ignore: c_int,
}

/// `/MPIPRIVC/`.
#[repr(C)]
struct Characters {
    argvs_null: c_char,
    argv_null: c_char,
}

/// Exports a variable under each of the names, and defines a function that gives their addresses.
macro_rules! variables {
    ($($function:ident: $ty:ty = $($name:ident)+;)+) => {
        $($(#[unsafe(no_mangle)]
        // SAFETY: all of it is integers.
        static mut $name: $ty = unsafe { std::mem::zeroed() };)+

        #[inline(always)]
        fn $function() -> [*mut $ty; [$(stringify!($name)),+].len()] {
            [$(&raw mut $name),+]
        })+
    };
}

// The common blocks, as each compiler names them, and the variables of `mpi_f08`.
variables! {
    first: First = mpipriv1_ mpipriv1 MPIPRIV1;
    second: Second = mpipriv2_ mpipriv2 MPIPRIV2;
    characters: Characters = mpiprivc_ mpiprivc MPIPRIVC;
    unweighted: c_int = mpifcmb5_ mpifcmb5 MPIFCMB5 __mpi_f08_link_constants_MOD_mpi_unweighted;
    weights_empty: c_int = mpifcmb9_ mpifcmb9 MPIFCMB9 __mpi_f08_link_constants_MOD_mpi_weights_empty;
    automatic: c_int = __mpi_f08_link_constants_MOD_mpi_buffer_automatic mpifcmba_ mpifcmba MPIFCMBA;
    f08_bottom: c_int = MPIR_F08_MPI_BOTTOM;
    f08_in_place: c_int = MPIR_F08_MPI_IN_PLACE;
    f08_statuses: Status = MPIR_F08_MPI_STATUS_IGNORE_OBJ MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
    f08_errcodes: c_int = __mpi_f08_link_constants_MOD_mpi_errcodes_ignore;
    f08_arguments: c_char = __mpi_f08_link_constants_MOD_mpi_argv_null __mpi_f08_link_constants_MOD_mpi_argvs_null;
}

/// The addresses of one member in each copy of a block.
macro_rules! member {
    ($blocks:ident.$member:ident) => {
        // SAFETY: each is the address of a whole block.
        $blocks().map(|block| unsafe { &raw mut (*block).$member })
    };
}

// libmpi's, which `mpi.h` declares.
unsafe extern "C" {
    static MPI_UNWEIGHTED: Int;
    static MPI_WEIGHTS_EMPTY: Int;
    static mut MPI_F_STATUS_IGNORE: *mut Status;
    static mut MPI_F_STATUSES_IGNORE: *mut Status;
    static mut MPI_F08_STATUS_IGNORE: *mut Status;
    static mut MPI_F08_STATUSES_IGNORE: *mut Status;
}

/// Set for the addresses that share their low bits with a constant for buffers or statuses. One
/// look here spares most calls eight comparisons for each argument.
#[inline(always)]
fn suspicion<T>(address: *mut T) -> &'static AtomicBool {
    static MARKS: [AtomicBool; 1024] = [const { AtomicBool::new(false) }; 1024];
    &MARKS[address.addr() / size_of::<c_int>() % MARKS.len()]
}

fn suspect<T, const N: usize>(constants: [*mut T; N]) {
    for constant in constants {
        suspicion(constant).store(true, Relaxed);
    }
}

/// Readies the constants for us and for C. Tools written for MPICH call it by this name.
#[unsafe(no_mangle)]
extern "C" fn mpirinitf_() {
    suspect(member!(first.in_place));
    suspect(member!(first.bottom));
    suspect(member!(first.status_ignore));
    suspect(member!(second.statuses_ignore));
    suspect(f08_in_place());
    suspect(f08_bottom());
    suspect(f08_statuses());
    // SAFETY: the loader runs this before any code that could read them.
    unsafe {
        MPI_F_STATUS_IGNORE = &raw mut mpipriv1_.status_ignore;
        MPI_F_STATUSES_IGNORE = &raw mut mpipriv2_.statuses_ignore;
        [MPI_F08_STATUS_IGNORE, MPI_F08_STATUSES_IGNORE] = f08_statuses();
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = mpirinitf_;

/// Exports MPICH's pointers to the constants, which profiling tools read.
macro_rules! pointers {
    ($($name:ident = $target:expr;)+) => {
        $(#[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        // SAFETY: only the address is taken.
        static mut $name: *mut c_void = unsafe { &raw mut $target }.cast();)+
    };
}

pointers! {
    MPIR_F_MPI_BOTTOM = mpipriv1_.bottom;
    MPIR_F_MPI_IN_PLACE = mpipriv1_.in_place;
    MPIR_F_MPI_BUFFER_AUTOMATIC = mpifcmba_;
    MPIR_F_MPI_UNWEIGHTED = mpifcmb5_;
    MPIR_F_MPI_WEIGHTS_EMPTY = mpifcmb9_;
    MPI_F_ERRCODES_IGNORE = mpipriv2_.errcodes_ignore;
    MPI_F_ARGV_NULL = mpiprivc_.argv_null;
    MPI_F_ARGVS_NULL = mpiprivc_.argvs_null;
}

/// Tells those tools that the pointers are ready.
#[unsafe(no_mangle)]
static mut MPIR_F_NeedInit: c_int = 0;

#[inline(always)]
fn is_among<T, U, const N: usize>(address: *mut T, constants: [*mut U; N]) -> bool {
    constants.contains(&address.cast())
}

/// A buffer as C has it.
#[inline(always)]
pub fn buffer(address: *mut c_void) -> *mut c_void {
    if !suspicion(address).load(Relaxed) {
        return address;
    }
    cold_path();
    if is_among(address, member!(first.in_place)) || is_among(address, f08_in_place()) {
        without_provenance_mut(Mpich::IN_PLACE as usize)
    } else if is_among(address, member!(first.bottom)) || is_among(address, f08_bottom()) {
        without_provenance_mut(Mpich::BOTTOM as usize)
    } else {
        address
    }
}

/// A buffer for buffered sends as C has it.
pub fn attached(address: *mut c_void) -> *mut c_void {
    match is_among(address, automatic()) {
        true => without_provenance_mut(Mpich::BUFFER_AUTOMATIC as usize),
        false => address,
    }
}

/// The reverse of [`attached`], for `mpi_f08`.
pub fn detached(address: *mut c_void) -> *mut c_void {
    match address as isize == Mpich::BUFFER_AUTOMATIC {
        true => automatic()[0].cast(),
        false => address,
    }
}

/// A status or an array of them as C has it. Programs mix up the two constants, and C's are equal.
#[inline(always)]
pub fn status(address: Int) -> Int {
    if !suspicion(address).load(Relaxed) {
        return address;
    }
    let is_ignored = is_among(address, member!(first.status_ignore))
        || is_among(address, member!(second.statuses_ignore))
        || is_among(address, f08_statuses());
    match is_ignored {
        true => without_provenance_mut(Mpich::STATUS_IGNORE as usize),
        false => address,
    }
}

/// The weights of a graph as C has them.
pub fn weights(address: Int) -> Int {
    // SAFETY: libmpi never changes these.
    let (none, empty) = unsafe { (MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY) };
    match address {
        _ if is_among(address, unweighted()) => none,
        _ if is_among(address, weights_empty()) => empty,
        _ => address,
    }
}

/// The error codes of a spawn as C has them.
pub fn errcodes(address: Int) -> Int {
    match is_among(address, member!(second.errcodes_ignore)) || is_among(address, f08_errcodes()) {
        true => null_mut(),
        false => address,
    }
}

/// Whether it is `MPI_ARGV_NULL` or `MPI_ARGVS_NULL`.
pub fn is_no_arguments(address: *mut c_char) -> bool {
    is_among(address, member!(characters.argv_null))
        || is_among(address, member!(characters.argvs_null))
        || is_among(address, f08_arguments())
}
