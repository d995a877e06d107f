//! Launching, windows, files and spawn, each test as a job of its own.
#![cfg(feature = "launch")]

mod launch;
mod support;
