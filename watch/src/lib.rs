#![doc = include_str!("../README.md")]

mod trace;

pub use trace::Trace;
