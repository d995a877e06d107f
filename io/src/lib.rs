#![doc = include_str!("../README.md")]

mod access;
mod disk;
mod failure;
mod file;
mod handler;
mod hints;
mod independent;
mod mode;
mod representation;
mod scratch;
mod seek;
mod shared;
mod spread;
mod team;
mod tiling;
mod two_phase;
mod view;

pub use access::{Direction, Position};
pub use file::{File, delete};
pub use handler::{errhandler, raise, set_errhandler};
pub use mode::Mode;
pub use representation::{Batch, Conversion, register};
pub use seek::Whence;
pub use view::{Displacement, View, ViewRequest};
