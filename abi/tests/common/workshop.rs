//! A folder in which a test compiles programs and runs shell commands.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::hosts::root;
use super::{output, prefix, required};

pub struct Workshop {
    folder: TempDir,
    prefix: PathBuf,
}

impl Workshop {
    /// Compiles C files, named from the top of the repository, to their stems. `None` means that
    /// the test is skipped.
    pub fn with(sources: &[&str]) -> Option<Self> {
        let (prefix, folder) = (prefix()?, TempDir::new().unwrap());
        std::fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        for source in sources.iter().map(|source| root().join(source)) {
            let mut compile = Command::new(prefix.join("bin/mpicc"));
            compile.args(["-g", "-O1", "-pthread"]).arg(&source);
            let program = folder.path().join(source.file_stem().unwrap());
            output(compile.args(["-lm", "-o"]).arg(program));
        }
        Some(Self { folder, prefix })
    }

    /// Skips the test unless the command `probe` succeeds.
    pub fn needing(self, probe: &str, what: &str) -> Option<Self> {
        let found = self.run(probe).0.then(PathBuf::new);
        required(found, &format!("this needs {what}")).map(|_| self)
    }

    /// Whether a bash script succeeds, and all that it prints. Our programs are on its path, and
    /// `$PREFIX` is set.
    pub fn run(&self, script: &str) -> (bool, String) {
        let script = format!("exec 2>&1; PATH=$PREFIX/bin:$PATH\n{script}");
        let mut bash = Command::new("timeout");
        bash.args(["280", "bash", "-e", "-c", &script]);
        bash.env("PREFIX", &self.prefix).current_dir(&self.folder);
        let ended = bash.output().unwrap();
        let printed = String::from_utf8_lossy(&ended.stdout);
        (ended.status.success(), printed.into())
    }

    /// Requires a script to succeed, with "ok" as its last line. Returns what it printed.
    #[track_caller]
    pub fn passes(&self, script: &str) -> String {
        let (succeeded, printed) = self.run(script);
        let is_ok = succeeded && printed.lines().last() == Some("ok");
        assert!(is_ok, "{script}\n{printed}");
        printed
    }
}
