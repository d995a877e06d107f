//! Test hosts in network namespaces of their own. They need root.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::{output, prefix, require_namespaces, root};

/// Hosts `host1` to `hostN`, at 10.77.0.N on `eth0`. They are removed when this is dropped.
pub struct Hosts {
    folder: TempDir,
    prefix: PathBuf,
}

impl Hosts {
    /// Starts `count` hosts. `None` means that the test is skipped.
    pub fn up(count: usize) -> Option<Self> {
        let prefix = prefix()?;
        require_namespaces("ss nft")?;
        let folder = TempDir::new().unwrap();
        let hosts = Self { folder, prefix };
        output(
            hosts
                .script()
                .args(["up", &count.to_string()])
                .env("SSH", "fake"),
        );
        Some(hosts)
    }

    fn script(&self) -> Command {
        let mut command = Command::new(root().join("tests/scripts/two-hosts.sh"));
        let folder = self.folder.path();
        command
            .current_dir(folder)
            .env("HOSTS_DIR", folder.join("hosts"));
        command
    }

    /// Compiles a C file, named from the top of the repository, to its stem in the scripts' folder.
    pub fn build(&self, source: &str) {
        let source = root().join(source);
        let program = self.folder.path().join(source.file_stem().unwrap());
        let mut compile = Command::new(self.prefix.join("bin/mpicc"));
        output(
            compile
                .args(["-O1", "-pthread"])
                .arg(source)
                .args(["-lm", "-o"])
                .arg(program),
        );
    }

    /// The output of a bash script that must succeed. It runs on `host1`, with our `mpiexec` on its
    /// path and `$ROOT` set. `ssh hostN` and `ssh switch` work.
    pub fn run(&self, script: &str) -> String {
        let bin = self.prefix.join("bin");
        let mut command = self.script();
        command.args([
            "exec", "host1", "timeout", "280", "bash", "-e", "-o", "pipefail", "-c",
        ]);
        output(
            command
                .arg(format!("PATH=$BIN:$PATH\n{script}"))
                .env("BIN", bin)
                .env("ROOT", root()),
        )
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        let _ = self.script().arg("down").status();
    }
}
