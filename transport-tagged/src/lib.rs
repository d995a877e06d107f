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
mod route;
mod vendor;

pub use adapters::{Adapter, Family, adapters};
pub use declarations::Declarations;
pub use exit::is_any_open;
pub use library::{Library, Shape};
pub use network::Tagged;
pub use oxmpi_transport as transport;
pub use vendor::{CallError, Event, Limits, Message, Posted, Tag, Token, Vendor};
