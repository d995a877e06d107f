//! The bodies, in a module for each chapter of the table.
#![allow(missing_docs, reason = "the standard documents each call")]

pub mod comm;
pub mod conversion;
pub mod environment;
pub mod error;
pub mod group;
pub mod info;
