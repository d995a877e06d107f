#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod awkward;
mod bulk;
mod component;
mod conformance;
mod plain;
mod recorder;

pub use awkward::AwkwardLink;
pub use component::{Roster, conform_component, conform_rank, open_ranks};
pub use conformance::{Checker, conform};
pub use plain::{receive, send};
pub use recorder::Recorder;
