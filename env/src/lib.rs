#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

#[cfg(feature = "dotenv")]
pub mod dotenv;
mod environment;
pub mod handoff;
mod layers;
pub mod process;
pub mod settings;

use std::ffi::OsString;
use std::path::PathBuf;

pub use environment::{Environment, Overwrite, split_assignment, strip_wire_quotes};
pub use layers::{Inherit, Layers, Section};

/// Why a variable, a setting or a file was refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The name is empty, or holds `=` or a zero byte.
    #[error("{0:?} cannot be the name of a variable")]
    Name(OsString),
    /// The value of the named variable holds a zero byte.
    #[error("the value of {0:?} holds a zero byte")]
    Value(OsString),
    /// A setting has a value that its type does not allow.
    #[error("{name} is {value:?}, but must be {expected}")]
    Setting {
        /// The variable.
        name: &'static str,
        /// What it holds.
        value: OsString,
        /// What it may hold.
        expected: String,
    },
    /// A file could not be used.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What went wrong, with the line if there is one.
        cause: std::io::Error,
    },
}

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name))
        .filter(|&(distance, _)| distance <= word.len().div_ceil(3))
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, name)| name)
}
