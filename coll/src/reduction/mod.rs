//! Collectives that combine data.

mod allreduce;
mod in_area;
mod order;
mod reduce;
mod reduce_scatter;
mod scan;
mod vectors;

pub use allreduce::{allreduce, allreduce_by_messages};
pub use reduce::{reduce, reduce_at};
pub use reduce_scatter::{reduce_scatter, scatter_shares};
pub use scan::scan;
pub use vectors::{Operator, Reduction, Side, UserFunction, Vectors};
#[cfg(test)]
pub use {reduce_scatter::pairwise, scan::by_chain};
