#![doc = include_str!("../README.md")]

mod channel;
mod exchange;
mod launcher;
mod network;
mod node;
mod packet;
mod shim;

pub use launcher::{has_launcher, launcher};
pub use network::Gasnet;
pub use oxmpi_bootstrap::Bootstrap;
pub use oxmpi_transport as transport;
