//! Gives the ranks the hash keys of the first process, so that a `HashMap` or a `HashSet` has the
//! same order when they run the program again.
//!
//! The standard library asks once a thread for those keys, through a weak reference to `getrandom`
//! that is there to be interposed. This file defines that symbol, weak and hidden: a definition of the
//! program's own wins, and shared libraries keep the C library's. Every other request goes to the
//! kernel unchanged.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_uint, c_void};
use std::sync::OnceLock;

thread_local! {
    static OWN: Cell<Option<u128>> = const { Cell::new(None) };
}

/// In a rank, the name of the thread that launches, and its keys.
static ADOPTED: OnceLock<(String, u128)> = OnceLock::new();

/// This thread's keys, if it has made a map.
pub fn of_this_thread() -> Option<u128> {
    OWN.get()
}

/// Has the thread with this name use `keys`.
pub fn adopt(thread: String, keys: u128) {
    ADOPTED.get_or_init(|| (thread, keys));
}

/// A weak reference alone would not bring this file's code into the program.
#[used]
static LINKED: unsafe extern "C" fn(*mut c_void, usize, c_uint) -> isize = getrandom;

std::arch::global_asm!(
    ".pushsection .text.oxmpi_getrandom, \"ax\", %progbits",
    ".weak getrandom",
    ".hidden getrandom",
    ".type getrandom, %function",
    ".balign 4",
    "getrandom:",
    #[cfg(target_arch = "x86_64")]
    "jmp {}",
    #[cfg(target_arch = "aarch64")]
    "b {}",
    ".popsection",
    sym getrandom,
);

/// # Safety
/// `into` must be valid for writing `len` bytes.
unsafe extern "C" fn getrandom(into: *mut c_void, len: usize, flags: c_uint) -> isize {
    // SAFETY: the caller vouches for the buffer.
    let ask =
        |flags: c_uint| unsafe { libc::syscall(libc::SYS_getrandom, into, len, flags) } as isize;
    // Nothing that needs a secret passes this flag.
    if flags != libc::GRND_INSECURE || len != size_of::<u128>() || OWN.get().is_some() {
        return ask(flags);
    }
    let (keys, len) = (into.cast::<u128>(), len as isize);
    let is_named = |name| std::thread::current().name() == Some(name);
    if let Some((_, adopted)) = ADOPTED.get().filter(|(name, _)| is_named(name)) {
        // SAFETY: the buffer is as long as the keys.
        unsafe { keys.write_unaligned(*adopted) };
    // Kernels before 5.6 lack the flag that was asked for, but have this one.
    } else if ask(libc::GRND_NONBLOCK) != len {
        return ask(flags);
    }
    // SAFETY: the buffer has just been filled.
    OWN.set(Some(unsafe { keys.read_unaligned() }));
    len
}
