//! The shared-memory collective area: what one rank writes there once, every rank of the group
//! reads.
//!
//! Each rank contributes a pair of slots, which it uses in alternate rounds. A rank writes round
//! `n + 2` over round `n` only after all have published round `n + 1`, and so have finished reading
//! round `n`.

use std::sync::Arc;

use oxmpi_sys::doorbell::Doorbell;
use oxmpi_transport::Peer;

use crate::atomic::{AtomicU32, Ordering};
use crate::segment::{SLOT, SLOT_PAIRS, Segment, Slot, SlotPairCells};

/// The index of a slot pair among those of its owner.
pub type SlotPair = u8;

/// Identifies the collective call that a member published a round for. It is stored beside the
/// round's number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The call's number.
    pub call: u32,
    /// The call's label, which sums up its kind and arguments.
    pub label: u64,
}

/// The progress of one wait for a round.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// How many members are known to have published.
    seen: usize,
    /// Whether one of those has a different stamp from this rank's, and so is in a different call.
    pub is_split: bool,
}

impl Slot {
    #[inline(always)]
    fn stamp(&self) -> Stamp {
        Stamp {
            call: self.call.load(Ordering::Relaxed),
            label: self.label.load(Ordering::Relaxed),
        }
    }
}

/// Hands out one rank's slot pairs.
pub struct SlotPairs {
    segment: Arc<Segment>,
    me: Peer,
}

impl SlotPairs {
    /// The slot pairs of rank `me`.
    pub fn new(segment: Arc<Segment>, me: Peer) -> Self {
        Self { segment, me }
    }

    /// Takes a slot pair for a shared area of `ranks` ranks, if one is free.
    pub fn take(&self, ranks: usize) -> Option<SlotPair> {
        let cells = |slot_pair| self.segment.slot_pair(self.me, slot_pair);
        let slot_pair = (0..SLOT_PAIRS).find(|&slot_pair| {
            (cells(slot_pair).readers)
                .compare_exchange(0, ranks as u32, Ordering::Acquire, Ordering::Relaxed)
                .is_ok()
        })?;
        for slot in &cells(slot_pair).slots {
            slot.round.store(0, Ordering::Relaxed);
        }
        Some(slot_pair as SlotPair)
    }

    /// Frees a slot pair that was taken but not used for a shared area.
    pub fn give_back(&self, slot_pair: SlotPair) {
        let slot_pair = self.segment.slot_pair(self.me, slot_pair.into());
        slot_pair.readers.store(0, Ordering::Release);
    }

    /// Makes this rank's view of a shared area from every member's slot pair. Each member must do the same.
    pub fn area(&self, members: impl IntoIterator<Item = (Peer, SlotPair)>) -> MappedArea {
        // SAFETY: the area keeps the segment alive, and gives out no reference into it.
        let segment = unsafe { self.segment.kept() };
        let members = Vec::from_iter(members);
        let mine = members.iter().position(|&(peer, _)| peer == self.me);
        let cells = |(peer, slot_pair): (Peer, SlotPair)| {
            (
                segment.slot_pair(peer, slot_pair.into()),
                segment.doorbell(peer),
            )
        };
        let members: Box<[_]> = members.into_iter().map(cells).collect();
        let mine = mine.expect("a rank is a member of its own area");
        MappedArea {
            _segment: self.segment.clone(),
            own: members[mine].0,
            mine,
            members,
            round: AtomicU32::default(),
        }
    }
}

/// One rank's view of a shared area. One thread uses it at a time. Dropping it gives up the slot pairs.
pub struct MappedArea {
    _segment: Arc<Segment>,
    members: Box<[(&'static SlotPairCells, &'static Doorbell)]>,
    own: &'static SlotPairCells,
    mine: usize,
    /// The round last published.
    round: AtomicU32,
}

impl MappedArea {
    /// The bytes in a slot.
    pub const CAPACITY: usize = SLOT;

    #[inline(always)]
    fn own_slot(&self, round: u32) -> &Slot {
        &self.own.slots[round as usize % 2]
    }

    #[inline(always)]
    fn slot(&self, member: usize, round: u32) -> &Slot {
        &self.members[member].0.slots[round as usize % 2]
    }

    /// The number of the round last published.
    #[inline(always)]
    pub fn round(&self) -> u32 {
        self.round.load(Ordering::Relaxed)
    }

    /// This rank's slot for the coming round. It may be written once the last round is complete.
    #[inline(always)]
    pub fn mine(&self) -> *mut u8 {
        self.own_slot(self.round().wrapping_add(1))
            .data
            .get()
            .cast()
    }

