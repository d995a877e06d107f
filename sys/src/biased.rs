//! A mutex biased towards one thread, which takes it with plain loads and stores.
//!
//! The first time that any other thread wants it, the bias ends and it becomes an ordinary mutex.
//! A thread that comes only rarely can put the bias back.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use parking_lot::lock_api::RawMutex as _;

use crate::atomic::{AtomicBool, AtomicUsize, Ordering};
use crate::fence;

const NOBODY: usize = 0;

/// A nonzero number that no other live thread has, read without a call into the dynamic loader.
#[inline(always)]
fn this_thread() -> usize {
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

/// The handshake between the favoured thread and the one that ends its favour.
struct Bias {
    favoured: AtomicUsize,
    inside: AtomicBool,
}

impl Bias {
    #[inline(always)]
    fn try_enter(&self, thread: usize) -> bool {
        if self.favoured.load(Ordering::Relaxed) != thread {
            return false;
        }
        assert!(
            !self.inside.load(Ordering::Relaxed),
            "a thread asked for a lock that it holds, perhaps from a signal handler"
        );
        self.inside.store(true, Ordering::Relaxed);
        fence::light();
        let kept = self.favoured.load(Ordering::Acquire) == thread;
        if !kept {
            self.leave();
        }
        kept
    }

    #[inline(always)]
    fn leave(&self) {
        self.inside.store(false, Ordering::Release);
    }

    /// The caller holds the mutex and has finished with its value.
    #[inline]
    fn restore(&self, thread: usize) {
        self.favoured.store(thread, Ordering::Release);
    }

    fn revoke(&self, mut pause: impl FnMut()) {
        if self.favoured.load(Ordering::Relaxed) != NOBODY {
            self.favoured.store(NOBODY, Ordering::Relaxed);
            // If the kernel refuses, this process has not enrolled and `light` is a full fence.
            let _ = fence::heavy();
            while self.inside.load(Ordering::Acquire) {
                pause();
            }
        }
    }
}

/// The thread that a mutex favoured at some time, if it favoured any.
#[derive(Clone, Copy)]
pub struct Favourite(usize);

/// A mutex that costs its favoured thread no atomic read-modify-write.
pub struct BiasedMutex<T> {
    bias: Bias,
    was_biased: AtomicBool,
    shared: parking_lot::RawMutex,
    value: UnsafeCell<T>,
}

// SAFETY: `lock` lends the value to one thread at a time.
unsafe impl<T: Send> Sync for BiasedMutex<T> {}

/// Holds a [`BiasedMutex`] until it is dropped.
pub struct Guard<'a, T> {
    mutex: &'a BiasedMutex<T>,
    by_favour: bool,
    stays_on_thread: PhantomData<*mut T>,
}

impl<T> BiasedMutex<T> {
    /// A mutex that favours nobody yet.
    #[cfg(not(all(test, loom)))]
    pub const fn new(value: T) -> Self {
        Self {
            bias: Bias {
                favoured: AtomicUsize::new(NOBODY),
                inside: AtomicBool::new(false),
            },
            was_biased: AtomicBool::new(false),
            shared: parking_lot::RawMutex::INIT,
            value: UnsafeCell::new(value),
        }
    }

    /// A mutex that favours the calling thread from the start.
    #[cfg(not(all(test, loom)))]
    #[inline]
    pub fn favouring_this_thread(value: T) -> Self {
        let mutex = Self::new(value);
        mutex.was_biased.store(true, Ordering::Relaxed);
        mutex.bias.restore(this_thread());
        mutex
    }

    /// Favours the calling thread, unless one has been favoured before.
    pub fn favour_this_thread(&self) {
        let _guard = self.lock();
        // An earlier favourite could still be about to write `inside`.
        if !self.was_biased.swap(true, Ordering::Relaxed) {
            self.bias.favoured.store(this_thread(), Ordering::Relaxed);
        }
    }

    /// Whom it favours now.
    pub fn favourite(&self) -> Favourite {
        Favourite(self.bias.favoured.load(Ordering::Relaxed))
    }

    /// Favours a thread again. It must be this mutex's own [`Self::favourite`].
    pub fn favour_again(&self, favourite: Favourite) {
        if favourite.0 != NOBODY && self.favourite().0 == NOBODY {
            let _guard = self.lock();
            self.bias.restore(favourite.0);
        }
    }

    /// Takes the mutex. It is not re-entrant.
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        let by_favour = self.bias.try_enter(this_thread());
        if !by_favour {
            self.lock_shared();
        }
        Guard {
            mutex: self,
            by_favour,
            stays_on_thread: PhantomData,
        }
    }

    #[cold]
    #[inline(never)]
    fn lock_shared(&self) {
        self.shared.lock();
        // The favoured thread gets here if its bias came back while it queued.
        if self.favourite().0 != this_thread() {
            self.bias.revoke(std::thread::yield_now);
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this guard holds the mutex.
        unsafe { &*self.mutex.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the mutex.
        unsafe { &mut *self.mutex.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.by_favour {
            self.mutex.bias.leave();
        } else {
            // SAFETY: `lock_shared` locked it for this guard.
            unsafe { self.mutex.shared.unlock() };
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn no_update_is_lost_when_the_bias_ends() {
        fence::enroll();
        for _ in 0..50 {
            let count = BiasedMutex::new(0_u64);
            count.favour_this_thread();
            let favourite = count.favourite();
            let add = || (0..20_000).for_each(|_| *count.lock() += 1);
            std::thread::scope(|scope| {
                scope.spawn(add);
                scope.spawn(|| {
                    for _ in 0..20 {
                        (0..1000).for_each(|_| *count.lock() += 1);
                        count.favour_again(favourite);
                    }
                });
                add();
            });
            assert_eq!(*count.lock(), 60_000);
        }
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::sync::Arc;

    use super::*;

    #[test]
    fn loom_the_favoured_thread_and_the_revoker_never_overlap() {
        loom::model(|| {
            let bias = Arc::new(Bias {
                favoured: AtomicUsize::new(1),
                inside: AtomicBool::new(false),
            });
            let value = Arc::new(loom::cell::UnsafeCell::new(()));
            let revoker = loom::thread::spawn({
                let (bias, value) = (bias.clone(), value.clone());
                move || {
                    bias.revoke(loom::thread::yield_now);
                    value.with_mut(|_| ());
                    bias.restore(1);
                }
            });
            for _ in 0..2 {
                if bias.try_enter(1) {
                    value.with_mut(|_| ());
                    bias.leave();
                }
            }
            revoker.join().unwrap();
        });
    }
}
