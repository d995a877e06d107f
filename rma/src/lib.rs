#![doc = include_str!("../README.md")]

mod access;
mod active;
mod batch;
mod create;
mod cross_copy;
mod element;
mod hints;
mod idle;
mod keys;
mod ledger;
mod memory;
mod origin;
mod outbox;
mod passive;
mod place;
mod quick;
mod rdma;
mod regions;
mod server;
mod update;
mod updater;
mod watched;
mod window;
mod wire;

pub use access::Issued;
pub use memory::Part;
pub use origin::Reach;
pub use oxmpi_sys::shared_lock::Hold;
pub use place::Place;
pub use quick::Run;
pub use window::{Flavor, View, Window};
