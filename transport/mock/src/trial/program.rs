//! MPI programs, built and run with the installation in `OXMPI_TEST_PREFIX`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use oxmpi_test_support::{finish, prefix};
use tempfile::TempDir;

/// A compiled C program.
pub struct Program {
    prefix: PathBuf,
    folder: TempDir,
}

impl Program {
    /// Compiles `source`. It is None, and the test is to be skipped, if there is no installation.
    pub fn build(source: impl AsRef<Path>, flags: &[&OsStr]) -> Option<Self> {
        let prefix = prefix()?;
        let folder = TempDir::new().expect("there is a temporary folder");
        let mut compiler = Command::new(prefix.join("bin/mpicc"));
        compiler
            .arg(source.as_ref())
            .args(flags)
            .arg("-o")
            .arg(folder.path().join("program"));
        let (status, text) = finish(&mut compiler);
        assert_eq!(status, 0, "{text}");
        Some(Self { prefix, folder })
    }

    /// The command that runs it under `mpiexec`, with `options` split at spaces.
    pub fn launch(&self, options: &str) -> Command {
        let mut command = Command::new("timeout");
        command
            .args(["--kill-after=5s", "120s"])
            .arg(self.prefix.join("bin/mpiexec"));
        command
            .args(options.split_whitespace())
            .arg(self.folder.path().join("program"));
        command
    }
}
