#![doc = include_str!("../README.md")]

pub mod account;
mod detector;
mod judge;
#[cfg(test)]
mod model;
mod page;
mod pools;
mod post;
mod report;
mod sighting;
pub mod signals;
pub mod stack;
pub mod status_socket;
mod symbols;
pub mod threads;
mod trace;

use std::time::Duration;

pub use detector::{DEADLOCK, Deadlock, DeadlockDetector, Order};
pub use page::{Book, Cells, Depth, Page, Question, VARIABLE};
pub use post::{News, Post};
pub use sighting::{LastCall, Rank, Sighting, State};
pub use trace::Trace;

/// The longest that a waiting thread sleeps before it looks again for work, and for a question from
/// the deadlock detector.
pub const NAP: Duration = Duration::from_millis(200);

/// The exit status of a job that is ended for a deadlock.
pub const DEADLOCKED: u8 = 1;
