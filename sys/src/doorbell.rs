//! Sleep and wake-up across processes.
//!
//! A sleeper arms the bell, looks for work once more, and then sleeps. A waker publishes its work
//! and then rings. One of the two always sees the other.

use std::time::Duration;

use crate::atomic::{AtomicU32, Ordering};
use crate::fence;

/// The low bit of the word. The other bits count rings, so that a late sleeper sees a change.
const ARMED: u32 = 1;

/// Bounds the sleep of a process that was refused the heavy fence, and so may miss a ring.
const UNFENCED_NAP: Duration = Duration::from_millis(2);

/// A bell that any number of threads sleep on. Zeroed shared memory is a valid one.
#[derive(Default)]
#[repr(transparent)]
pub struct Doorbell(AtomicU32);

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
        let seen = self.0.load(Ordering::Relaxed);
        if seen & ARMED != 0 {
            self.wake(seen);
        }
    }

    #[cold]
    fn wake(&self, seen: u32) {
        let rung = seen.wrapping_add(1);
        // On failure another waker has moved the word on, and it makes the system call.
        if (self.0)
            .compare_exchange(seen, rung, Ordering::Release, Ordering::Relaxed)
            .is_ok()
        {
            self.futex(libc::FUTEX_WAKE, i32::MAX as u32, None);
        }
    }

    /// Announces a sleep. The caller must look for work again before it sleeps.
    pub fn arm(&self) -> Armed<'_> {
        let seen = self.0.fetch_or(ARMED, Ordering::AcqRel) | ARMED;
        Armed {
            bell: self,
            seen,
            fenced: fence::heavy(),
        }
    }

    fn futex(&self, operation: libc::c_int, value: u32, limit: Option<Duration>) {
        let limit = limit.map(nix::sys::time::TimeSpec::from);
        let limit = limit.as_ref().map_or(std::ptr::null(), |limit| {
            std::ptr::from_ref::<libc::timespec>(limit.as_ref())
        });
        // SAFETY: the word and the limit outlive the call. Every failure means "look again".
        unsafe { libc::syscall(libc::SYS_futex, &raw const self.0, operation, value, limit) };
    }
}

impl Armed<'_> {
    /// Whether the bell has rung since it was armed. Until then, this is good for further sleeps.
    pub fn has_rung(self) -> bool {
        self.bell.0.load(Ordering::Relaxed) != self.seen
    }

    /// Sleeps until the bell rings. It may also return early, after a signal for instance.
    pub fn sleep(self) {
        self.sleep_within(None);
    }

    /// Sleeps, but for no longer than `limit`.
    pub fn sleep_within(self, limit: Option<Duration>) {
        let nap = (!self.fenced).then_some(UNFENCED_NAP);
        let limit = limit.into_iter().chain(nap).min();
        self.bell.futex(libc::FUTEX_WAIT, self.seen, limit);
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
            assert!(work == 2 || shared.0.0.load(Ordering::Relaxed) != armed.seen);
        });
    }
}
