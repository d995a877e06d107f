//! Puts and gets by a cross-process copy, for a window of the program's own memory whose target computes.
//!
//! Such a copy is a system call, which is slower than a message to a target that is inside MPI, but
//! some forty times as fast as waking the target's progress thread. So an origin that has had to wake a
//! target copies for a while, and then tries a message again.

use std::sync::atomic::Ordering::Relaxed;

use oxmpi_runtime::job;
use oxmpi_runtime::layout::Buffer;
use oxmpi_sys::other_process::ProcessId;

use crate::Window;
use crate::outbox::{Outbox, SINGLE_ACCESSES_PER_FLUSH};
use crate::place::Spot;
use crate::window::Pass;

/// How many short copies follow a wake-up. If the target has come back meanwhile, they lose about as
/// much time as that wake-up did.
const COPIES_PER_WAKE_UP: usize = 256;
/// A copy counts once more for each this many bytes.
const BYTES_PER_COPY: usize = 32 << 10;

impl Outbox {
    /// Notes that the target has had to be woken.
    pub(crate) fn prefer_copies(&self) {
        self.copies_left.store(COPIES_PER_WAKE_UP, Relaxed);
    }
}

impl Window {
    /// Does a put by a cross-process copy, if that is better than a message. Says whether it did.
    #[inline(always)]
    pub(crate) fn try_copy_to(&self, spot: &Spot, data: &Buffer) -> bool {
        self.try_copy(spot, data, |process, address, own| {
            // SAFETY: the bytes are in the member's part, on which this process holds a lock.
            unsafe { process.write(address, own, data.len()) }
        })
    }

    /// The same for a get.
    #[inline(always)]
    pub(crate) fn try_copy_from(&self, spot: &Spot, into: &Buffer) -> bool {
        self.try_copy(spot, into, |process, address, own| {
            // SAFETY: whoever made the buffer guarantees its bytes.
            unsafe { process.read(address, own, spot.len().min(into.len())) }
        })
    }

    /// A copy that fails, even halfway, is repeated by the caller as a message. Threads may race on
    /// the counts, which only choose between two ways that are both right.
    #[inline(always)]
    fn try_copy(
        &self,
        spot: &Spot,
        own: &Buffer,
        copy: impl FnOnce(ProcessId, usize, *mut u8) -> bool,
    ) -> bool {
        let Some((part, start)) = spot.member.foreign_part.zip(own.contiguous()) else {
            return false;
        };
        let outbox = self.outbox(spot.rank);
        let left = outbox.copies_left.load(Relaxed);
        if left == 0 || !self.may_copy(spot, outbox) {
            return false;
        }
        let offset = spot.offset as isize + spot.layout.true_lb();
        let is_done = self.copies_since_flush.fetch_add(1, Relaxed) < SINGLE_ACCESSES_PER_FLUSH
            && copy(part.process, part.base.wrapping_add_signed(offset), start);
        let spent = match is_done {
            true => 1 + spot.len() / BYTES_PER_COPY,
            false => left,
        };
        (outbox.copies_left).store(left.saturating_sub(spent), Relaxed);
        is_done
    }

    /// Whether a copy would overtake no access that the target has yet to carry out.
    #[inline(never)]
    fn may_copy(&self, spot: &Spot, outbox: &Outbox) -> bool {
        let is_ready = match spot.member.pass.get() {
            Pass::Shared | Pass::Exclusive => true,
            // Only a lock's grant shows that the target has finished its last fence.
            Pass::Unchecked => self.fences.load(Relaxed) == 0,
            Pass::None | Pass::Started => false,
        };
        // A message tells a child of the rank that it may not communicate.
        is_ready
            && !job::is_child()
            && spot.layout.is_one_run(spot.count)
            && !outbox.batch.lock().is_unconfirmed
            && outbox.ledger.settled() == outbox.ledger.mark()
    }
}
