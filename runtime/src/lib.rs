//! The MPI runtime: communicators, requests and the other MPI objects.

pub mod attribute;
pub mod comm;
pub mod datatype;
pub mod errhandler;
pub mod error;
pub mod group;
pub mod handle;
pub mod host;
pub mod info;
pub mod op;
mod ordered;
pub mod p2p;
mod state;
pub mod topology;

pub use error::{Error, ErrorClass, Result};
pub use handle::{Handle, Object};
pub use {oxmpi_coll as coll, oxmpi_datatype as layout};
