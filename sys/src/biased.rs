//! A mutex biased towards one thread, which takes it with plain loads and stores.
//!
//! The first time that any other thread wants it, the bias is revoked and it becomes an ordinary
//! mutex. A thread that takes it only rarely can restore the bias.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
#[cfg(not(all(test, loom)))]
use std::thread::yield_now;

#[cfg(all(test, loom))]
use models::{RawMutex, this_thread, yield_now};
#[cfg(not(all(test, loom)))]
use parking_lot::lock_api::RawMutex as _;

use crate::atomic::{AtomicBool, AtomicUsize, Ordering};
use crate::fence;
use crate::mutex::report_reentry;
use crate::thread::NOBODY;
#[cfg(not(all(test, loom)))]
use crate::{mutex::RawMutex, thread::this_thread};

/// The handshake between the favoured thread and a thread that revokes the bias.
struct Bias {
    favoured: AtomicUsize,
    inside: AtomicBool,
}

impl Bias {
    #[inline(always)]
    fn try_enter(&self, thread: usize) -> bool {
        if self.favoured.load(Ordering::Relaxed) != thread || self.inside.load(Ordering::Relaxed) {
            return false;
        }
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

    /// The caller holds the shared mutex and has finished with the value.
    #[inline]
    fn restore(&self, thread: usize) {
        self.favoured.store(thread, Ordering::Release);
    }

    fn revoke(&self) {
        if self.favoured.load(Ordering::Relaxed) != NOBODY {
            self.favoured.store(NOBODY, Ordering::Relaxed);
            fence::heavy_within_process();
            while self.inside.load(Ordering::Acquire) {
                yield_now();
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
    /// The only thread that is ever favoured. A second could race with the first to write `inside`.
    owner: AtomicUsize,
    shared: RawMutex,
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
            owner: AtomicUsize::new(NOBODY),
            shared: RawMutex::INIT,
            value: UnsafeCell::new(value),
        }
    }

    /// A mutex that favours the calling thread from the start.
    #[cfg(not(all(test, loom)))]
    #[inline]
    pub fn favouring_this_thread(value: T) -> Self {
        let mutex = Self::new(value);
        mutex.owner.store(this_thread(), Ordering::Relaxed);
        mutex.bias.restore(this_thread());
        mutex
    }

    /// Favours the calling thread, unless one has been favoured before.
    pub fn favour_this_thread(&self) {
        let _guard = self.lock();
        if self.owner.load(Ordering::Relaxed) == NOBODY {
            self.owner.store(this_thread(), Ordering::Relaxed);
            self.bias.restore(this_thread());
        }
    }

    /// Whom it favours now.
    pub fn favourite(&self) -> Favourite {
        Favourite(self.bias.favoured.load(Ordering::Relaxed))
    }

    /// Favours a thread again. It does nothing if this mutex has never favoured that thread.
    pub fn favour_again(&self, favourite: Favourite) {
        let is_owner = favourite.0 != NOBODY && favourite.0 == self.owner.load(Ordering::Relaxed);
        if is_owner && self.favourite().0 == NOBODY {
            // Only a holder of `shared` may restore the bias, or it could undo the work of a thread
            // that is revoking it. If the owner got the mutex through the bias, another thread has
            // restored it already.
            let guard = self.lock();
            if !guard.by_favour {
                self.bias.restore(favourite.0);
            }
        }
    }

    fn is_held_by_favour(&self) -> bool {
        self.owner.load(Ordering::Relaxed) == this_thread()
            && self.bias.inside.load(Ordering::Relaxed)
    }

    /// Whether [`Self::lock`] would be a re-entry by this thread, and be reported as one.
    #[cfg(not(all(test, loom)))]
    pub fn would_reenter(&self) -> bool {
        self.is_held_by_favour() || self.shared.would_reenter()
    }

    /// Takes the mutex. A thread that holds it already is [reported](crate::mutex::on_reentry).
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        let by_favour = self.bias.try_enter(this_thread()) || self.lock_slowly();
        Guard {
            mutex: self,
            by_favour,
            stays_on_thread: PhantomData,
        }
    }

    /// Returns true if the mutex was taken through the bias, and false if through `shared`.
    #[cold]
    #[inline(never)]
    fn lock_slowly(&self) -> bool {
        if self.is_held_by_favour() {
            report_reentry();
        }
        self.shared.lock();
        // The bias may have been restored while this thread waited. It must then hold the mutex
        // through the bias, or a nested `lock` on this thread would succeed on the fast path.
        let by_favour = self.bias.try_enter(this_thread());
        if by_favour {
            // SAFETY: it was locked above.
            unsafe { self.shared.unlock() };
        } else {
            self.bias.revoke();
        }
        by_favour
    }
}

#[cfg(not(all(test, loom)))]
impl<T> Guard<'_, T> {
    /// Releases a mutex that was held across a `fork`, in the child. Dropping the guard could hand
    /// the mutex to a waiting thread, which the child does not have.
    ///
    /// # Safety
    /// The process must have no other thread.
    pub unsafe fn release_in_child(self) {
        let mutex = std::mem::ManuallyDrop::new(self).mutex;
        mutex.bias.leave();
        // SAFETY: the caller's promise, and this guard is not dropped.
        unsafe { mutex.shared.reset() };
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
            // SAFETY: `lock_slowly` locked it for this guard.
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

    #[test]
    #[should_panic = "a lock that it holds"]
    fn a_second_lock_is_reported_while_another_thread_ends_the_bias() {
        let mutex = BiasedMutex::favouring_this_thread(());
        std::thread::scope(|scope| {
            let _guard = mutex.lock();
            scope.spawn(|| drop(mutex.lock()));
            while mutex.favourite().0 != NOBODY {
                yield_now();
            }
            mutex.lock();
        });
    }

    #[test]
    fn the_favourite_of_another_mutex_is_ignored() {
        let other = || BiasedMutex::favouring_this_thread(()).favourite();
        let mutex = BiasedMutex::favouring_this_thread(());
        let own = mutex.favourite();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                drop(mutex.lock());
                mutex.favour_again(other());
                assert_eq!(mutex.favourite().0, NOBODY);
                mutex.favour_again(own);
                assert_eq!(mutex.favourite().0, own.0);
            });
        });
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::sync::{Arc, Condvar, Mutex};
    pub use loom::thread::yield_now;

    use super::*;

    pub fn this_thread() -> usize {
        loom::thread_local!(static PLACE: Box<u8> = Box::new(0));
        PLACE.with(|place| (&raw const **place).addr())
    }

    #[derive(Default)]
    pub struct RawMutex(Mutex<bool>, Condvar);

    impl RawMutex {
        pub fn lock(&self) {
            let mut is_held = self.0.lock().unwrap();
            while *is_held {
                is_held = self.1.wait(is_held).unwrap();
            }
            *is_held = true;
        }

        pub unsafe fn unlock(&self) {
            *self.0.lock().unwrap() = false;
            self.1.notify_one();
        }
    }

    type Model = BiasedMutex<loom::cell::UnsafeCell<()>>;

    fn use_value(mutex: &Model) {
        let guard = mutex.lock();
        guard.with_mut(|_| ());
        let could_lock_again = !guard.by_favour && mutex.favourite().0 == this_thread();
        assert!(!could_lock_again);
    }

    /// A mutex that this thread owns, and that favours `favoured` now.
    fn model(favoured: usize) -> Arc<Model> {
        Arc::new(BiasedMutex {
            bias: Bias {
                favoured: AtomicUsize::new(favoured),
                inside: AtomicBool::new(false),
            },
            owner: AtomicUsize::new(this_thread()),
            shared: RawMutex::default(),
            value: UnsafeCell::default(),
        })
    }

    #[test]
    fn loom_there_is_one_guard_while_the_bias_ends_and_comes_back() {
        loom::model(|| {
            let mutex = model(this_thread());
            let visitor = loom::thread::spawn({
                let (mutex, favourite) = (mutex.clone(), mutex.favourite());
                move || {
                    use_value(&mutex);
                    mutex.favour_again(favourite);
                }
            });
            use_value(&mutex);
            use_value(&mutex);
            visitor.join().unwrap();
        });
    }

    #[test]
    fn loom_there_is_one_guard_when_two_threads_bring_the_bias_back() {
        // With no bound this takes minutes.
        let mut explorer = loom::model::Builder::new();
        explorer.preemption_bound = Some(4);
        explorer.check(|| {
            let (mutex, favourite) = (model(NOBODY), Favourite(this_thread()));
            let visitor = loom::thread::spawn({
                let mutex = mutex.clone();
                move || {
                    mutex.favour_again(favourite);
                    use_value(&mutex);
                }
            });
            mutex.favour_again(favourite);
            use_value(&mutex);
            visitor.join().unwrap();
        });
    }
}
