//! Runs the examples of the `oxmpi` crate, each of which checks its own answer.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::process::Run;
use crate::workspace::Workspace;

/// One rank, a prime, and two full grids.
pub const RANKS: [&str; 4] = ["1", "3", "4", "9"];

/// Each runs on its own, and then under the `mpiexec` of `prefix`.
pub fn examples(workspace: &Workspace, prefix: &Path) -> Result<()> {
    // With the whole workspace's features, the tests' build is used again.
    workspace.cargo("build --workspace --examples").run()?;
    let (built, folder) = (workspace.target.join("debug/examples"), TempDir::new()?);
    let mpiexec = |ranks: &str, program: &Path| {
        let mut command = Command::new(prefix.join("bin/mpiexec"));
        command
            .args(["-n", ranks])
            .arg(program)
            .current_dir(&folder);
        command
    };
    for source in workspace.sources(&workspace.root.join("mpi/examples"), "rs")? {
        let program = built.join(source.file_stem().context("an example has no name")?);
        Command::new(&program).current_dir(&folder).run()?;
        for ranks in RANKS {
            mpiexec(ranks, &program).run()?;
        }
    }
    let checkpoint = built.join("checkpoint");
    for (saving, restarting) in RANKS.into_iter().zip(RANKS.into_iter().rev()) {
        mpiexec(saving, &checkpoint).arg("save").run()?;
        mpiexec(restarting, &checkpoint).arg("restart").run()?;
    }
    Ok(())
}

/// The launcher's example, and the job over a transport from outside the workspace.
pub fn other_crates(workspace: &Workspace) -> Result<()> {
    Command::new(workspace.target.join("debug/examples/copies")).run()?;
    let outside = |verb| {
        workspace.cargo(&format!(
            "{verb} --manifest-path examples/own-transport/Cargo.toml"
        ))
    };
    outside("test").run()?;
    let printed = outside("run")
        .env("OXMPI_TRANSPORT_INCLUDE", "datagrams")
        .read()?;
    ensure!(
        printed.contains("datagrams carried"),
        "own-transport printed {printed:?}"
    );
    Ok(())
}
