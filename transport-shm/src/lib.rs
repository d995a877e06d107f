#![doc = include_str!("../README.md")]

mod board;
mod connect;
mod forecast;
mod inbox;
mod link;
mod pool;
mod record;
mod ring;
mod segment;

pub use board::{Board, Seat, Seats, Stamp, Tally};
pub use connect::Invitation;
pub use link::ShmLink;
pub use segment::Segment;

#[cfg(all(test, loom))]
use loom::sync::atomic;
#[cfg(not(all(test, loom)))]
use std::sync::atomic;

#[cfg(all(test, loom))]
mod models;
