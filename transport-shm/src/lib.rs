#![doc = include_str!("../README.md")]

mod area;
mod connect;
mod forecast;
mod inbox;
mod lease;
mod link;
mod pending;
mod pool;
mod record;
mod ring;
mod segment;

pub use area::{MappedArea, SlotPair, SlotPairs, Stamp, Tally};
pub use connect::Invitation;
pub use link::ShmLink;
pub use oxmpi_bootstrap::Bootstrap;
pub use oxmpi_transport as transport;
pub use pending::{Pending, PendingRecord};
pub use segment::Segment;

#[cfg(all(test, loom))]
use loom::sync::atomic;
#[cfg(not(test))]
use std::sync::atomic;

#[cfg(all(test, not(loom)))]
use coherence::atomic;

#[cfg(all(test, not(loom)))]
mod coherence;
#[cfg(all(test, not(loom)))]
mod full_node;
#[cfg(all(test, loom))]
mod models;

/// The tests count the cache lines that pass through these.
#[cfg(any(not(test), loom))]
mod coherence {
    #[inline(always)]
    pub fn note_read(_start: *const u8, _len: usize) {}

    #[inline(always)]
    pub fn note_write(_start: *const u8, _len: usize) {}
}
