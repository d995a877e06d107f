//! Locks that processes share. Zeroed memory is a free one.

use crate::atomic::{AtomicBool, AtomicU64, Ordering};

/// A holder that has not left after this many looks has probably lost its core.
const SPINS: u32 = 256;

/// A mutex for short work that never waits.
#[derive(Default)]
pub struct SpinLock(AtomicBool);

/// Holds a [`SpinLock`] until it is dropped.
pub struct SpinGuard<'a>(&'a SpinLock);

impl SpinLock {
    /// Takes the lock. It is not re-entrant.
    #[inline(always)]
    pub fn lock(&self) -> SpinGuard<'_> {
        while self.0.swap(true, Ordering::Acquire) {
            self.wait_until_free();
        }
        SpinGuard(self)
    }

    #[cold]
    fn wait_until_free(&self) {
        let mut spins = 0;
        while self.0.load(Ordering::Relaxed) {
            if spins < SPINS {
                spins += 1;
                std::hint::spin_loop();
            } else {
                std::thread::yield_now();
            }
        }
    }
}

impl Drop for SpinGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.0.store(false, Ordering::Release);
    }
}

/// How a [`FairLock`] is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Beside other shared holders.
    Shared,
    /// Alone.
    Exclusive,
}

impl Hold {
    /// Shared holders are counted in the high half of a word, and exclusive ones in the low half.
    const fn unit(self) -> u64 {
        match self {
            Self::Shared => 1 << 32,
            Self::Exclusive => 1,
        }
    }
}

/// A readers-writer lock that admits in order of arrival. It leaves the waiting to its user, so one
/// thread can queue for many others.
#[derive(Default)]
pub struct FairLock {
    joined: AtomicU64,
    left: AtomicU64,
}

/// A place in a [`FairLock`]'s queue. It cannot be given up before it is admitted.
#[derive(Clone, Copy)]
pub struct Ticket {
    hold: Hold,
    ahead: u64,
}

impl FairLock {
    /// Joins the queue.
    #[inline]
    pub fn join(&self, hold: Hold) -> Ticket {
        let ahead = self.joined.fetch_add(hold.unit(), Ordering::SeqCst);
        Ticket { hold, ahead }
    }

    /// Whether the ticket's owner now holds the lock.
    #[inline]
    pub fn admits(&self, ticket: Ticket) -> bool {
        let left = self.left.load(Ordering::SeqCst);
        match ticket.hold {
            Hold::Shared => left as u32 == ticket.ahead as u32,
            Hold::Exclusive => left == ticket.ahead,
        }
    }

    /// Gives up the lock, and says whether anyone may be waiting for that.
    #[inline]
    pub fn leave(&self, hold: Hold) -> bool {
        let before = self.left.fetch_add(hold.unit(), Ordering::SeqCst);
        let joined = self.joined.load(Ordering::SeqCst);
        let staying = joined.wrapping_sub(before).wrapping_sub(hold.unit());
        match hold {
            Hold::Shared => staying as u32 != 0,
            Hold::Exclusive => staying != 0,
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn holders_are_admitted_in_order_even_when_the_counts_wrap() {
        for start in [0, u32::MAX as u64, u64::MAX - 1] {
            let lock = FairLock {
                joined: start.into(),
                left: start.into(),
            };
            let holds = [Hold::Shared, Hold::Shared, Hold::Exclusive, Hold::Shared];
            let tickets = holds.map(|hold| lock.join(hold));
            let admitted = |from: usize| tickets[from..].iter().map(|&ticket| lock.admits(ticket));
            assert!(admitted(0).eq([true, true, false, false]));
            assert!(lock.leave(Hold::Shared));
            assert!(admitted(1).eq([true, false, false]));
            assert!(lock.leave(Hold::Shared));
            assert!(admitted(2).eq([true, false]));
            assert!(lock.leave(Hold::Exclusive));
            assert!(admitted(3).eq([true]));
            assert!(!lock.leave(Hold::Shared));
        }
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::sync::Arc;

    use super::*;

    #[test]
    fn loom_a_writer_overlaps_nobody() {
        loom::model(|| {
            let shared = Arc::new((FairLock::default(), loom::cell::UnsafeCell::new(())));
            let visit = |shared: &(FairLock, loom::cell::UnsafeCell<()>), hold| {
                let ticket = shared.0.join(hold);
                while !shared.0.admits(ticket) {
                    loom::thread::yield_now();
                }
                match hold {
                    Hold::Shared => shared.1.with(|_| ()),
                    Hold::Exclusive => shared.1.with_mut(|_| ()),
                }
                shared.0.leave(hold);
            };
            let writer = loom::thread::spawn({
                let shared = shared.clone();
                move || visit(&shared, Hold::Exclusive)
            });
            visit(&shared, Hold::Shared);
            visit(&shared, Hold::Exclusive);
            writer.join().unwrap();
        });
    }
}
