//! The table of transfers.
//!
//! A general slab moves whole values in and out. Copying a value that was just written field by
//! field stalls the processor for longer than a short message takes, so this table builds each
//! transfer in place.

use std::ops::{Index, IndexMut};

use oxmpi_datatype::Buffer;

use crate::transfer::{Stage, Transfer};

#[derive(Default)]
pub struct Slots {
    all: Vec<Transfer>,
    /// The head of the free list. Each vacant slot holds the number of the next in its `moved`.
    vacant: usize,
    taken: usize,
}

impl Slots {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.taken
    }

    #[inline(always)]
    pub fn insert(&mut self, transfer: impl FnOnce() -> Transfer) -> u32 {
        let number = self.vacant;
        if number >= self.all.len() {
            self.grow();
        }
        let slot = &mut self.all[number];
        self.vacant = slot.moved;
        self.taken += 1;
        // A vacant slot has nothing to drop.
        std::mem::forget(std::mem::replace(slot, transfer()));
        number as u32
    }

    #[cold]
    fn grow(&mut self) {
        self.all.push(Transfer::vacant(self.all.len() + 1));
    }

    #[inline(always)]
    pub fn remove(&mut self, number: u32) {
        let slot = &mut self.all[number as usize];
        assert!(slot.stage != Stage::Vacant, "the transfer is current");
        let next = std::mem::replace(&mut self.vacant, number as usize);
        (slot.stage, slot.moved) = (Stage::Vacant, next);
        self.taken -= 1;
        // Only a scattered buffer has anything to drop.
        if slot.buffer.contiguous().is_none() {
            slot.buffer = Buffer::empty();
        }
    }

    #[inline(always)]
    pub fn get(&self, number: u32) -> Option<&Transfer> {
        (self.all.get(number as usize)).filter(|slot| slot.stage != Stage::Vacant)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, number: u32) -> Option<&mut Transfer> {
        (self.all.get_mut(number as usize)).filter(|slot| slot.stage != Stage::Vacant)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &Transfer)> {
        ((0..).zip(&self.all)).filter(|(_, slot)| slot.stage != Stage::Vacant)
    }
}

impl Index<u32> for Slots {
    type Output = Transfer;

    #[inline(always)]
    fn index(&self, number: u32) -> &Transfer {
        self.get(number).expect("the transfer is current")
    }
}

impl IndexMut<u32> for Slots {
    #[inline(always)]
    fn index_mut(&mut self, number: u32) -> &mut Transfer {
        self.get_mut(number).expect("the transfer is current")
    }
}
