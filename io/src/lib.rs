#![doc = include_str!("../README.md")]

mod access;
mod direction;
mod disk;
mod failure;
mod file;
mod hints;
mod independent;
mod mode;
mod nonblocking;
mod outstanding;
mod representation;
mod scratch;
mod seek;
mod shared;
mod spread;
mod team;
mod tiling;
mod two_phase;
mod view;

pub use access::Position;
pub use direction::Direction;
pub use file::handler::{errhandler, raise, set_errhandler};
pub use file::{File, delete};
pub use mode::Mode;
pub use representation::{Batch, Conversion, register};
pub use seek::Whence;
pub use view::{Displacement, View, ViewRequest};
