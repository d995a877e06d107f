//! How a rank's pair rings go to the senders that are busy now.
//!
//! A sender that writes much of a peer's inbox takes a free ring. Once none is free, the receiver
//! *recalls* the rings that carry little. Their senders *leave* them when they next poll, and go back to the
//! inbox. A ring is free again once it has been left and drained.

use crate::atomic::{AtomicU32, Ordering};
use crate::ring::{Cells, Consumer};
use crate::segment::PAIR_RINGS;

/// A sender looks at its share of an inbox after this many records.
const BUSY_AFTER: u32 = 16;
/// It is busy if it wrote one in this many of the inbox's lines meanwhile. So an all-to-all among many
/// ranks takes no rings, and touches none of their memory.
const BUSY_SHARE: u64 = 64;
/// A receiver reviews its rings after this many lines of its inbox.
pub const REVIEW_LINES: u64 = 4096;
/// It recalls those that carried fewer lines than this meanwhile, which is half of a busy sender's.
pub const IDLE_LINES: u64 = REVIEW_LINES / BUSY_SHARE / 2;

const _: () = assert!(PAIR_RINGS == u32::BITS as usize);

/// The shared word that a pair ring needs besides those of any ring.
pub trait LeasedCells: Cells {
    /// Nonzero once the sender has written its last record.
    fn is_left(&self) -> &AtomicU32;
}

/// What a sender has lately written to one inbox.
#[derive(Default)]
pub struct InboxUse {
    records: u32,
    lines: u32,
    /// The position of the first of those records.
    since: u64,
}

impl InboxUse {
    /// Notes a record, and says whether the sender should now take a ring.
    #[inline]
    pub fn is_busy_after(&mut self, position: u64, lines: u64) -> bool {
        if self.records == 0 {
            self.since = position;
        }
        self.records += 1;
        self.lines += lines as u32;
        self.records == BUSY_AFTER && {
            let Self { lines, since, .. } = std::mem::take(self);
            u64::from(lines) * BUSY_SHARE >= position - since
        }
    }
}

/// One bit for each of a rank's pair rings, which is set while a sender has it.
#[derive(Default)]
#[repr(transparent)]
pub struct Leases(AtomicU32);

impl Leases {
    pub fn are_all_taken(&self) -> bool {
        self.0.load(Ordering::Relaxed) == u32::MAX
    }

    /// Takes a ring, if one is free.
    pub fn take(&self) -> Option<u8> {
        let with_one_more = |taken: u32| Some(taken | taken.checked_add(1)?);
        let before = (self.0).fetch_update(Ordering::Acquire, Ordering::Relaxed, with_one_more);
        Some(before.ok()?.trailing_ones() as u8)
    }

    /// Frees the ring with this index if its sender has left and all its records have been read. Says
    /// whether it did.
    pub fn end_if_drained(&self, index: u8, ring: &impl LeasedCells, consumer: &Consumer) -> bool {
        let is_drained = is_left(ring) && !consumer.is_ready(ring);
        if is_drained {
            consumer.finish(ring);
            ring.is_left().store(0, Ordering::Relaxed);
            self.0.fetch_and(!(1 << index), Ordering::Release);
        }
        is_drained
    }
}

/// Ends the sender's use of a ring.
pub fn leave(ring: &impl LeasedCells) {
    ring.is_left().store(1, Ordering::Release);
}

pub fn is_left(ring: &impl LeasedCells) -> bool {
    ring.is_left().load(Ordering::Acquire) != 0
}
