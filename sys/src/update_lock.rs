//! Keeps two kinds of update to shared memory apart: any number by the processor's atomic instructions, or
//! one by plain loads and stores. Zeroed memory is a valid state of both types.
//!
//! An atomic update writes only its process's own [`Presence`], so it shares no written cache line with
//! updates of other data. A plain one takes the lock, and reads every presence if there have been atomic
//! updates since the last time.

use crate::atomic::{AtomicBool, AtomicU32, Ordering};
use crate::shared_lock::order_for_loom;

/// The lock of one piece of memory. Its holders never wait.
#[derive(Default)]
pub struct UpdateLock {
    is_held: AtomicBool,
    /// Whether atomic updates may go without the lock. It changes only under the lock.
    is_open: AtomicBool,
}

/// One more than the number of the lock under which a process is making an atomic update, or zero.
#[derive(Default)]
#[repr(align(128))]
pub struct Presence(AtomicU32);

/// Holds an [`UpdateLock`] until it is dropped.
pub struct Held<'a>(&'a UpdateLock);

/// Spins briefly and then yields, since the other process has probably been descheduled by then.
#[cold]
fn wait_while(is_busy: impl Fn() -> bool) {
    #[cfg(not(all(test, loom)))]
    let backoff = crossbeam_utils::Backoff::new();
    while is_busy() {
        #[cfg(not(all(test, loom)))]
        backoff.snooze();
        #[cfg(all(test, loom))]
        loom::thread::yield_now();
    }
}

impl UpdateLock {
    #[inline(always)]
    fn take(&self) -> Held<'_> {
        while self.is_held.swap(true, Ordering::Acquire) {
            wait_while(|| self.is_held.load(Ordering::Relaxed));
        }
        Held(self)
    }

    /// Keeps out all other updates. `number` is this lock's, among those that the processes of
    /// `everyone` use. It is not re-entrant.
    #[inline(always)]
    pub fn exclude<'a>(
        &self,
        number: u32,
        everyone: impl Iterator<Item = &'a Presence>,
    ) -> Held<'_> {
        let held = self.take();
        if self.is_open.load(Ordering::Relaxed) {
            self.is_open.store(false, Ordering::SeqCst);
            order_for_loom();
            everyone.for_each(|it| wait_while(|| it.0.load(Ordering::SeqCst) == number + 1));
        }
        held
    }

    /// Runs an update by atomic instructions, while no holder of [`Self::exclude`] runs.
    #[inline(always)]
    pub fn share<R>(&self, number: u32, own: &Presence, update: impl FnOnce() -> R) -> R {
        // Another thread of this process may be using the presence.
        let mut is_present =
            (own.0
                .compare_exchange(0, number + 1, Ordering::SeqCst, Ordering::Relaxed))
            .is_ok();
        order_for_loom();
        if is_present && !self.is_open.load(Ordering::SeqCst) {
            own.0.store(0, Ordering::Release);
            is_present = false;
        }
        let _held = (!is_present).then(|| self.reopen());
        let result = update();
        if is_present {
            own.0.store(0, Ordering::Release);
        }
        result
    }

    #[inline(never)]
    fn reopen(&self) -> Held<'_> {
        let held = self.take();
        self.is_open.store(true, Ordering::Release);
        held
    }
}

impl Drop for Held<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.is_held.store(false, Ordering::Release);
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;

    use super::*;

    /// Loom lets reads of the cell overlap, so they stand for atomic updates.
    #[test]
    fn loom_a_plain_update_overlaps_no_atomic_one() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let shared = Arc::new(<(UpdateLock, Presence, UnsafeCell<()>)>::default());
            let theirs = shared.clone();
            let other = loom::thread::spawn(move || {
                for _ in 0..3 {
                    theirs.0.share(4, &theirs.1, || theirs.2.with(|_| ()));
                }
            });
            let held = shared.0.exclude(4, std::iter::once(&shared.1));
            shared.2.with_mut(|_| ());
            drop(held);
            other.join().unwrap();
        });
    }
}
