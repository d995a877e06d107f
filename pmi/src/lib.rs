#![doc = include_str!("../README.md")]

mod bootstrap;
pub mod client;
#[cfg(test)]
mod fuzz;
pub mod mapping;
pub mod server;
mod spawn;
mod store;
pub mod wire;

pub use bootstrap::{bootstrap, connect};
pub use oxmpi_bootstrap::{Bootstrap, Command};
pub use spawn::{PARENT_PORT_KEY, Spawn};

/// A key and its value.
pub type Pair = (String, Vec<u8>);

/// The most ranks that a job may have.
pub const MAX_RANKS: usize = 1 << 24;

/// The longest strings that a server stores. Each length counts a closing zero byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// For the name of a job.
    pub name: usize,
    /// For a key.
    pub key: usize,
    /// For a value.
    pub value: usize,
}

impl Limits {
    /// What PMI-2 prescribes, and what PMI-1 servers commonly offer.
    pub const USUAL: Self = Self {
        name: 256,
        key: 64,
        value: 1024,
    };
}

/// A failure on either side of the interface.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The process has a launcher, but no way to talk to it.
    #[error("cannot talk to the launcher: {0}")]
    Unreachable(String),
    /// The connection broke.
    #[error("lost the connection to the launcher: {0}")]
    Io(#[from] std::io::Error),
    /// The other side sent something that the protocol does not allow.
    #[error("bad PMI message: {0}")]
    Protocol(String),
    /// The launcher understood a request and said no.
    #[error("the launcher refused {0}")]
    Refused(String),
    /// The caller gave something that the protocol cannot carry.
    #[error("PMI cannot carry {0}")]
    Invalid(String),
    /// A setting has a bad value.
    #[error(transparent)]
    Setting(#[from] oxmpi_env::Error),
}

/// The result of a call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;
