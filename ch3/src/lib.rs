#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod bulk;
mod chains;
mod connection;
mod credit;
mod device;
mod endpoint;
#[cfg(test)]
mod fuzz;
mod labels;
mod marks;
mod matching;
mod outbound;
mod outstanding;
mod queue_counts;
mod slots;
mod spares;
mod store;
mod trace;
mod transfer;
mod wire;

pub use device::{Device, Limits, SendUntil, UnexpectedMessages};
pub use endpoint::{Claim, Endpoint};
pub use labels::{Unfinished, Unreceived};
pub use outstanding::{Outstanding, WaitReason};
pub use oxmpi_datatype as datatype;
pub use oxmpi_transport as transport;
pub use queue_counts::QueueCounts;
pub use trace::TraceEvent;
pub use transfer::{Id, Outcome};
pub use wire::Envelope;
