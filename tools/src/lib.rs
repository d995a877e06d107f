#![doc = include_str!("../README.md")]

pub mod call;
pub mod leaks;
pub mod mpi_t;
pub mod observer;
pub mod profile;
pub mod watch;
