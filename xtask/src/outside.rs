//! Tries the installations and the packages as users get them, away from the checkout.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::portable::Processor;
use crate::process::Run;
use crate::workspace::Workspace;
use crate::{dist, publish};

/// The tarball and the wheel are made from `prefix`; `cargo install` builds its own.
pub fn installations(workspace: &Workspace, prefix: &Path) -> Result<()> {
    let output = TempDir::new()?;
    script(workspace, "installations.sh")
        .arg(dist::tarball(
            workspace,
            prefix,
            Processor::OWN,
            output.path(),
        )?)
        .arg(dist::wheel(
            workspace,
            prefix,
            Processor::OWN,
            output.path(),
        )?)
        .arg(repository(workspace)?.path())
        .run()
}

pub fn packages(workspace: &Workspace) -> Result<()> {
    script(workspace, "projects.sh")
        .arg(publish::rehearse_all(workspace)?)
        .arg(repository(workspace)?.path())
        .run()
}

fn script(workspace: &Workspace, name: &str) -> Command {
    let mut command = Command::new(workspace.root.join("tests/outside").join(name));
    command.env("CARGO_TARGET_DIR", &workspace.target);
    command
}

/// The working tree as a git repository, so that changes are tried before they are committed.
fn repository(workspace: &Workspace) -> Result<TempDir> {
    let copy = workspace.copy()?;
    for arguments in [
        "init --quiet",
        "add --all",
        "-c user.name=xtask -c user.email= commit --quiet --no-gpg-sign --no-verify -m Copy",
    ] {
        workspace.git(arguments).current_dir(&copy).run()?;
    }
    Ok(copy)
}
