#![doc = include_str!("../README.md")]

mod context;
mod endpoint;
mod ffi;
mod requests;

use oxmpi_transport::{Component, Fault, Network, Setup};
use oxmpi_transport_tagged::{Family, Tagged, adapters};

pub use oxmpi_transport as transport;

/// The transport `mxm`.
pub struct Mxm;

impl Component for Mxm {
    fn name(&self) -> &'static str {
        "mxm"
    }

    fn priority(&self) -> u32 {
        27
    }

    fn open(&self, setup: &Setup) -> Result<Vec<Box<dyn Network>>, Fault> {
        let adapters = adapters(setup.interface.as_deref());
        if !setup.is_named && !adapters.iter().any(|it| it.family == Family::Verbs) {
            return Err("this host has no InfiniBand or RoCE port that is up".into());
        }
        let context = context::Context::open(setup.is_named)?;
        Tagged::open(endpoint::Endpoint::new(context), setup)
    }
}
