//! Runs shell scripts in a folder of their own.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use oxmpi_test_support::{output, prefix, require};
use tempfile::TempDir;

/// The installation is `$PREFIX`, and the folder of these tests is `$TESTS`.
pub struct Sandbox {
    pub prefix: PathBuf,
    folder: TempDir,
}

impl Sandbox {
    /// `None` means that the test is skipped, for want of an installation or of one of `tools`.
    pub fn with(tools: &str) -> Option<Self> {
        let prefix = prefix()?.canonicalize().unwrap();
        let has_tools = tools
            .split_whitespace()
            .all(|tool| which::which(tool).is_ok());
        require(has_tools, tools)?;
        Some(Self {
            prefix,
            folder: TempDir::new().unwrap(),
        })
    }

    /// What a bash script that must succeed prints on both streams, with our programs in its `PATH`.
    /// The installation is shortened to `P`, and the folder to `W`.
    pub fn run(&self, script: &str) -> String {
        self.run_without_path(&format!("PATH=$PREFIX/bin:$PATH\n{script}"))
    }

    /// The same, with `PATH` as it was.
    pub fn run_without_path(&self, script: &str) -> String {
        let folder = self.folder.path().canonicalize().unwrap();
        // On failure `output` shows stderr.
        let script = format!("trap 'cat .said; cat .said >&2' EXIT; (\n{script}\n) >.said 2>&1");
        let printed = output(
            Command::new("timeout")
                .args(["280", "bash", "-e", "-o", "pipefail", "-c", &script])
                .current_dir(&folder)
                .env_clear()
                .envs(env::vars_os().filter(|(name, _)| {
                    name == "PATH" || name.as_encoded_bytes().starts_with(b"PIP_")
                }))
                .env("HOME", env::home_dir().unwrap_or_default())
                .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
                .env("PREFIX", &self.prefix)
                .env("TESTS", concat!(env!("CARGO_MANIFEST_DIR"), "/tests")),
        );
        (printed.replace(self.prefix.to_str().unwrap(), "P"))
            .replace(folder.to_str().unwrap(), "W")
            .trim_end()
            .to_owned()
    }
}