    /// Starts the next round with what is in [`Self::mine`].
    #[inline(always)]
    pub fn publish(&self, stamp: Stamp) {
        let round = self.round().wrapping_add(1);
        self.round.store(round, Ordering::Relaxed);
        let slot = self.own_slot(round);
        slot.call.store(stamp.call, Ordering::Relaxed);
        slot.label.store(stamp.label, Ordering::Relaxed);
        slot.round.store(round, Ordering::Release);
    }

    /// Whether every member has published this round. Pass the same tally, at first the default, to
    /// each call of one wait.
    #[inline(always)]
    pub fn is_complete(&self, own: Stamp, tally: &mut Tally) -> bool {
        let round = self.round();
        while tally.seen < self.members.len() {
            // The first member leads the others on higher levels, and so is often the last to come.
            let member = self.members.len() - 1 - tally.seen;
            if member != self.mine {
                let slot = self.slot(member, round);
                if slot.round.load(Ordering::Acquire) != round {
                    return false;
                }
                if slot.stamp() != own {
                    std::hint::cold_path();
                    tally.is_split = true;
                }
            }
            tally.seen += 1;
        }
        // Wake the sleepers. At least the last rank to publish is awake, and reaches this point.
        for (_, doorbell) in &self.members {
            doorbell.ring();
        }
        true
    }

    /// This rank's place among the members.
    pub fn place(&self) -> usize {
        self.mine
    }

    /// This rank's two slots: for the even rounds, and for the odd ones.
    pub fn own_slots(&self) -> [*mut u8; 2] {
        [0, 1].map(|round| self.own_slot(round).data.get().cast())
    }

    /// Each member's stamp, if it has published `round`, which must be this rank's last round or
    /// its next. This rank must not publish meanwhile.
    pub fn stamps(&self, round: u32) -> impl Iterator<Item = Option<Stamp>> {
        (0..self.members.len()).map(move |member| {
            let slot = self.slot(member, round);
            (slot.round.load(Ordering::Acquire) == round).then(|| slot.stamp())
        })
    }

    /// A member's slot of the complete round. It may be read until the next [`Self::publish`].
    #[inline(always)]
    pub fn theirs(&self, member: usize) -> *const u8 {
        self.slot(member, self.round()).data.get().cast()
    }
}

impl Drop for MappedArea {
    fn drop(&mut self) {
        for (slot_pair, _) in &self.members {
            slot_pair.readers.fetch_sub(1, Ordering::Release);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::ShmLink;

    fn slot_pairs(ranks: usize) -> Vec<SlotPairs> {
        let segment = ShmLink::in_process(ranks).unwrap()[0].segment().clone();
        (0..ranks)
            .map(|me| SlotPairs::new(segment.clone(), me))
            .collect()
    }

    fn areas(slot_pairs: &[SlotPairs]) -> Vec<MappedArea> {
        let members: Vec<_> = slot_pairs
            .iter()
            .map(|own| (own.me, own.take(slot_pairs.len()).unwrap()))
            .collect();
        slot_pairs
            .iter()
            .map(|own| own.area(members.clone()))
            .collect()
    }

    #[test]
    fn every_member_reads_every_round() {
        std::thread::scope(|scope| {
            for (me, area) in areas(&slot_pairs(3)).into_iter().enumerate() {
                scope.spawn(move || {
                    for round in 0..2000 {
                        // SAFETY: the last round is complete.
                        unsafe { area.mine().cast::<usize>().write(round * 3 + me) };
                        let stamp = Stamp {
                            call: round as u32,
                            label: u64::from(round % 7 == me),
                        };
                        area.publish(stamp);
                        let mut tally = Tally::default();
                        while !area.is_complete(stamp, &mut tally) {
                            std::thread::yield_now();
                        }
                        assert_eq!(tally.is_split, round % 7 < 3);
                        for member in 0..3 {
                            // SAFETY: this round is complete.
                            let value = unsafe { area.theirs(member).cast::<usize>().read() };
                            assert_eq!(value, round * 3 + member);
                        }
                    }
                });
            }
        });
    }

    #[test]
    fn a_slot_pair_is_free_again_once_every_member_has_left() {
        let slot_pairs = slot_pairs(2);
        let mut all: Vec<_> = (0..SLOT_PAIRS).map(|_| areas(&slot_pairs)).collect();
        all[3].remove(0);
        assert_eq!(slot_pairs[0].take(2), None);
        all[3].clear();
        assert_eq!(slot_pairs[0].take(2), Some(3));
    }
}
