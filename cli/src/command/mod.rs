//! The `oxmpi` command. Each subcommand has a module, with its `Arguments` and its `run`.

mod check;
mod info;
mod reference;
mod run;
mod status;
mod which;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Runs MPI programs on oxmpi, and looks into programs, hosts and jobs
#[derive(Parser)]
#[command(name = "oxmpi", version)]
enum Command {
    /// Start a job on oxmpi, whichever MPICH-like MPI its program was built for
    ///
    /// This is mpiexec, with all its options. Whenever a rank, or anything that it starts, asks for the
    /// library of MPICH, MVAPICH, Intel MPI or the standard ABI, it gets oxmpi's, whatever its run path says.
    Run(run::Arguments),
    /// Run one command with oxmpi under it, for another launcher or a job script
    ///
    /// It gets the libraries that `oxmpi run` gives a rank, and oxmpi's programs come first in its PATH.
    Exec(run::Exec),
    /// Show what each rank of a running job is waiting for, without disturbing it
    Status(status::Arguments),
    /// Say which MPI a program loads, and whether oxmpi can take its place
    Which(which::Arguments),
    /// Show the version, the transports, the topology and every setting
    Info(info::Arguments),
    /// Test this host or a cluster, and print latency and bandwidth
    Check(check::Arguments),
    /// Print a shell's completions for oxmpi, mpiexec and the compiler wrappers
    Completions(reference::Completions),
    /// Write the manual pages of those programs
    Manual(reference::Manual),
}

/// Runs the subcommand that the process's arguments name.
pub fn run() -> Result<ExitCode> {
    // The copies that this program starts of itself. They stay out of help and completions.
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    match words.first().and_then(|word| word.to_str()) {
        Some(oxmpi_hydra::PROXY_FLAG) => return Ok(oxmpi_hydra::main(words).into()),
        Some(check::RANK_FLAG) => return check::rank(&words),
        Some(info::PROBE_FLAG) => return info::probe(),
        _ => {}
    }
    match Command::parse() {
        Command::Run(arguments) => run::run(arguments),
        Command::Exec(arguments) => run::exec(arguments),
        Command::Status(arguments) => status::run(arguments),
        Command::Which(arguments) => which::run(arguments),
        Command::Check(arguments) => check::run(arguments),
        Command::Info(arguments) => info::run(arguments),
        Command::Completions(arguments) => reference::completions(arguments),
        Command::Manual(arguments) => reference::manual(arguments),
    }
}
