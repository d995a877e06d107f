#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod active;
mod frames;
mod keeper;
mod network;
mod outbox;
mod reliable;
mod sentry;
mod socket;
mod station;
pub mod statistics;
mod wire;

pub use active::{
    Endpoint, Error, Exit, Handlers, MAX_ARGUMENTS, MAX_EXCHANGE, MAX_MEDIUM, MAX_UNANSWERED,
    Message, Options, Token,
};
pub use network::Udp;
#[cfg(feature = "pmi")]
pub use oxmpi_pmi::connect as launcher;
