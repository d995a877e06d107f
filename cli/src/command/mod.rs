//! The `oxmpi` command. Each subcommand has a module, with its `Arguments` and its `run`.

mod info;
mod reference;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Runs MPI programs on oxmpi, and looks into programs, hosts and jobs
#[derive(Parser)]
#[command(name = "oxmpi", version)]
enum Command {
    /// Show the version, the installation and the settings
    Info(info::Arguments),
    /// Print a shell's completions for oxmpi, mpiexec and the compiler wrappers
    Completions(reference::Completions),
    /// Write the manual pages of those programs
    Manual(reference::Manual),
}

/// Runs the subcommand that the process's arguments name.
pub fn run() -> Result<ExitCode> {
    match Command::parse() {
        Command::Info(arguments) => info::run(arguments),
        Command::Completions(arguments) => reference::completions(arguments),
        Command::Manual(arguments) => reference::manual(arguments),
    }
}
