//! An asymmetric memory fence. A [`light`] fence and a [`heavy`] one order memory as two
//! sequentially consistent fences do, between threads or between processes.

use std::sync::atomic::{AtomicBool, Ordering, compiler_fence};

use crate::atomic::fence;

static ENROLLED: AtomicBool = AtomicBool::new(false);

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: membarrier takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Makes this process's light fences free, if the kernel lets it. Returns whether it did.
pub fn enroll() -> bool {
    let enrolled = membarrier(libc::MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED)
        && membarrier(libc::MEMBARRIER_CMD_GLOBAL_EXPEDITED);
    ENROLLED.store(enrolled, Ordering::Relaxed);
    enrolled
}

/// The frequent side. It is a full fence until the process has enrolled.
#[inline(always)]
pub fn light() {
    if cfg!(all(test, loom)) || !ENROLLED.load(Ordering::Relaxed) {
        fence(Ordering::SeqCst);
    }
    compiler_fence(Ordering::SeqCst);
}

/// The rare side: it interrupts every core that runs an enrolled process.
///
/// Returns false if the kernel refused. It is then ordered only against processes that have not
/// enrolled.
#[must_use]
pub fn heavy() -> bool {
    fence(Ordering::SeqCst);
    cfg!(all(test, loom)) || membarrier(libc::MEMBARRIER_CMD_GLOBAL_EXPEDITED)
}
