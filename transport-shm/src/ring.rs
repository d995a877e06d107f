//! The protocol of a ring with one producer and one consumer.
//!
//! A record is a run of cache lines. Its first word, the stamp, is written last and holds the
//! record's position, so the consumer waits on the very line that brings the data. A record that
//! starts near the end runs on into spare lines instead of wrapping.

use crate::atomic::{AtomicU32, AtomicU64, Ordering};

/// The shared words that synchronise the ends of a ring or an inbox. This is a trait so that loom
/// can replace them.
pub trait Cells {
    /// How many lines a record can start at: a power of two.
    const LINES: u64;
    /// The first word of the line at `position`, taken modulo [`Self::LINES`].
    fn stamp(&self, position: u64) -> &AtomicU32;
    /// The position up to which the consumer has finished reading.
    fn freed(&self) -> &AtomicU64;
}

/// The stamp of the record at `position`. It is inverted so that fresh, zeroed memory does not look
/// like a first record.
#[inline(always)]
fn stamp_of(position: u64) -> u32 {
    !(position as u32)
}

#[derive(Default)]
pub struct Producer {
    next: u64,
    /// The last value seen of the shared word, which is read again only when the ring seems full.
    freed: u64,
}

impl Producer {
    /// The producer of an empty ring, which others may have used before.
    pub fn resuming(cells: &impl Cells) -> Self {
        let Consumer { next, freed } = Consumer::resuming(cells);
        Self { next, freed }
    }

    /// The position of the next record, if `lines` lines are free there.
    #[inline(always)]
    pub fn reserve<C: Cells>(&mut self, cells: &C, lines: u64) -> Option<u64> {
        // Reserve one more line, because `publish` may write to the stamp that follows the record.
        let end = self.next + lines + 1;
        if end > self.freed + C::LINES {
            self.freed = cells.freed().load(Ordering::Acquire);
        }
        (end <= self.freed + C::LINES).then_some(self.next)
    }

    /// Hands the reserved lines to the consumer.
    #[inline(always)]
    pub fn publish(&mut self, cells: &impl Cells, lines: u64) {
        let position = self.next;
        self.next += lines;
        // The consumer polls the following line next, so old payload there must not look like its
        // stamp.
        let following = cells.stamp(self.next);
        if following.load(Ordering::Relaxed) == stamp_of(self.next) {
            following.store(!stamp_of(self.next), Ordering::Relaxed);
        }
        cells
            .stamp(position)
            .store(stamp_of(position), Ordering::Release);
    }
}

#[derive(Default)]
pub struct Consumer {
    next: u64,
    freed: u64,
}

impl Consumer {
    /// The consumer of a ring whose last one has [finished](Self::finish), if there was any.
    pub fn resuming(cells: &impl Cells) -> Self {
        let next = cells.freed().load(Ordering::Acquire);
        Self { next, freed: next }
    }

    /// Gives back all the space that has been read.
    pub fn finish(&self, cells: &impl Cells) {
        cells.freed().store(self.next, Ordering::Release);
    }

    /// Where the next record will be.
    #[inline(always)]
    pub fn position(&self) -> u64 {
        self.next
    }

    /// Whether the next record has been published.
    #[inline(always)]
    pub fn is_ready(&self, cells: &impl Cells) -> bool {
        cells.stamp(self.next).load(Ordering::Acquire) == stamp_of(self.next)
    }

    /// Steps past a record. Returns whether space was given back, which happens a quarter of the
    /// ring at a time. A record is under half the ring, so a blocked producer always gets some.
    #[inline(always)]
    pub fn release<C: Cells>(&mut self, cells: &C, lines: u64) -> bool {
        self.next += lines;
        let due = self.next - self.freed >= C::LINES / 4;
        if due {
            self.freed = self.next;
            cells.freed().store(self.freed, Ordering::Release);
        }
        due
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Four([AtomicU32; 4], AtomicU64);

    impl Cells for Four {
        const LINES: u64 = 4;

        fn stamp(&self, position: u64) -> &AtomicU32 {
            &self.0[position as usize % 4]
        }

        fn freed(&self) -> &AtomicU64 {
            &self.1
        }
    }

    #[test]
    fn old_payload_that_looks_like_a_stamp_is_not_a_record() {
        let (cells, mut producer, mut consumer) = <(Four, Producer, Consumer)>::default();
        for lines in [2, 2, 1] {
            let position = producer.reserve(&cells, lines).unwrap();
            if position == 0 {
                cells.stamp(1).store(stamp_of(5), Ordering::Relaxed);
            }
            producer.publish(&cells, lines);
            assert!(consumer.is_ready(&cells));
            consumer.release(&cells, lines);
            assert!(!consumer.is_ready(&cells), "after position {position}");
        }
    }
}
