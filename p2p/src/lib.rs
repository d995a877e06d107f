#![doc = include_str!("../README.md")]

mod access;
mod arguments;
mod begun;
mod buffered;
mod checked;
mod exchange;
mod overlap;
pub mod partitioned;
mod probe;
pub mod service;
mod step;
mod transfer;

pub use arguments::{Dest, Exchange, MAX_TAG, Mode};
pub use exchange::{send_receive, start_send_receive};
pub use oxmpi_comm::send_buffer::{Attachment, SendBuffer};
pub use oxmpi_engine::status::{Source, Status, Tag};
pub use oxmpi_objects::datatype::Data;
pub use probe::{Message, ProbeMode, claim, probe, wake_on_arrival};
pub use transfer::{
    keep_truncated_messages, prepare_receive, prepare_send, send, start_blocking_receive,
    start_receive, start_send,
};
