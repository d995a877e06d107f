//! A mutex that reports a thread which locks it twice, where an ordinary one would hang.
//!
//! That happens when a signal handler calls into the code that it interrupted.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};

use crossbeam_utils::Backoff;
use parking_lot::lock_api::{self, RawMutex as _};

use crate::thread::{NOBODY, this_thread};

/// It is used like `parking_lot`'s.
pub type Mutex<T> = lock_api::Mutex<RawMutex, T>;
/// Holds a [`Mutex`] until it is dropped.
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawMutex, T>;

static ON_REENTRY: OnceLock<fn() -> !> = OnceLock::new();

thread_local! {
    /// Whether this thread is taking or releasing a mutex, whose `holder` may then be out of date.
    static IS_CHANGING: AtomicBool = const { AtomicBool::new(false) };
}

/// Sets the function that is called, instead of a panic, when a thread locks a mutex twice. Only
/// the first call has an effect.
pub fn on_reentry(report: fn() -> !) {
    ON_REENTRY.get_or_init(|| report);
}

#[cold]
pub(crate) fn report_reentry() -> ! {
    match ON_REENTRY.get() {
        Some(report) => report(),
        None => panic!("a thread asked for a lock that it holds, perhaps from a signal handler"),
    }
}

/// The lock of a [`Mutex`].
pub struct RawMutex {
    lock: parking_lot::RawMutex,
    holder: AtomicUsize,
}

impl RawMutex {
    /// Whether this thread holds it, or has been interrupted while it took or released any.
    #[inline]
    pub(crate) fn would_reenter(&self) -> bool {
        IS_CHANGING.with(|it| it.load(Relaxed)) || self.holder.load(Relaxed) == this_thread()
    }

    /// Backs off for some microseconds first. The inner lock yields almost at once, and each of its
    /// tries takes the cache line from the holder.
    #[cold]
    fn lock_contended(&self) {
        const TRIES: usize = 12;
        let backoff = Backoff::new();
        for _ in 0..TRIES {
            backoff.spin();
            if self.lock.try_lock() {
                return;
            }
        }
        self.lock.lock();
    }

    /// Frees it without looking for waiting threads.
    ///
    /// # Safety
    /// The process must have no other thread, and this one must not go on to unlock it.
    #[cfg(not(all(test, loom)))]
    pub(crate) unsafe fn reset(&self) {
        self.holder.store(NOBODY, Relaxed);
        // SAFETY: the inner lock is one atomic byte, which no other thread can be using.
        unsafe {
            (&raw const self.lock)
                .cast_mut()
                .write(lock_api::RawMutex::INIT)
        };
    }
}

#[inline]
fn changing<R>(change: impl FnOnce() -> R) -> R {
    IS_CHANGING.with(|is_changing| {
        is_changing.store(true, Relaxed);
        compiler_fence(SeqCst);
        let result = change();
        compiler_fence(SeqCst);
        is_changing.store(false, Relaxed);
        result
    })
}

// SAFETY: it is held exactly when the inner lock is.
unsafe impl lock_api::RawMutex for RawMutex {
    const INIT: Self = Self {
        lock: parking_lot::RawMutex::INIT,
        holder: AtomicUsize::new(NOBODY),
    };

    type GuardMarker = lock_api::GuardNoSend;

    fn lock(&self) {
        if self.would_reenter() {
            report_reentry();
        }
        changing(|| {
            if !self.lock.try_lock() {
                self.lock_contended();
            }
            self.holder.store(this_thread(), Relaxed);
        });
    }

    fn try_lock(&self) -> bool {
        let take = || {
            let is_taken = self.lock.try_lock();
            if is_taken {
                self.holder.store(this_thread(), Relaxed);
            }
            is_taken
        };
        !self.would_reenter() && changing(take)
    }

    // Not inlined, or its thread-local would also be looked up before a biased mutex's fast path.
    #[inline(never)]
    unsafe fn unlock(&self) {
        changing(|| {
            self.holder.store(NOBODY, Relaxed);
            // SAFETY: the caller holds this mutex, and so the inner lock.
            unsafe { self.lock.unlock() };
        });
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    #[should_panic = "a lock that it holds"]
    fn a_second_lock_by_the_holder_is_reported() {
        let [outer, inner] = [(); 2].map(Mutex::new);
        let _guards = (outer.lock(), inner.lock(), outer.lock());
    }
}
