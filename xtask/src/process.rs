//! Runs programs, turning a failure into an error that names the program.

use std::process::{Child, Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

pub trait Run {
    /// Runs to the end, with our own standard streams.
    fn run(&mut self) -> Result<()>;
    /// Runs to the end and returns the standard output.
    fn read(&mut self) -> Result<String>;
    /// The same, for output that is not text.
    fn read_bytes(&mut self) -> Result<Vec<u8>>;
    /// Whether the program exists and succeeds. Its output is dropped.
    fn succeeds(&mut self) -> bool;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let output = self.spawn().and_then(Child::wait_with_output);
        check(self, output).map(drop)
    }

    fn read(&mut self) -> Result<String> {
        Ok(String::from_utf8(self.read_bytes()?)?)
    }

    fn read_bytes(&mut self) -> Result<Vec<u8>> {
        let output = self.stderr(Stdio::inherit()).output();
        check(self, output)
    }

    fn succeeds(&mut self) -> bool {
        self.output().is_ok_and(|output| output.status.success())
    }
}

/// Returns what was captured of the standard output.
fn check(command: &Command, output: std::io::Result<Output>) -> Result<Vec<u8>> {
    let program = command.get_program().display();
    let Output { status, stdout, .. } = output.with_context(|| format!("cannot run {program}"))?;
    ensure!(
        status.success(),
        "{program} {:?} failed ({status})",
        command.get_args().collect::<Vec<_>>()
    );
    Ok(stdout)
}
