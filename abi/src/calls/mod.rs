//! The bodies, in a module for each chapter of the table.
#![allow(missing_docs, reason = "the standard documents each call")]

pub mod attribute;
mod blocks;
pub mod collective;
pub mod comm;
pub mod comm_create;
pub mod constructor;
pub mod contents;
pub mod conversion;
pub mod datatype;
pub mod dynamic;
pub mod environment;
pub mod error;
pub mod extension;
pub mod fortran;
pub mod generalized;
pub mod group;
pub mod info;
pub mod init;
pub mod neighbor;
pub mod op;
pub mod p2p;
pub mod pack;
pub mod partitioned;
pub mod request;
pub mod send_buffer;
pub mod session;
pub mod status;
pub mod tool_catalog;
pub mod tool_event;
pub mod tool_variable;
pub mod topology;
pub mod window;
pub mod window_access;
pub mod window_epoch;
