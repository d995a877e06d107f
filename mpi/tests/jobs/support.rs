//! Running this program's tests again, in other surroundings.

use std::path::PathBuf;
use std::process::{Command, Output};

/// This program, with the arguments that run these tests one after another.
pub fn tests(names: &[&str]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--test-threads=1"]).args(names);
    command
}

/// The same on `ranks` ranks of a launcher that `launch` did not start.
pub fn under_mpiexec(ranks: usize, names: &[&str]) -> Command {
    let tests = tests(names);
    oxmpi_hydra::embedded::command(ranks, tests.get_args().map(Into::into)).unwrap()
}

/// Both streams of a command, and whether it succeeded.
pub fn outcome(command: &mut Command) -> (bool, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    (
        status.success(),
        String::from_utf8_lossy(&[stdout, stderr].concat()).into(),
    )
}

/// Both streams of a command that must succeed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let (succeeded, text) = outcome(command);
    assert!(succeeded, "{command:?}:\n{text}");
    text
}

/// Says that a test is skipped for want of something, or fails if all must run.
pub fn required<T>(found: Option<T>, missing: &str) -> Option<T> {
    if found.is_none() {
        assert!(
            !std::env::var("OXMPI_TEST_FULL").is_ok_and(|full| full == "1"),
            "{missing}"
        );
        println!("skipped: {missing}");
    }
    found
}

/// The top of the repository.
pub fn repository() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), ".."].iter().collect()
}
