#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
// Some of a report's figures appear only in the files.
#![cfg_attr(not(feature = "files"), allow(dead_code))]

mod clock;
mod collector;
#[cfg_attr(not(feature = "files"), path = "no_files.rs")]
mod folder;
mod grid;
mod late;
#[cfg(feature = "files")]
mod page;
mod report;
mod summary;
#[cfg(feature = "files")]
mod trace;
mod waits;

pub use collector::{Collector, Section};
pub use folder::Folder;
pub use oxmpi_profile_record as record;
pub use report::Report;
