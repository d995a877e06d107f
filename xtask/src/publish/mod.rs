//! Publishes crates, each with a version and tags of its own.

mod history;
mod packages;
mod plan;
pub mod readmes;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::process::Run;
use crate::workspace::Workspace;
use plan::Crates;

/// Hakari's crate is never published, so no published crate may name it.
const HACK: &str = "workspace-hack";

#[derive(clap::Args)]
pub struct Publish {
    /// Make the packages in target/publish and compile them, but upload and tag nothing
    #[arg(long)]
    dry_run: bool,
    /// The crates to publish [default: those changed since their own last tag]
    #[arg(value_name = "CRATE")]
    crates: Vec<String>,
}

impl Publish {
    pub fn run(self, workspace: &Workspace) -> Result<()> {
        let crates = history::publishable(workspace)?;
        let release = plan::release(&crates, &self.crates)?;
        for name in self.crates.iter().filter(|&name| !crates[name].changed) {
            eprintln!("{name} {} is already released.", crates[name].version);
        }
        if release.is_empty() {
            eprintln!("There is nothing to publish.");
            return Ok(());
        }
        ensure!(
            self.dry_run || workspace.git("status --porcelain").read()?.is_empty(),
            "commit your changes first, so that the tags name what is published"
        );
        for &name in &release {
            println!("{name} {}", crates[name].version);
        }

        let commit = workspace.git("rev-parse HEAD").read()?;
        let copy = copy_without_hack(workspace)?;
        // An upload cannot be taken back, so all must compile before the first one.
        let packages = rehearse(workspace, copy.path(), &crates, &release)?;
        if self.dry_run {
            let packages = packages.display();
            eprintln!("Nothing was published. The packages are in {packages}");
            return Ok(());
        }
        // Tagged one by one, so that a second run takes up where a failed one stopped.
        for name in release {
            cargo_in(workspace, copy.path(), "publish --package")
                .arg(name)
                .run()?;
            let tag = format!("{}{}", history::tag_start(name), crates[name].version);
            workspace
                .git("tag")
                .args(["--message", &tag, &tag, commit.trim()])
                .run()?;
        }
        eprintln!("Published. Share the tags with `git push --follow-tags`.");
        Ok(())
    }
}

/// A dry run of every publishable crate, changed or not. Returns the packages' folder.
pub fn rehearse_all(workspace: &Workspace) -> Result<PathBuf> {
    let crates = history::publishable(workspace)?;
    let all = Vec::from_iter(crates.keys().map(String::as_str));
    rehearse(
        workspace,
        copy_without_hack(workspace)?.path(),
        &crates,
        &all,
    )
}

fn rehearse(
    workspace: &Workspace,
    copy: &Path,
    crates: &Crates,
    names: &[&str],
) -> Result<PathBuf> {
    let needed = plan::with_needs(crates, names.iter().copied())?;
    let folder = packages::make(workspace, copy, &needed)?;
    // Each alone, so that it gets no feature of a dependency that only another asks for.
    for name in names {
        cargo_in(workspace, &folder, "check --quiet --package")
            .arg(name)
            .run()?;
    }
    Ok(folder)
}

/// The checkout itself is never edited, so an interrupted run leaves nothing to undo.
fn copy_without_hack(workspace: &Workspace) -> Result<TempDir> {
    let copy = workspace.copy()?;
    for package in &workspace.packages {
        if package.dependencies.iter().any(|used| used.name == HACK) {
            cargo_in(workspace, copy.path(), "remove --quiet --package")
                .arg(package.name.as_str())
                .arg(HACK)
                .run()?;
        }
    }
    Ok(copy)
}

/// Cargo in another folder, with a target folder that keeps its builds apart from ours.
fn cargo_in(workspace: &Workspace, folder: &Path, arguments: &str) -> Command {
    let mut command = workspace.cargo(arguments);
    command
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", workspace.target.join("outside"))
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_INCREMENTAL", "0");
    command
}
