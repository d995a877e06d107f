//! An asymmetric memory fence. A [`light`] fence and a [`heavy`] one order memory as two
//! sequentially consistent fences do, between threads or between processes.

use std::sync::atomic::{AtomicBool, Ordering, compiler_fence};
use std::time::Duration;

use crate::atomic::fence;

/// Far longer than a store stays in a core's store buffer. It is also a timer tick at the slowest
/// rate, and an interrupt empties that buffer.
const STORE_BUFFER_DRAIN: Duration = Duration::from_millis(10);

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

pub(crate) fn is_enrolled() -> bool {
    cfg!(all(test, loom)) || ENROLLED.load(Ordering::Relaxed)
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

/// A [`heavy`] fence that cannot fail, but is ordered only against this process's threads.
///
/// The kernel may refuse a process that has enrolled, if it is short of memory or the program has
/// since installed a seccomp filter. This then waits for the other cores' stores to become visible.
pub(crate) fn heavy_within_process() {
    match is_enrolled() {
        true => heavy_without_fail(),
        false => fence(Ordering::SeqCst),
    }
}

/// The same, and ordered against every process. Where the kernel always refuses, it always waits.
pub(crate) fn heavy_without_fail() {
    if !heavy() {
        std::thread::sleep(STORE_BUFFER_DRAIN);
        fence(Ordering::SeqCst);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};

    use super::*;

    /// Has the kernel refuse `membarrier` to this thread alone.
    fn deny_membarrier() {
        let step = |code: u32, k, jf| libc::sock_filter {
            code: code as u16,
            jt: 0,
            jf,
            k,
        };
        let mut steps = [
            step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
            step(BPF_JMP | BPF_JEQ, libc::SYS_membarrier as u32, 1),
            step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
            step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        ];
        let filter = libc::sock_fprog {
            len: steps.len() as u16,
            filter: steps.as_mut_ptr(),
        };
        // SAFETY: the kernel copies the filter, which outlives the call.
        unsafe {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64);
            libc::prctl(
                libc::PR_SET_SECCOMP,
                u64::from(libc::SECCOMP_MODE_FILTER),
                &filter,
            );
        }
    }

    #[test]
    fn a_fence_that_is_refused_after_enrolment_waits_instead() {
        let is_enrolled = enroll();
        let refused = std::thread::spawn(|| {
            deny_membarrier();
            let start = std::time::Instant::now();
            heavy_within_process();
            (start.elapsed(), heavy())
        });
        let (time, is_allowed) = refused.join().unwrap();
        // An emulator may have no seccomp, or no membarrier.
        if is_enrolled && !is_allowed {
            assert!(time >= STORE_BUFFER_DRAIN);
        }
    }
}
