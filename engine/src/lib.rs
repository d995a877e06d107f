#![doc = include_str!("../README.md")]

pub mod background;
mod buffering;
pub mod callbacks;
pub mod engine;
pub mod flush;
pub mod futures;
mod idle;
pub mod job;
pub mod links;
mod network_timer;
pub mod observer;
pub mod operation;
mod pending;
pub mod progress;
pub mod remote_memory;
pub mod request;
pub mod service;
pub mod sockets;
pub mod start;
pub mod status;
pub mod wait;
mod wake_ups;
