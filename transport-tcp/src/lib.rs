#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod background;
mod calls;
#[cfg(test)]
mod fuzz;
mod inquiry;
mod network;
mod outbox;
mod reader;
mod state;
mod wire;

use oxmpi_transport::{Component, Fault, Network, Setup};

pub use inquiry::Inquiry;
pub use oxmpi_transport as transport;

/// The component named `tcp`.
pub struct Tcp;

impl Component for Tcp {
    fn name(&self) -> &'static str {
        "tcp"
    }

    fn priority(&self) -> u32 {
        20
    }

    fn open(&self, setup: &Setup) -> Result<Vec<Box<dyn Network>>, Fault> {
        Ok(vec![Box::new(network::TcpNetwork::open(setup)?)])
    }
}
