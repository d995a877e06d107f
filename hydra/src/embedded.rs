//! The launcher inside another program, which can then start itself as a job with no `mpiexec`.
//!
//! The launcher needs a process of its own, since it takes over signals and children. So the program
//! starts a copy of itself with [`command`], and that copy calls [`take_over`] before its `main`.

use std::env::{args_os, current_exe};
use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::unistd::getppid;
use oxmpi_pmi::client::{EMBEDDED_NAME, use_embedded_launcher};

use crate::launcher::is_embedded;
use crate::os::{self, signals};
use crate::relay::PROGRAMS_STREAMS;
use crate::{root, singleton};

/// Followed by the parent's process id, the numbers of its stdout and stderr, the number of ranks,
/// and the words that start one.
const FLAG: &str = "--for";

/// The launcher of `ranks` copies of this program, on this host. They inherit its variables.
///
/// The job is killed if the thread that starts the command ends first.
pub fn command(ranks: usize, args: impl IntoIterator<Item = OsString>) -> io::Result<Command> {
    let program = current_exe()?;
    let mut command = Command::new(&program);
    command.arg0(EMBEDDED_NAME).arg(FLAG);
    command.arg(std::process::id().to_string());
    for stream in [io::stdout().as_fd(), io::stderr().as_fd()] {
        let number = os::pass_on(&mut command, stream.try_clone_to_owned()?);
        command.arg(number.to_string());
    }
    command.arg(ranks.to_string());
    command.arg(program).args(args);
    Ok(command)
}

/// If this process was started to be a launcher, runs that and exits. Call it before `main`.
///
/// From then on, the program can also spawn when it was started on its own.
pub fn take_over() {
    if is_embedded() {
        signals::ignore_broken_pipes();
        std::process::exit(crate::status_of(run(args_os().skip(1).collect())).into());
    }
    use_embedded_launcher();
}

fn run(args: Vec<OsString>) -> Result<u8> {
    let [flag, parent, out, err, ranks, program, program_args @ ..] = &args[..] else {
        return crate::run(args, |_| Ok(()));
    };
    if flag != FLAG {
        bail!("{} is not {FLAG}", flag.display());
    }
    set_pdeathsig(Signal::SIGKILL)?;
    ensure!(
        *parent == *getppid().to_string(),
        "the program that asked for the job has ended"
    );
    let inherit = |word: &OsString| anyhow::Ok(os::inherited(word.to_string_lossy().parse()?)?);
    let _ = PROGRAMS_STREAMS.set([inherit(out)?, inherit(err)?]);
    let mut options = singleton::on_this_host(ranks.clone(), program.clone())?;
    // As words of the command line, a colon among them would start a section.
    options.sections[0].argv.extend_from_slice(program_args);
    root::run(options, None)
}
