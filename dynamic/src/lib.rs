#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod connect;
#[cfg(test)]
mod fuzz;
mod leader_socket;
mod names;
pub mod port;
mod port_name;
mod spawn;

pub use connect::{accept, connect, join};
pub use names::{lookup, publish, unpublish};
pub use spawn::{Program, meet_parent, parent, spawn};

/// Closes the ports and withdraws the names that the program has left.
pub fn tidy_up() {
    port::close_all();
    names::withdraw_all();
}
