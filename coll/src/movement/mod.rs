//! Collectives that only move bytes.

mod allgather;
mod alltoall;
mod barrier;
mod bcast;
mod direct;
mod rooted;
mod tree;

pub use allgather::{allgather, circulant_allgather};
pub use alltoall::{alltoall, bruck, direct_alltoall, suits_bruck};
pub use barrier::{arrive, barrier};
pub use bcast::{Pace, bcast, bcast_at, bcast_by_halves};
pub use direct::{collect, distribute, pairwise, sparse};
pub use rooted::{gather, may_relay, scatter};
pub use tree::{down_tree, toward_root};
