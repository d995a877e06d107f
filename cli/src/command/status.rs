//! `oxmpi status`: what the ranks of a running job are doing.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use oxmpi_watch::status_socket::{self, Launcher};

#[derive(clap::Args)]
pub struct Arguments {
    /// The job's mpiexec, one of its ranks, or a script that started it [default: all your jobs on this host]
    pid: Option<u32>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let launchers = match arguments.pid {
        None => Launcher::all()?,
        Some(pid) => {
            let Ok(is_own) = status_socket::is_own(pid) else {
                bail!("there is no process {pid}");
            };
            ensure!(is_own, "process {pid} belongs to another user");
            let launchers = Launcher::around(pid)?;
            ensure!(
                !launchers.is_empty(),
                "process {pid} is not part of a job whose mpiexec runs on this host"
            );
            launchers
        }
    };
    ensure!(
        !launchers.is_empty(),
        "you have no job whose mpiexec runs on this host"
    );
    let mut outcome = Ok(ExitCode::SUCCESS);
    for launcher in launchers {
        let pid = launcher.pid;
        match launcher.status() {
            Ok(status) => writeln!(stdout(), "job {pid}: {status}")?,
            // The other jobs are still worth showing.
            Err(cause) => outcome = Err(cause).with_context(|| format!("cannot ask job {pid}")),
        }
    }
    outcome
}
