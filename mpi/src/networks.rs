//! The transports under a job.

use std::sync::Arc;

use oxmpi_runtime::links;
use oxmpi_transport::Component;

use crate::Result;

/// Adds a transport of your own to those that a job chooses from. Every rank must add it before
/// MPI starts. [`transport`](crate::transport) says how to write one.
pub fn add_transport(component: impl Component + 'static) -> Result<()> {
    call!("add_transport", links::add_transport(Arc::new(component)))
}

/// The name of each open transport, and how many bytes of data this rank has sent by it.
pub fn traffic() -> Result<Vec<(&'static str, u64)>> {
    call!("traffic", links::traffic())
}
