#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod layout;
mod recorder;
mod recording;
#[allow(unsafe_code)]
mod region;
mod sample;
mod span;

use std::time::Duration;

use nix::time::ClockId;

pub use layout::{Amount, Kind, Lane, Limits, NOBODY, Peer, Record, Slot, UNKNOWN};
pub use recorder::Recorder;
pub use recording::{CallTotal, Communicator, Recording};
pub use region::Region;
pub use sample::Sample;
pub use span::{Span, coarsen};

/// The variable that tells a rank the descriptor of its region.
pub const DESCRIPTOR_VARIABLE: &str = "HYDRA_PROFILE_FD";

/// Nanoseconds on the clock that all processes of a host share.
#[inline]
pub fn now() -> u64 {
    let time = ClockId::CLOCK_MONOTONIC.now();
    Duration::from(time.expect("Linux has a monotonic clock")).as_nanos() as u64
}
