#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod buffer;
mod copy;
mod digest;
mod error;
mod external;
mod kernel;
mod layout;
mod plan;
mod primitive;
mod signature;
mod strided_block;
mod walk;
mod width;

pub use buffer::Buffer;
pub use digest::Digest;
pub use error::Error;
pub use kernel::{Kernel, Operation, ReduceOnReceive};
pub use layout::{Distribution, Layout, MAX_DEPTH, Order, Slab, Spread};
pub use primitive::Primitive;
pub use strided_block::StridedBlock;
