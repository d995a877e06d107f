//! Threads: telling them apart, scheduling them, and keeping signals away from them.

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

/// Asks for the shortest time slice. Since Linux 6.12, the thread then preempts a computing one as soon
/// as it wakes. Its share of the processor stays the same.
pub(crate) fn prefer_short_slices() {
    const SHORTEST_SLICE_NS: u64 = 100_000;
    let size = size_of::<libc::sched_attr>();
    // SAFETY: zeros are valid attributes, and the kernel uses only `size` bytes of them. A kernel or a
    // sandbox that refuses leaves the thread as it was.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
        {
            attributes.sched_runtime = SHORTEST_SLICE_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// Runs `action` with every signal blocked on this thread.
pub fn without_signals<R>(action: impl FnOnce() -> R) -> R {
    let usual = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
    let result = action();
    (usual.and_then(|usual| usual.thread_set_mask()))
        .expect("only an unknown way of masking fails");
    result
}
