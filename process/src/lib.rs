#![doc = include_str!("../README.md")]

pub mod abort;
pub mod call;
pub mod check;
pub mod error;
pub mod host;
pub mod latest;
pub mod member;
pub mod phase;
pub mod rival;

pub use error::{Error, ErrorClass, Result};
