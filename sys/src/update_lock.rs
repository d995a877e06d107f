//! Keeps two kinds of update to shared memory apart: any number by the processor's atomic instructions, or
//! one by plain loads and stores. Zeroed memory is a valid state of both types.
//!
//! After a long run of atomic updates the lock *opens*. Such an update then writes only its process's own
//! [`Presence`], so it shares no written cache line with updates of other data. A plain update closes the
//! lock, which takes a [heavy fence](crate::fence) and a look at every presence.

use crate::atomic::{AtomicBool, AtomicU32, Ordering};
use crate::fence;
use crate::thread::this_thread;

/// The run that opens a lock. Closing it then costs each of those updates a few nanoseconds at most.
const OPEN_AFTER: u32 = if cfg!(all(test, loom)) { 1 } else { 2048 };

/// The lock of one piece of memory. Its holders never wait.
#[derive(Default)]
pub struct UpdateLock {
    is_held: AtomicBool,
    /// Whether atomic updates may go without the lock. It changes only under the lock.
    is_open: AtomicBool,
    /// How many atomic updates have taken the lock since the last plain one.
    run: AtomicU32,
}

/// One more than the number of the lock under which a process is making an atomic update, or zero.
#[derive(Default)]
#[repr(align(128))]
pub struct Presence(AtomicU32);

/// A process's presence, and the one thread that writes it. Its other threads take the lock.
#[derive(Clone, Copy)]
pub struct Visitor<'a> {
    presence: &'a Presence,
    thread: usize,
}

impl<'a> Visitor<'a> {
    /// Gives `presence` to the calling thread. A presence must have only one visitor.
    pub fn new(presence: &'a Presence) -> Self {
        let thread = this_thread();
        Self { presence, thread }
    }
}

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
        while (self
            .is_held
            .compare_exchange(false, true, Ordering::Acquire, Ordering::Relaxed))
        .is_err()
        {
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
        self.run.store(0, Ordering::Relaxed);
        if self.is_open.load(Ordering::Relaxed) {
            self.is_open.store(false, Ordering::Relaxed);
            fence::heavy_without_fail();
            everyone.for_each(|it| wait_while(|| it.0.load(Ordering::Acquire) == number + 1));
        }
        held
    }

    /// Runs an update by atomic instructions, while no holder of [`Self::exclude`] runs.
    #[inline(always)]
    pub fn share<R>(&self, number: u32, visitor: Visitor, update: impl FnOnce() -> R) -> R {
        let presence = &visitor.presence.0;
        let mut is_present = visitor.thread == this_thread();
        if is_present {
            presence.store(number + 1, Ordering::Release);
            fence::light();
            if !self.is_open.load(Ordering::Acquire) {
                presence.store(0, Ordering::Release);
                is_present = false;
            }
        }
        let _held = (!is_present).then(|| self.take_for_atomic());
        let result = update();
        if is_present {
            presence.store(0, Ordering::Release);
        }
        result
    }

    #[inline(never)]
    fn take_for_atomic(&self) -> Held<'_> {
        let held = self.take();
        let run = OPEN_AFTER.min(self.run.load(Ordering::Relaxed) + 1);
        self.run.store(run, Ordering::Relaxed);
        // Where the kernel refuses heavy fences, closing would be very slow.
        if run == OPEN_AFTER && fence::is_enrolled() {
            self.is_open.store(true, Ordering::Release);
        }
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
                    theirs
                        .0
                        .share(4, Visitor::new(&theirs.1), || theirs.2.with(|_| ()));
                }
            });
            let held = shared.0.exclude(4, std::iter::once(&shared.1));
            shared.2.with_mut(|_| ());
            drop(held);
            other.join().unwrap();
        });
    }
}
