//! The outside tools that the checks need, installed under the target folder when absent.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::process::Run;
use crate::workspace::Workspace;

/// A cargo subcommand, and the version to install where the user has none.
pub struct CargoTool {
    name: &'static str,
    version: &'static str,
}

pub const HAKARI: CargoTool = CargoTool {
    name: "hakari",
    version: "0.9.39",
};

pub const NEXTEST: CargoTool = CargoTool {
    name: "nextest",
    version: "0.9.143",
};

const PYTHON_TOOLS: [&str; 2] = ["ruff==0.17.8", "mypy==2.5.0"];

impl CargoTool {
    /// `cargo NAME ARGUMENTS`, ready to run.
    pub fn command(&self, workspace: &Workspace, arguments: &str) -> Result<Command> {
        let Self { name, version } = self;
        let root = workspace.target.join("tools");
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path =
            std::env::join_paths(std::env::split_paths(&inherited).chain([root.join("bin")]))?;
        let command = |arguments| {
            let mut command = workspace.cargo(&format!("{name} {arguments}"));
            command.env("PATH", &path);
            command
        };
        if !command("--version").succeeds() {
            // Unoptimised, since building these takes far longer than running them.
            workspace
                .cargo(&format!("install --locked --debug cargo-{name}@{version}"))
                .arg("--root")
                .arg(&root)
                .env_remove("CARGO_TARGET_DIR")
                .env("CARGO_PROFILE_DEV_DEBUG", "false")
                .env("PATH", &path)
                .run()?;
        }
        Ok(command(arguments))
    }
}

/// Returns the folder that holds `ruff` and `mypy`.
pub fn python_linters(workspace: &Workspace) -> Result<PathBuf> {
    let environment = workspace.target.join("tools/python");
    let bin = environment.join("bin");
    if !bin.join("pip").exists() {
        Command::new("python3")
            .args(["-m", "venv"])
            .arg(&environment)
            .run()?;
    }
    Command::new(bin.join("pip"))
        .args(["install", "--quiet", "--disable-pip-version-check"])
        .args(PYTHON_TOOLS)
        .run()?;
    Ok(bin)
}
