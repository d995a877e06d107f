//! Runs programs, turning a failure into an error that names the program.

use std::process::{Command, ExitStatus, Stdio};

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
        let status = self.status();
        check(self, status)
    }

    fn read(&mut self) -> Result<String> {
        Ok(String::from_utf8(self.read_bytes()?)?)
    }

    fn read_bytes(&mut self) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        let status = self.stderr(Stdio::inherit()).output().map(|output| {
            text = output.stdout;
            output.status
        });
        check(self, status)?;
        Ok(text)
    }

    fn succeeds(&mut self) -> bool {
        self.output().is_ok_and(|output| output.status.success())
    }
}

fn check(command: &Command, status: std::io::Result<ExitStatus>) -> Result<()> {
    let program = command.get_program().display();
    let status = status.with_context(|| format!("cannot run {program}"))?;
    ensure!(
        status.success(),
        "{program} {:?} failed ({status})",
        command.get_args().collect::<Vec<_>>()
    );
    Ok(())
}
