#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod awkward;
mod conformance;

pub use awkward::AwkwardLink;
pub use conformance::{Checker, conform};
