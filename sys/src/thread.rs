//! Threads: telling them apart, and keeping signals away from them.

use std::io;
use std::thread::{Builder, JoinHandle};

use nix::sys::signal::{SigSet, SigmaskHow};

/// The stack that Rust gives a thread by default.
const STACK: usize = 2 << 20;

/// What [`this_thread`] never is.
pub(crate) const NOBODY: usize = 0;

/// A nonzero number that no other live thread has, read without a call into the dynamic loader.
#[inline(always)]
pub(crate) fn this_thread() -> usize {
    let pointer: usize;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the ELF TLS ABI keeps the thread pointer itself at offset 0 of the fs segment.
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, nomem, pure, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: user code may always read the thread register.
    unsafe {
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem, pure, preserves_flags));
    }
    pointer
}

/// Starts a thread that blocks every signal, so that the program's handlers never run on it.
pub fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    without_signals(|| Builder::new().name(name.into()).spawn(body))
        .map_err(|cause| crate::limits::explain_thread(cause, STACK))
}

/// Runs `action` with every signal blocked on this thread.
pub fn without_signals<R>(action: impl FnOnce() -> R) -> R {
    let usual = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
    let result = action();
    (usual.and_then(|usual| usual.thread_set_mask()))
        .expect("only an unknown way of masking fails");
    result
}
