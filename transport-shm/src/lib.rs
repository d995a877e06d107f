#![doc = include_str!("../README.md")]

mod area;
mod connect;
mod forecast;
mod inbox;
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
#[cfg(not(all(test, loom)))]
use std::sync::atomic;

#[cfg(all(test, loom))]
mod models;
