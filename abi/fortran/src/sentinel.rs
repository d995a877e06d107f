//! The constants that Fortran passes by address, such as `MPI_IN_PLACE`.
//!
//! A program has its own copy of a common block, and the dynamic linker then makes our symbol mean
//! that copy. So this library must never be linked with `-Bsymbolic`. Copies that the dynamic linker
//! leaves apart are found by [`copies`].

use std::ffi::{CStr, c_char, c_int, c_void};
use std::hint::cold_path;
use std::mem::offset_of;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::copies::{self, Block};
use crate::{Constants, Int, Mpich, STATUS_SIZE, loaded, refusal};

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
///
/// They are initialized data, because GNU ld then makes an object's common block a reference to ours,
/// which no version script can hide. It warns unless ours has the same size and as much alignment,
/// which is 64 bytes with AVX-512. Aligning the type would pad it, so the section is aligned.
macro_rules! variables {
    ($($function:ident: $ty:ty = $($name:ident)+;)+) => {
        $($(std::arch::global_asm!(concat!(
            ".pushsection .data.", stringify!($name), ", \"aw\"\n.balign 64\n.popsection"
        ));

        #[unsafe(no_mangle)]
        #[unsafe(link_section = concat!(".data.", stringify!($name)))]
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

/// A constant of `mpif.h` and `use mpi`: its block, and its offset there.
type Member = (Block, usize);

const BOTTOM: Member = (Block::First, offset_of!(First, bottom));
const IN_PLACE: Member = (Block::First, offset_of!(First, in_place));
const STATUS_IGNORE: Member = (Block::First, offset_of!(First, status_ignore));
const STATUSES_IGNORE: Member = (Block::Second, offset_of!(Second, statuses_ignore));
const ERRCODES_IGNORE: Member = (Block::Second, offset_of!(Second, errcodes_ignore));
const ARGVS_NULL: Member = (Block::Characters, offset_of!(Characters, argvs_null));
const ARGV_NULL: Member = (Block::Characters, offset_of!(Characters, argv_null));
// Where they are if the block's integers have 8 bytes, as in MPICH's `mpif.h` with `-fdefault-integer-8`.
const WIDE_IN_PLACE: Member = (Block::First, 2 * IN_PLACE.1);
const WIDE_STATUS_IGNORE: Member = (Block::First, 2 * STATUS_IGNORE.1);
const WIDE_ERRCODES_IGNORE: Member = (Block::Second, 2 * ERRCODES_IGNORE.1);

/// Whether one of this library's symbols for `block` means the address `start`.
#[inline(always)]
pub fn is_own(block: Block, start: usize) -> bool {
    let start = without_provenance_mut::<u8>(start);
    match block {
        Block::First => is_among(start, first()),
        Block::Second => is_among(start, second()),
        Block::Characters => is_among(start, characters()),
        Block::Unweighted => is_among(start, unweighted()),
        Block::WeightsEmpty => is_among(start, weights_empty()),
        Block::Automatic => is_among(start, automatic()),
    }
}

/// Whether `address` is one of these constants, in any copy of its block.
#[inline(always)]
fn is<T, const N: usize>(address: *mut T, members: [Member; N]) -> bool {
    let blocks = members.map(|(block, offset)| (block, address.addr().wrapping_sub(offset)));
    blocks.iter().any(|&(block, start)| is_own(block, start))
        || (blocks.iter()).any(|&(block, start)| copies::is_copy(block, start))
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

/// A filter: it is set for the addresses that share their low bits with a constant for buffers or
/// statuses. One look here spares most calls eight comparisons for each argument.
#[inline(always)]
fn suspicion(address: usize) -> &'static AtomicBool {
    static MARKS: [AtomicBool; 1024] = [const { AtomicBool::new(false) }; 1024];
    &MARKS[address / size_of::<c_int>() % MARKS.len()]
}

/// Marks the constants for buffers and statuses in the `block` at `start`.
pub fn watch_for(block: Block, start: usize) {
    let members = [
        BOTTOM,
        IN_PLACE,
        WIDE_IN_PLACE,
        STATUS_IGNORE,
        WIDE_STATUS_IGNORE,
        STATUSES_IGNORE,
    ];
    for (_, offset) in members.into_iter().filter(|&(it, _)| it == block) {
        suspicion(start + offset).store(true, Relaxed);
    }
}

/// Readies the constants for us and for C. Tools written for MPICH call it by this name.
#[unsafe(no_mangle)]
extern "C" fn mpirinitf_() {
    for (first, second) in first().into_iter().zip(second()) {
        watch_for(Block::First, first.addr());
        watch_for(Block::Second, second.addr());
    }
    let buffers = [f08_in_place(), f08_bottom()].map(|[it]| it.addr());
    let statuses = f08_statuses().map(|it| it.addr());
    for constant in buffers.into_iter().chain(statuses) {
        suspicion(constant).store(true, Relaxed);
    }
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

/// Looks for new copies of `MPI_BOTTOM`, which is of use only with a derived datatype. That keeps the
/// search off the path of most messages.
#[inline(always)]
pub fn expect_bottom(datatype: c_int) {
    const KIND_OF_HANDLE: u32 = 30;
    if datatype as u32 >> KIND_OF_HANDLE != Mpich::INTEGER >> KIND_OF_HANDLE {
        cold_path();
        copies::refresh();
    }
}

/// A buffer as C has it.
#[inline(always)]
pub fn buffer(address: *mut c_void) -> *mut c_void {
    if !suspicion(address.addr()).load(Relaxed) {
        return address;
    }
    cold_path();
    suspected_buffer(address)
}

#[inline(never)]
fn suspected_buffer(address: *mut c_void) -> *mut c_void {
    if is_among(address, f08_in_place()) || is(address, [IN_PLACE, WIDE_IN_PLACE]) {
        without_provenance_mut(Mpich::IN_PLACE as usize)
    } else if is_among(address, f08_bottom()) || is(address, [BOTTOM]) {
        without_provenance_mut(Mpich::BOTTOM as usize)
    } else {
        address
    }
}

/// As [`buffer`], for the argument of `call` that may be `MPI_IN_PLACE`.
#[inline]
pub fn buffer_or_in_place(call: &CStr, address: *mut c_void) -> *mut c_void {
    refusal::screen(call, "MPI_IN_PLACE", IN_PLACE.1, address.cast());
    buffer(address)
}

/// A buffer for buffered sends as C has it.
pub fn attached(address: *mut c_void) -> *mut c_void {
    match is(address, [(Block::Automatic, 0)]) {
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

/// A status as C has it. Programs mix up the two constants, and C's are equal.
///
/// A copy of either constant that has not been found yet has room for one status, so it is safe to
/// skip the search.
#[inline(always)]
pub fn status(address: Int) -> Int {
    const IGNORED: [Member; 3] = [STATUS_IGNORE, STATUSES_IGNORE, WIDE_STATUS_IGNORE];
    let is_ignored = suspicion(address.addr()).load(Relaxed)
        && (is_among(address, f08_statuses()) || is(address, IGNORED));
    match is_ignored {
        true => without_provenance_mut(Mpich::STATUS_IGNORE as usize),
        false => address,
    }
}

/// An array of statuses as C has it.
pub fn statuses(call: &CStr, address: Int) -> Int {
    if status(address) == address {
        copies::refresh();
        refusal::screen(call, "MPI_STATUSES_IGNORE", STATUSES_IGNORE.1, address);
    }
    status(address)
}

/// The weights of a graph as C has them.
pub fn weights(call: &CStr, address: Int) -> Int {
    copies::refresh();
    refusal::screen(call, "MPI_UNWEIGHTED", 0, address);
    // SAFETY: libmpi never changes these.
    let (none, empty) = unsafe { (MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY) };
    match address {
        _ if is(address, [(Block::Unweighted, 0)]) => none,
        _ if is(address, [(Block::WeightsEmpty, 0)]) => empty,
        _ => address,
    }
}

/// The error codes of a spawn as C has them.
pub fn errcodes(call: &CStr, address: Int) -> Int {
    copies::refresh();
    refusal::screen(call, "MPI_ERRCODES_IGNORE", ERRCODES_IGNORE.1, address);
    let is_ignored = is_among(address, f08_errcodes())
        || is(address, [ERRCODES_IGNORE])
        || is(address, [WIDE_ERRCODES_IGNORE]) && !follows_narrow_block(address.addr());
    match is_ignored {
        true => null_mut(),
        false => address,
    }
}

/// Whether the place of a wide `MPI_ERRCODES_IGNORE` is past the end of its block, and so among the
/// program's own variables.
fn follows_narrow_block(address: usize) -> bool {
    let block = address - WIDE_ERRCODES_IGNORE.1;
    loaded::exported_variable(block) == Some(block)
        && loaded::exported_variable(address) != Some(block)
        && !loaded::is_in_this_library(address)
}

/// Whether it is `MPI_ARGV_NULL` or `MPI_ARGVS_NULL`.
pub fn is_no_arguments(address: *mut c_char) -> bool {
    copies::refresh();
    // No argument starts with a null, as the constants do.
    // SAFETY: it is read only if it is in a loaded object.
    let is_unnamed =
        || copies::in_stripped_object(address.addr()).is_some() && unsafe { *address == 0 };
    is_among(address, f08_arguments()) || is(address, [ARGV_NULL, ARGVS_NULL]) || is_unnamed()
}
