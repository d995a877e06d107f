#![doc = include_str!("../README.md")]

mod adapters;
mod background;
mod bodies;
mod closing;
mod declarations;
mod engine;
mod exit;
#[cfg(test)]
mod fuzz;
mod inbound;
pub mod installed;
mod library;
mod network;
mod outbound;
mod packet;
mod remote_memory;
mod route;
mod vendor;

pub use adapters::{Adapter, Family, adapters, has_verbs_device};
pub use declarations::Declarations;
pub use exit::is_any_open;
pub use library::{Library, Shape};
pub use network::Tagged;
pub use oxmpi_transport as transport;
pub use remote_memory::RDMA;
pub use vendor::{CallError, Event, Limits, Message, Posted, Rdma, Tag, Token, Vendor};
