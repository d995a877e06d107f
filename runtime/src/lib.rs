#![doc = include_str!("../README.md")]

mod access;
pub mod call;
mod checked;
mod transports;

pub mod comm;

pub mod dynamic;

pub mod job;

mod observer;

pub mod p2p;
mod placement;
pub mod plan;
pub mod profile;

pub mod session;

pub mod tools;
pub mod topology;
pub mod watch;

pub use oxmpi_engine::{callbacks, flush, progress};
pub use oxmpi_objects::{Handle, Object, attribute, datatype, group, handle, info, op, stored};
pub use oxmpi_process::{Error, ErrorClass, Result, ensure, error, host};
pub use {oxmpi_coll as coll, oxmpi_datatype as layout};

/// The checks that `mpiexec --check` adds, for the crates that have calls of their own.
pub mod check {
    pub use crate::checked::one_sided;
}

/// Error handlers, codes and strings (MPI 5.0, sections 9.3 to 9.5).
pub mod errhandler {
    pub use crate::comm::errors::{call, raise};
    pub use oxmpi_objects::errhandler::*;
}

/// The transports, and the addresses of processes.
pub mod links {
    pub use oxmpi_engine::job::{introduce, own_card};
    pub use oxmpi_engine::links::{Card, Name, traffic};

    pub use crate::transports::{add_transport, transports};
}

/// Requests: operations that finish after the call that starts them.
pub mod request {
    pub use oxmpi_engine::futures::Arrival;
    pub use oxmpi_engine::operation::{Callbacks, Request};
    pub use oxmpi_engine::request::Readiness;
    pub use oxmpi_engine::status::{Completion, RequestState};
    pub use oxmpi_engine::wait::*;

    pub use crate::p2p::service;
}
