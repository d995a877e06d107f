#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod clock;
mod collector;
mod folder;
mod grid;
mod late;
mod page;
mod report;
mod summary;
mod trace;
mod waits;

pub use collector::{Collector, Section};
pub use folder::Folder;
pub use oxmpi_profile_record as record;
pub use report::Report;
