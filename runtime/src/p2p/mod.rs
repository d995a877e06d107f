//! Point-to-point communication.

mod arguments;

pub use arguments::{Data, Dest, Source, Status, Tag};
