#![doc = include_str!("../README.md")]

pub mod attribute;
pub mod call;
pub mod check;
pub mod comm;
pub mod datatype;
pub mod dynamic;
mod engine;
pub mod errhandler;
pub mod error;
pub mod flush;
pub mod group;
pub mod handle;
pub mod host;
pub mod info;
pub mod job;
pub mod links;
mod observer;
pub mod op;
mod ordered;
pub mod p2p;
mod placement;
pub mod plan;
pub mod profile;
pub mod progress;
pub mod request;
pub mod session;
mod state;
pub mod tools;
pub mod topology;
pub mod watch;

pub use error::{Error, ErrorClass, Result};
pub use handle::{Handle, Object};
pub use {oxmpi_coll as coll, oxmpi_datatype as layout};
