#![doc = include_str!("../README.md")]

pub mod job;
mod placement;
pub mod session;
mod transports;

pub use oxmpi_comm::{checked as check, comm, plan, topology};
pub use oxmpi_engine::{callbacks, flush, progress};
pub use oxmpi_objects::{Handle, Object, attribute, datatype, group, handle, info, op, stored};
pub use oxmpi_process::{Error, ErrorClass, Result, ensure, error, host};
pub use oxmpi_tools::{call, profile, watch};
pub use {
    oxmpi_coll as coll, oxmpi_datatype as layout, oxmpi_dynamic as dynamic, oxmpi_p2p as p2p,
};

/// Error handlers, codes and strings (MPI 5.0, sections 9.3 to 9.5).
pub mod errhandler {
    pub use oxmpi_comm::comm::errors::{call, raise};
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

    pub use oxmpi_p2p::service;
}

/// The tools interface (MPI 5.0, section 15.3).
pub mod tools {
    pub use oxmpi_tools::mpi_t::*;

    /// Opens the interface for one more user.
    pub fn init(thread_level: crate::job::ThreadLevel) {
        oxmpi_tools::mpi_t::init(thread_level, crate::transports::transports);
    }
}
