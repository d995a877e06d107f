#![doc = include_str!("../README.md")]

pub mod attribute;
pub mod datatype;
pub mod errhandler;
pub mod group;
pub mod handle;
pub mod info;
pub mod op;
mod ordered;
pub mod state;
pub mod unfreed;

pub use handle::{Handle, Object};
