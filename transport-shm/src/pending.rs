//! What each rank has left pending while its program is outside MPI.
//!
//! A rank that waits reads these records, to learn whose progress thread it is worth waking. They are
//! only hints: a stale one costs a needless wake-up, or a wait for that rank's next call.

use crossbeam_utils::CachePadded;
use oxmpi_transport::PeerMask;

use crate::atomic::Ordering::{AcqRel, Relaxed};
use crate::atomic::{AtomicU32, AtomicU64};

const RECEIVES: u32 = 1;
const COLLECTIVES: u32 = 2;
const IN_WAIT: u32 = 4;

/// The operations that cannot advance unless their rank polls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pending {
    /// The processes that its unfinished sends go to.
    pub sends_to: PeerMask,
    /// Whether it has an unfinished receive.
    pub has_receives: bool,
    /// Whether it has a collective that its progress thread may run.
    pub has_collectives: bool,
}

impl Pending {
    /// Whether nothing is pending.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

/// One rank's [`Pending`], as the ranks of its host see it. Zeroed memory is a valid one.
#[derive(Default)]
#[repr(C)]
pub struct PendingRecord {
    /// Every waiting rank reads this, so it is apart from what changes with each receive.
    sends_to: CachePadded<AtomicU64>,
    flags: AtomicU32,
    is_wanted: AtomicU32,
    stays_away: AtomicU32,
}

impl PendingRecord {
    /// Replaces the record, and ends [`Self::is_in_wait`]. Only its rank may call this.
    #[inline]
    pub fn publish(&self, pending: Pending) {
        if self.sends_to() != pending.sends_to {
            self.sends_to.store(pending.sends_to.0, Relaxed);
        }
        let flag = |is_set, bit| if is_set { bit } else { 0 };
        let flags =
            flag(pending.has_receives, RECEIVES) | flag(pending.has_collectives, COLLECTIVES);
        self.flags.store(flags, Relaxed);
    }

    /// Records that the program has begun to wait, and so polls by itself. Only its rank may call this.
    #[inline]
    pub fn enter_wait(&self) {
        (self.flags).store(self.flags.load(Relaxed) | IN_WAIT, Relaxed);
        self.stays_away.store(0, Relaxed);
    }

    /// Records that the progress thread has finished all that was pending before the program came back.
    pub fn note_absence(&self) {
        self.stays_away.store(1, Relaxed);
    }

    /// Whether that has happened since the program last had to wait for a pending operation. It will
    /// then probably stay away again, so there is no point in giving it time to come back.
    pub fn stays_away(&self) -> bool {
        self.stays_away.load(Relaxed) != 0
    }

    /// Whether the program has begun a wait since the last [`Self::publish`].
    pub fn is_in_wait(&self) -> bool {
        self.flags.load(Relaxed) & IN_WAIT != 0
    }

    /// One field of [`Self::read`], which is cheaper to read for every rank.
    #[inline]
    pub fn sends_to(&self) -> PeerMask {
        PeerMask(self.sends_to.load(Relaxed))
    }

    /// What was last published.
    pub fn read(&self) -> Pending {
        let flags = self.flags.load(Relaxed);
        Pending {
            sends_to: self.sends_to(),
            has_receives: flags & RECEIVES != 0,
            has_collectives: flags & COLLECTIVES != 0,
        }
    }

    /// Asks the rank's progress thread to poll. After `true` the caller must wake it. After `false`
    /// another rank does.
    pub fn claim_wake_up(&self) -> bool {
        self.is_wanted.swap(1, AcqRel) == 0
    }

    /// Whether a wake-up was claimed. A poll that follows sees all that the waiting ranks had sent.
    pub fn take_claim(&self) -> bool {
        self.is_wanted.swap(0, AcqRel) != 0
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_wait_keeps_the_record_until_the_next_is_published() {
        let record = PendingRecord::default();
        assert!(record.read().is_empty() && !record.is_in_wait());
        let pending = Pending {
            sends_to: PeerMask::EMPTY.with(3).with(200),
            has_receives: false,
            has_collectives: true,
        };
        record.publish(pending);
        record.note_absence();
        assert!(record.stays_away());
        record.enter_wait();
        assert!(!record.stays_away());
        assert!(record.is_in_wait() && record.read() == pending);
        let peers = (0..128).filter(|&peer| record.sends_to().may_contain(peer));
        assert_eq!(peers.collect::<Vec<_>>(), [3, 8, 67, 72]);
        record.publish(Pending::default());
        assert!(record.read().is_empty() && !record.is_in_wait());
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::sync::Arc;

    use super::*;

    #[test]
    fn loom_a_waiter_wakes_the_thread_or_its_frame_is_seen() {
        loom::model(|| {
            let shared = Arc::new((PendingRecord::default(), AtomicU32::new(0)));
            // Another rank has woken the thread.
            assert!(shared.0.claim_wake_up());
            let own = shared.clone();
            let waiter = loom::thread::spawn(move || {
                own.1.store(1, Relaxed);
                own.0.claim_wake_up()
            });
            assert!(shared.0.take_claim());
            let frames = shared.1.load(Relaxed);
            assert!(waiter.join().unwrap() || frames == 1);
        });
    }
}
