#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod audit;
mod names;

pub use names::{Library, Ours, refusal};

/// This library's name in an installation.
pub const FILE: &str = "liboxmpi_swap.so";
