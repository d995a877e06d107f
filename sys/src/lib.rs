#![doc = include_str!("../README.md")]

pub mod biased;
pub mod doorbell;
pub mod fd_watcher;
pub mod fence;
pub mod float_mode;
pub mod handoff;
pub mod interfaces;
pub mod limits;
pub mod loaded;
pub mod mapping;
pub mod memcheck;
pub mod mutex;
pub mod namespace;
pub mod other_process;
pub mod progress;
pub mod quota;
pub mod sentinel;
pub mod shared_lock;
pub mod thread;
pub mod timer;
pub mod topology;
pub mod update_lock;
pub mod yielding;

#[cfg(all(test, loom))]
use loom::sync::atomic;
#[cfg(not(all(test, loom)))]
use std::sync::atomic;
