//! The first process: it starts the launcher, and passes on what the job prints.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::Stdio;

use super::replay::{Caller, Launch, Target};

/// How much of the end of a failed job's stderr becomes its error.
const KEPT_BYTES: usize = 32 << 10;

/// Runs the job to its end. The message of a failure has been printed.
pub fn run(launch: &Launch) -> Result<(), String> {
    let ran = Caller::of_this_thread()
        .and_then(|caller| supervise(&caller, launch).map_err(|cause| cause.to_string()));
    ran.unwrap_or_else(|cause| {
        let site = &launch.site;
        let message = format!("oxmpi: the launch at {site} cannot start: {cause}");
        eprintln!("{message}");
        Err(message)
    })
}

fn supervise(caller: &Caller, launch: &Launch) -> io::Result<Result<(), String>> {
    if launch.ranks == 0 {
        return Err(io::Error::other("a job needs a rank"));
    }
    let (arguments, is_test) = (caller.arguments(), matches!(caller, Caller::Test(_)));
    let mut command = oxmpi_hydra::embedded::command(launch.ranks, arguments.clone())?;
    Target::tell(&mut command, &arguments, launch);
    if is_test {
        command.stdin(Stdio::null()).stdout(Stdio::piped());
    }
    let mut launcher = command.stderr(Stdio::piped()).spawn()?;
    let errors = launcher.stderr.take().expect("it is piped");
    let mut kept = Tail::default();
    match launcher.stdout.take() {
        // The harness captures only what goes through the printing macros.
        Some(output) => std::thread::scope(|scope| {
            scope.spawn(|| for_each_line(output, |line| print!("{line}")));
            for_each_line(errors, |line| {
                eprint!("{line}");
                kept.push(line.as_bytes());
            });
        }),
        None => _ = io::copy(&mut { errors }, &mut kept),
    }
    let status = launcher.wait()?;
    if status.code().is_none() {
        let line = format!("oxmpi: the launcher ended with {status}");
        eprintln!("{line}");
        kept.push(line.as_bytes());
    }
    Ok(status.success().then_some(()).ok_or_else(|| kept.text()))
}

fn for_each_line(stream: impl Read, mut take: impl FnMut(&str)) {
    for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
        take(&(String::from_utf8_lossy(&line) + "\n"));
    }
}

#[derive(Default)]
struct Tail(VecDeque<u8>);

impl Tail {
    fn push(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
        self.0.drain(..self.0.len().saturating_sub(KEPT_BYTES));
    }

    fn text(mut self) -> String {
        String::from_utf8_lossy(self.0.make_contiguous())
            .trim()
            .into()
    }
}

/// Writes to stderr too.
impl Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        io::stderr().write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
