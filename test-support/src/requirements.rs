//! Finds what a test needs, and skips the test if that is missing.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Returns `None` unless `is_there`, having said that the test is skipped for want of `what`.
///
/// # Panics
/// In place of that, if `OXMPI_TEST_FULL` is 1: a full run lets no test skip.
#[track_caller]
#[must_use]
pub fn require(is_there: bool, what: &str) -> Option<()> {
    if !is_there {
        let is_full = env::var_os("OXMPI_TEST_FULL").is_some_and(|full| full == "1");
        assert!(!is_full, "this test needs {what}");
        println!("skipped: this test needs {what}");
    }
    is_there.then_some(())
}

/// Requires the right to make namespaces, and the programs `ip` and `tools`.
#[must_use]
pub fn require_namespaces(tools: &str) -> Option<()> {
    let probe = format!(
        "PATH=$PATH:/usr/sbin; [ $UID = 0 ] && unshare -n -m -p -f true && hash ip {tools}"
    );
    let status = Command::new("bash").args(["-c", &probe]).status().unwrap();
    require(status.success(), &format!("root, and ip {tools}"))
}

/// Requires our installation.
pub fn prefix() -> Option<PathBuf> {
    let prefix = env::var_os("OXMPI_TEST_PREFIX").unwrap_or_default();
    require(!prefix.is_empty(), "an installation in OXMPI_TEST_PREFIX")?;
    Some(prefix.into())
}

/// Requires MPICH 5, whose headers are the reference.
pub fn mpich() -> Option<PathBuf> {
    let mpich = peers().join("mpich");
    let is_there = mpich.join("include/mpi_abi.h").exists();
    require(is_there, "tests/scripts/peers.sh mpich")?;
    Some(mpich)
}

/// The folder in which `tests/scripts/peers.sh` installs other MPIs.
pub fn peers() -> PathBuf {
    let usual = || env::home_dir().unwrap_or_default().join(".cache/mpi-peers");
    env::var_os("MPI_PEERS").map_or_else(usual, Into::into)
}

/// The top of the repository.
pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finish;

    /// It runs itself again, since the variable must be set before the test starts.
    #[test]
    fn a_missing_tool_skips_a_test_but_fails_a_full_run() {
        if env::var_os("OXMPI_TEST_COPY").is_some() {
            assert_eq!(require(true, "nothing"), Some(()));
            return assert_eq!(require(false, "a tool"), None);
        }
        let run = |full| {
            let mut copy = Command::new(env::current_exe().unwrap());
            copy.args(["--nocapture", "a_missing_tool"]);
            finish(copy.envs([("OXMPI_TEST_COPY", "1"), ("OXMPI_TEST_FULL", full)]))
        };
        let (status, text) = run("");
        assert!(status == 0 && text.contains("skipped: this test needs a tool"));
        let (status, text) = run("1");
        assert!(status != 0 && text.contains("needs a tool") && !text.contains("skipped"));
    }
}
