#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod command;
pub mod fuzz;
mod hosts;
mod requirements;
mod workshop;

pub use command::{finish, output};
pub use hosts::Hosts;
pub use requirements::{mpich, peers, prefix, require, require_namespaces, root};
pub use workshop::Workshop;
