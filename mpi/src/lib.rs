#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

#[macro_use]
mod error;

mod buffer;
mod c_api;
mod collective;
mod comm;
mod deferred_free;
mod dynamic;
mod element;
mod failure;
mod file;
mod group;
mod hints;
#[cfg(feature = "launch")]
mod launch;
mod level;
mod networks;
pub mod op;
mod p2p;
mod peer;
mod probe;
mod profile;
mod request;
mod selection;
mod topology;
mod transfer;
mod value;
mod window;
mod world;

pub use buffer::{Buffer, BufferMut, Contiguous, Hold, HoldMut};
#[cfg(feature = "c-api")]
pub use c_api::RawComm;
pub use collective::{Part, Root};
pub use comm::{Comm, Comparison};
pub use dynamic::{Port, Program};
pub use element::{Element, Single};
pub use error::{Error, ErrorClass, Result};
pub use file::{File, OpenOptions, Position};
pub use group::{Group, Likeness};
#[cfg(feature = "launch")]
pub use launch::{launch, launch_multiple, try_launch};
pub use level::{Funneled, Level, Multiple};
pub use networks::{add_transport, traffic};
pub use oxmpi_derive::Element;
pub use oxmpi_transport as transport;
pub use peer::{Any, Dest, Source, Status, Tag};
pub use probe::Message;
pub use profile::set_profiling;
pub use request::{Ending, Persistent, Request, Scope, test_any, wait_all, wait_any, wait_some};
pub use selection::{Selection, View};
pub use serde;
pub use topology::{Cartesian, Graph, Neighbor};
pub use window::{Epoch, Location, ReadGuard, SharedWindow, Window, WriteGuard};
pub use world::{World, init, init_multiple, processor_name};

/// What `#[derive(Element)]` expands to. It is not part of the API.
#[doc(hidden)]
pub mod __derive {
    pub use crate::element::{Datatype, cached, field, structure};
}
