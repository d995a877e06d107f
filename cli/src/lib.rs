#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

pub mod command;
pub mod installation;
#[allow(unsafe_code)]
mod library;
mod program;
mod reference;
pub mod wrapper;

use std::process::ExitCode;

/// The exit status for a program's outcome. An error is printed first.
pub fn exit_code(outcome: anyhow::Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        eprintln!("oxmpi: {error:#}");
        ExitCode::FAILURE
    })
}

// `bundle` reads it, before any program of this crate is unpacked.
oxmpi_env::settings! {
    /// Where the programs from `cargo install` unpack the libraries and headers.
    UNPACK_DIR: Option<String> = "";
}
