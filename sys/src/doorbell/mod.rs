//! Sleep and wake-up across processes.
//!
//! A sleeper arms the bell, looks for work once more, and then sleeps. A waker publishes its work
//! and then rings. One of the two always sees the other.

mod listener;

use std::time::Duration;

use nix::errno::Errno;

use crate::atomic::{AtomicU32, Ordering};
use crate::fence;

pub use listener::Listener;

/// The low bit of the word. The other bits count rings, so that a late sleeper sees a change.
const ARMED: u32 = 1;

/// The longest sleep of a thread that may miss a ring, as when the kernel refuses `membarrier`.
const MISSED_RING_NAP: Duration = Duration::from_millis(2);

/// A bell that any number of threads sleep on. Zeroed shared memory is a valid one.
#[derive(Default)]
#[repr(C)]
pub struct Doorbell {
    /// The futex.
    word: AtomicU32,
    /// The name and state of its [`Listener`].
    listener: AtomicU32,
}

/// The right to sleep until the next ring.
#[derive(Clone, Copy)]
pub struct Armed<'a> {
    bell: &'a Doorbell,
    seen: u32,
    fenced: bool,
}

impl Doorbell {
    /// Wakes every sleeper. With none, it costs one load.
    #[inline(always)]
    pub fn ring(&self) {
        fence::light();
        let seen = self.word.load(Ordering::Relaxed);
        if seen & ARMED != 0 {
            self.wake(seen);
        }
    }

    #[cold]
    fn wake(&self, seen: u32) {
        let rung = seen.wrapping_add(1);
        // On failure another waker has moved the word on, and it makes the system call.
        if (self.word)
            .compare_exchange(seen, rung, Ordering::AcqRel, Ordering::Relaxed)
            .is_ok()
        {
            self.futex(libc::FUTEX_WAKE, i32::MAX as u32, None);
            self.ring_listener();
        }
    }

    /// Announces a sleep. The caller must look for work again before it sleeps.
    pub fn arm(&self) -> Armed<'_> {
        self.arm_with(fence::heavy)
    }

    /// Arms a bell that only [`Self::ring_rare`] rings. Unlike [`Self::arm`], this interrupts no
    /// other core.
    pub fn arm_rare(&self) -> Armed<'_> {
        self.arm_with(|| {
            crate::atomic::fence(Ordering::SeqCst);
            true
        })
    }

    /// Rings with a full fence.
    pub fn ring_rare(&self) {
        crate::atomic::fence(Ordering::SeqCst);
        self.ring();
    }

    fn arm_with(&self, fence: impl FnOnce() -> bool) -> Armed<'_> {
        let seen = self.word.fetch_or(ARMED, Ordering::AcqRel) | ARMED;
        Armed {
            bell: self,
            seen,
            fenced: fence(),
        }
    }

    fn futex(&self, operation: libc::c_int, value: u32, limit: Option<Duration>) {
        let limit = limit.map(nix::sys::time::TimeSpec::from);
        let limit = limit.as_ref().map_or(std::ptr::null(), |limit| {
            std::ptr::from_ref::<libc::timespec>(limit.as_ref())
        });
        // SAFETY: the word and the limit outlive the call. Every failure means "look again".
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                &raw const self.word,
                operation,
                value,
                limit,
            )
        };
    }
}

impl Armed<'_> {
    /// Whether the bell has rung since it was armed. Until it has, this value can be used to sleep
    /// again.
    pub fn has_rung(self) -> bool {
        self.bell.word.load(Ordering::Relaxed) != self.seen
    }

    /// Sleeps until the bell rings. It may also return early, after a signal for instance.
    pub fn sleep(self) {
        self.sleep_within(None);
    }

    /// Sleeps, but for no longer than `limit`.
    pub fn sleep_within(self, limit: Option<Duration>) {
        let nap = (!self.fenced).then_some(MISSED_RING_NAP);
        let limit = limit.into_iter().chain(nap).min();
        self.bell.futex(libc::FUTEX_WAIT, self.seen, limit);
    }

    /// Sleeps until this bell or the `other` rings. Returns false without sleeping if that is not
    /// possible: it needs Linux 5.16.
    pub fn sleep_with(self, other: Armed<'_>) -> bool {
        /// The kernel's `futex_waitv`: the value, the address, the flags, and a word that must be 0.
        #[repr(C)]
        struct Waiter(u64, u64, u32, u32);
        const SHARED_32_BITS: u32 = 2;

        // Valgrind warns of a call that it does not know.
        if !self.fenced || crate::memcheck::is_running() {
            return false;
        }
        let waiters = [self, other].map(|it| {
            let address = std::ptr::from_ref(&it.bell.word).expose_provenance();
            Waiter(it.seen.into(), address as u64, SHARED_32_BITS, 0)
        });
        let no_limit = std::ptr::null::<libc::timespec>();
        // SAFETY: the array and both words outlive the call.
        let woken = unsafe { libc::syscall(libc::SYS_futex_waitv, &waiters, 2, 0, no_limit, 0) };
        woken >= 0 || matches!(Errno::last(), Errno::EAGAIN | Errno::EINTR)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn two_threads_take_turns_without_losing_a_ring() {
        fence::enroll();
        let (bell, turn) = (Doorbell::default(), AtomicU32::new(0));
        let play = |parity: u32| {
            for mine in (parity..2000).step_by(2) {
                loop {
                    let armed = bell.arm();
                    if turn.load(Ordering::Acquire) == mine {
                        break;
                    }
                    armed.sleep();
                }
                turn.store(mine + 1, Ordering::Release);
                bell.ring();
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(|| play(0));
            play(1);
        });
        assert_eq!(turn.into_inner(), 2000);
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::sync::Arc;

    use super::*;

    #[test]
    fn loom_a_sleeper_sees_the_work_or_its_word_has_changed() {
        loom::model(|| {
            let shared = Arc::new((Doorbell::default(), AtomicU32::new(0)));
            let wakers = [(); 2].map(|()| {
                let shared = shared.clone();
                loom::thread::spawn(move || {
                    shared.1.fetch_add(1, Ordering::Release);
                    shared.0.ring();
                })
            });
            let armed = shared.0.arm();
            let work = shared.1.load(Ordering::Acquire);
            for waker in wakers {
                waker.join().unwrap();
            }
            assert!(work == 2 || shared.0.word.load(Ordering::Relaxed) != armed.seen);
        });
    }

    #[test]
    fn loom_a_listener_sees_the_work_or_is_sent_the_ring() {
        loom::model(|| {
            let shared = Arc::new((Doorbell::default(), AtomicU32::new(0)));
            // Another sleeper has armed the bell, so the waker need not see the listener's arming.
            shared.0.arm();
            let own = shared.clone();
            let waker = loom::thread::spawn(move || {
                own.1.store(1, Ordering::Release);
                own.0.ring();
            });
            (shared.0.listener).fetch_or(listener::WANTS_RINGS, Ordering::Relaxed);
            shared.0.arm();
            let work = shared.1.load(Ordering::Acquire);
            waker.join().unwrap();
            // This listener has no socket, so a ring that is sent to it leaves a mark.
            let marks = shared.0.listener.load(Ordering::Relaxed);
            assert!(work == 1 || marks & listener::HAS_MISSED_RING != 0);
        });
    }
}
