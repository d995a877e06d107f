#![doc = include_str!("../README.md")]

mod access;
pub mod checked;
pub mod comm;
pub mod plan;
pub mod send_buffer;
pub mod session;
pub mod topology;
