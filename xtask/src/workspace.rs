//! Where things are, as cargo reports it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use cargo_metadata::{MetadataCommand, Package};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::process::Run;

pub struct Workspace {
    pub root: PathBuf,
    /// Cargo's target folder, wherever the user has put it.
    pub target: PathBuf,
    /// The members, as `cargo metadata` describes them.
    pub packages: Vec<Package>,
}

impl Workspace {
    pub fn load() -> Result<Self> {
        let mut command = MetadataCommand::new();
        let metadata = command.cargo_path(env!("CARGO")).no_deps().exec()?;
        Ok(Self {
            root: metadata.workspace_root.into(),
            target: metadata.target_directory.into(),
            packages: metadata.packages,
        })
    }

    /// Cargo, in the root, with `arguments` split at spaces.
    pub fn cargo(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO"));
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.root)
            // The user's value may be relative to another folder.
            .env("CARGO_TARGET_DIR", &self.target);
        // `cargo run` set these for us. Build scripts that watch them would rebuild each time
        // the user went between xtask and plain cargo.
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
                command.env_remove(name);
            }
        }
        command
    }

    /// Git, in the root, with `arguments` split at spaces.
    pub fn git(&self, arguments: &str) -> Command {
        let mut command = Command::new("git");
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.root);
        command
    }

    pub fn package(&self, name: &str) -> Result<&Package> {
        let found = self.packages.iter().find(|package| package.name == name);
        found.with_context(|| format!("the workspace has no {name}"))
    }

    /// A temporary copy of the working tree, without what git ignores.
    pub fn copy(&self) -> Result<TempDir> {
        let copy = TempDir::new()?;
        let files = self
            .git("ls-files -z --cached --others --exclude-standard")
            .read()?;
        // Git also lists the files that have been deleted since the last commit.
        let files = files
            .split_terminator('\0')
            .filter(|file| self.root.join(file).exists());
        Command::new("cp")
            .args(["--parents", "--no-dereference", "--preserve=mode", "--"])
            .args(files)
            .arg(copy.path())
            .current_dir(&self.root)
            .run()?;
        Ok(copy)
    }

    /// The source files under `folder` with this extension, sorted. Hidden folders and build
    /// output are left out.
    pub fn sources(&self, folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
        let walk = WalkDir::new(folder).min_depth(1).sort_by_file_name();
        let mut files = Vec::new();
        for entry in walk.into_iter().filter_entry(|entry| {
            let name = entry.file_name().to_string_lossy();
            !name.starts_with('.') && name != "target" && entry.path() != self.target
        }) {
            let path = entry.context("cannot list the sources")?.into_path();
            if path.extension().is_some_and(|found| found == extension) {
                files.push(path);
            }
        }
        Ok(files)
    }
}
