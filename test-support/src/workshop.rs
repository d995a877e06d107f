//! A folder in which a test compiles programs and runs shell commands.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{output, prefix, require, root};

/// A temporary folder, and the installation under test.
pub struct Workshop {
    /// Where scripts run. Other users may read it.
    pub folder: TempDir,
    /// The installation.
    pub prefix: PathBuf,
}

impl Workshop {
    /// An empty folder. `None` means that the test is skipped.
    pub fn empty() -> Option<Self> {
        let (prefix, folder) = (prefix()?, TempDir::new().unwrap());
        std::fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        Some(Self { folder, prefix })
    }

    /// Compiles a C file, named from the top of the repository, to `program` in the folder.
    pub fn compile(&self, source: impl AsRef<Path>, optimisation: &str, program: impl AsRef<Path>) {
        let mut compile = Command::new(self.prefix.join("bin/mpicc"));
        compile
            .args(["-g", optimisation, "-pthread"])
            .arg(root().join(source));
        output(
            compile
                .args(["-lm", "-o"])
                .arg(self.folder.path().join(program)),
        );
    }

    /// A workshop with these C files compiled to their stems.
    pub fn with(sources: &[&str]) -> Option<Self> {
        let workshop = Self::empty()?;
        for source in sources.iter().map(Path::new) {
            workshop.compile(source, "-O1", source.file_stem().unwrap());
        }
        Some(workshop)
    }

    /// Skips the test unless the command `probe` succeeds.
    pub fn needing(self, probe: &str, what: &str) -> Option<Self> {
        require(self.run(probe).0, what).map(|()| self)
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
