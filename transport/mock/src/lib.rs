#![doc = include_str!("../README.md")]

mod controls;
mod nic;
mod port;
#[cfg(feature = "trial")]
pub mod trial;

pub use controls::{Live, break_rule, is_sabotaged, take_signal_unless};
pub use nic::{Completion, Envelope, Nic, Outcome, Pattern, Region};
pub use port::{LONGEST_PAYLOAD, Port};
