//! Where things are, as cargo reports it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::process::Run;

pub struct Workspace {
    pub root: PathBuf,
    /// Cargo's target folder, wherever the user has put it.
    pub target: PathBuf,
    /// The members, as `cargo metadata` describes them.
    pub packages: Vec<Value>,
}

impl Workspace {
    pub fn load() -> Result<Self> {
        let text = Command::new(env!("CARGO"))
            .args(["metadata", "--no-deps", "--format-version=1"])
            .read()?;
        let mut metadata: Value = serde_json::from_str(&text)?;
        Ok(Self {
            root: serde_json::from_value(metadata["workspace_root"].take())?,
            target: serde_json::from_value(metadata["target_directory"].take())?,
            packages: serde_json::from_value(metadata["packages"].take())?,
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

    pub fn package(&self, name: &str) -> Result<&Value> {
        let found = self.packages.iter().find(|package| package["name"] == name);
        found.with_context(|| format!("the workspace has no {name}"))
    }

    /// A text from the manifest of the package `name`.
    pub fn field(&self, name: &str, field: &str) -> Result<&str> {
        let text = self.package(name)?[field].as_str();
        text.with_context(|| format!("the manifest of {name} has no {field}"))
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
