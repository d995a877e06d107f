#![doc = include_str!("../README.md")]

pub mod answer;
mod decision;
mod detector;
mod host_watcher;
#[cfg(test)]
mod model;
mod page;
mod pools;
mod rank_state;
mod report;
pub mod signals;
pub mod stack;
pub mod status_socket;
mod symbols;
pub mod threads;
mod trace;

use std::time::Duration;

pub use detector::{Action, DEADLOCK, Deadlock, DeadlockDetector};
pub use host_watcher::{HostUpdate, HostWatcher};
pub use page::{Depth, Page, PageData, PageSet, Question, VARIABLE};
pub use rank_state::{LastCall, Rank, RankState, State};
pub use trace::Trace;

/// The longest that a waiting thread sleeps before it looks again for work, and for a question from
/// the deadlock detector.
pub const NAP: Duration = Duration::from_millis(200);

/// The exit status of a job that is ended for a deadlock.
pub const DEADLOCKED: u8 = 1;
