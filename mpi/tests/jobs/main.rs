//! Launching, windows, files and spawn, each test as a job of its own.
#![cfg(feature = "launch")]

mod busy_peer;
mod c_library;
mod dynamic;
mod file;
mod launch;
mod progress_thread;
mod rivals;
mod support;
mod window;
