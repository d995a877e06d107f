#![doc = include_str!("../README.md")]

mod endpoint;
#[allow(non_snake_case)]
mod ffi;
mod session;

use oxmpi_transport::{Component, Fault, Network, Setup};
use oxmpi_transport_tagged::Tagged;

pub use oxmpi_transport as transport;

/// The transport `mx`.
pub struct Mx;

impl Component for Mx {
    fn name(&self) -> &'static str {
        "mx"
    }

    fn priority(&self) -> u32 {
        26
    }

    fn open(&self, setup: &Setup) -> Result<Vec<Box<dyn Network>>, Fault> {
        let session = session::Session::open(setup.is_named)?;
        Tagged::open(endpoint::Endpoint::open(session, setup.timeout)?, setup)
    }
}
