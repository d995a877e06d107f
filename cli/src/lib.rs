#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

pub mod command;
#[allow(unsafe_code)]
mod library;
mod program;
mod reference;
pub mod wrapper;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

/// The exit status for a program's outcome. An error is printed first.
pub fn exit_code(outcome: Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        eprintln!("oxmpi: {error:#}");
        ExitCode::FAILURE
    })
}

fn own_path() -> Result<PathBuf> {
    std::env::current_exe().context("cannot find this program's own path")
}

/// The absolute path of this executable's installation: the folder that holds `bin`, `include` and `lib`.
fn prefix() -> Result<PathBuf> {
    let path = own_path()?;
    let prefix = path.ancestors().nth(2).map(PathBuf::from);
    prefix.with_context(|| format!("{} is not in an installation", path.display()))
}
