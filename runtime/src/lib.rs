#![doc = include_str!("../README.md")]

pub mod call;
mod checked;

pub mod comm;

pub mod dynamic;
mod engine;

pub mod flush;

pub mod job;
pub mod links;
mod observer;

pub mod p2p;
mod placement;
pub mod plan;
pub mod profile;
pub mod progress;
pub mod request;
pub mod session;

pub mod tools;
pub mod topology;
pub mod watch;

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
