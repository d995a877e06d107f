//! How the algorithms lay out a slot of the shared area.
//!
//! A *note* is a length, then that many bytes. Readers go by the writer's length, so ranks
//! that disagree about a size get a truncation error, as they would with messages.
#![allow(unsafe_code)]

use oxmpi_datatype::Buffer;

use crate::scratch::CACHE_LINE;
use crate::tuning::AREA_PAIR_MAX;
use crate::{Exchange, SharedArea};

/// Where the aligned part of a slot starts.
pub const BODY: usize = 48;
/// The size of a length in a slot.
pub const LENGTH: usize = size_of::<usize>();

/// The shared area, if it is worth using for blocks or vectors of this size.
#[inline]
pub fn area_for<X: Exchange>(x: &X, bytes: usize) -> Option<&X::Area> {
    (x.size() > 2 || (x.size() == 2 && bytes <= AREA_PAIR_MAX)).then(|| x.area())?
}

/// The longest note.
#[inline]
pub fn room(area: &impl SharedArea) -> usize {
    area.capacity() - BODY
}

/// The size of a cell, when the body is divided into whole cache lines for each rank.
pub fn cell_size(area: &impl SharedArea, ranks: usize) -> usize {
    room(area) / ranks / CACHE_LINE * CACHE_LINE
}

/// Where the bytes of a note start. A short one travels in the flag's cache line.
#[inline]
pub fn note_start(len: usize) -> usize {
    if len <= BODY - LENGTH { LENGTH } else { BODY }
}

#[inline]
pub fn write_length(area: &impl SharedArea, at: usize, len: usize) {
    assert!(at + LENGTH <= area.capacity());
    // SAFETY: inside this rank's slot, which no other rank reads before the next round.
    unsafe { area.mine().add(at).cast::<usize>().write_unaligned(len) }
}

#[inline]
pub fn read_length(area: &impl SharedArea, rank: usize, at: usize) -> usize {
    assert!(at + LENGTH <= area.capacity());
    // SAFETY: inside a published slot, which its owner leaves alone until the next round completes.
    unsafe {
        area.theirs(rank, at..at + LENGTH)
            .cast::<usize>()
            .read_unaligned()
    }
}

/// Part of a published slot, which must be read before this rank starts the next round.
#[inline]
pub fn published(area: &impl SharedArea, rank: usize, at: usize, len: usize) -> Buffer {
    // The length may be stale bytes if ranks are in different collectives.
    let len = len.min(area.capacity() - at);
    // SAFETY: inside a published slot, which its owner leaves alone until the next round completes.
    unsafe { Buffer::from_bytes(area.theirs(rank, at..at + len).cast_mut(), len) }
}

/// Writes a note of at most [`room`] bytes.
#[inline]
pub fn write_note(area: &impl SharedArea, data: &Buffer) {
    area.fill(note_start(data.len()), data);
    write_length(area, 0, data.len());
}

#[inline]
pub fn read_note(area: &impl SharedArea, rank: usize) -> Buffer {
    let len = read_length(area, rank, 0);
    published(area, rank, note_start(len), len)
}
