#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod active;
mod background;
mod frames;
#[cfg(test)]
mod fuzz;
mod liveness_monitor;
mod network;
mod outbox;
mod reliable;
mod socket;
mod station;
pub mod statistics;
mod wire;

pub use active::{
    Endpoint, Error, Exit, Handlers, MAX_ARGUMENTS, MAX_EXCHANGE, MAX_MEDIUM, MAX_UNANSWERED,
    Message, Options, Token,
};
pub use network::Udp;
pub use oxmpi_bootstrap::Bootstrap;
#[cfg(feature = "pmi")]
pub use oxmpi_pmi::connect as launcher;
pub use oxmpi_transport as transport;
