//! Running this program's tests again, in other surroundings.

use std::process::Command;

use oxmpi_test_support::finish;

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
    let (status, text) = finish(command);
    (status == 0, text)
}

/// Both streams of a command that must succeed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let (succeeded, text) = outcome(command);
    assert!(succeeded, "{command:?}:\n{text}");
    text
}

/// Runs `body` in a copy of this test whose ports are on the loopback interface alone.
pub fn on_loopback(body: impl FnOnce()) {
    if std::env::var("OXMPI_IFACE").is_ok_and(|name| name == "lo") {
        return body();
    }
    let mut copy = tests(&[std::thread::current().name().unwrap()]);
    assert!(output(copy.env("OXMPI_IFACE", "lo")).contains("ok. 1 passed"));
}

/// Runs the tests of `module` with ranks that share no memory, but for those named `skipped`.
pub fn over_tcp(module: &str, skipped: &str) {
    let mut tests = Command::new(std::env::current_exe().unwrap());
    tests.args([module, "--skip", "over_tcp", "--skip", skipped]);
    tests.envs([("OXMPI_IFACE", "lo"), ("OXMPI_TRANSPORT_INCLUDE", "tcp")]);
    assert!(!output(&mut tests).contains("ok. 0 passed"));
}

/// The class of the error that a call must give.
#[track_caller]
pub fn refusal<T>(result: oxmpi::Result<T>) -> oxmpi::ErrorClass {
    result.map(drop).unwrap_err().class()
}
