//! Collectives that only move bytes.

mod allgather;
mod alltoall;
mod barrier;
mod bcast;
mod direct;
mod rooted;

pub use allgather::{allgather, circulate};
pub use alltoall::alltoall;
pub use barrier::barrier;
pub use bcast::bcast;
pub use direct::{collect, distribute, pairwise, sparse};
pub use rooted::{gather, scatter};
