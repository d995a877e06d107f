//! The protocol of an inbox: a ring with many producers and one consumer.
//!
//! Producers claim lines by compare-and-swap. Here a stamp names the sender, and the consumer clears
//! every line that it has read, because no producer knows which line will start a record next.

use oxmpi_transport::Peer;

use crate::atomic::{AtomicU32, AtomicU64, Ordering, fence};
use crate::ring::{Cells, Consumer};

/// The shared words that an inbox needs besides those of a ring.
pub trait SharedCells: Cells {
    /// The position up to which producers have claimed lines.
    fn claimed(&self) -> &AtomicU64;
    /// Nonzero if a producer found no room, and may be asleep.
    fn wanted(&self) -> &AtomicU32;
}

/// The position at which `lines` lines are free now. If there is no room, this asks the consumer to
/// wake the producers once there is.
#[inline]
pub fn vacancy<C: SharedCells>(cells: &C, lines: u64) -> Option<u64> {
    let look = || {
        let position = cells.claimed().load(Ordering::Relaxed);
        (position + lines <= cells.freed().load(Ordering::Acquire) + C::LINES).then_some(position)
    };
    look().or_else(|| {
        cells.wanted().store(1, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        look()
    })
}

/// Takes `lines` lines, which the caller must then publish.
#[inline]
pub fn claim(cells: &impl SharedCells, lines: u64) -> Option<u64> {
    loop {
        let position = vacancy(cells, lines)?;
        let relaxed = Ordering::Relaxed;
        if (cells.claimed())
            .compare_exchange(position, position + lines, relaxed, relaxed)
            .is_ok()
        {
            return Some(position);
        }
    }
}

#[inline]
pub fn publish(cells: &impl SharedCells, position: u64, sender: Peer) {
    cells
        .stamp(position)
        .store(sender as u32 + 1, Ordering::Release);
}

/// The sender of the next record, once it has been published.
#[inline(always)]
pub fn sender(cells: &impl SharedCells, consumer: &Consumer) -> Option<Peer> {
    (cells.stamp(consumer.position()).load(Ordering::Acquire) as Peer).checked_sub(1)
}

/// Steps past a record. Returns whether producers that were waiting for room should be woken.
#[inline]
pub fn release(cells: &impl SharedCells, consumer: &mut Consumer, lines: u64) -> bool {
    for line in 0..lines {
        cells
            .stamp(consumer.position() + line)
            .store(0, Ordering::Relaxed);
    }
    consumer.release(cells, lines) && {
        fence(Ordering::SeqCst);
        cells.wanted().swap(0, Ordering::Relaxed) != 0
    }
}
