//! Starting an `mpiexec` to serve a process that began without one.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::channel::Channel;
use super::ffi::own_file;
use super::pmi1::Pmi1;
use crate::wire::Version;
use crate::{Error, Result};

/// Has `mpiexec` serve its parent as rank 0 of 1, over its stdin. The parent's name follows.
pub const SINGLETON_FLAG: &str = "--singleton";

/// The `mpiexec` that was installed with this library, or else the one in `PATH`.
fn mpiexec() -> PathBuf {
    let beside = || {
        let library = Path::new(OsStr::from_bytes(&own_file()?))
            .canonicalize()
            .ok()?;
        Some(library.parent()?.parent()?.join("bin/mpiexec")).filter(|path| path.is_file())
    };
    beside().unwrap_or("mpiexec".into())
}

/// The launcher ends by itself, once the connection is closed and the jobs that it started are over.
pub(super) fn start() -> Result<Pmi1> {
    let (program, (ours, theirs)) = (mpiexec(), UnixStream::pair()?);
    let failed = |cause: &str| Error::Unreachable(format!("{}: {cause}", program.display()));
    Command::new(&program)
        .arg(SINGLETON_FLAG)
        .arg(std::env::args_os().next().unwrap_or("program".into()))
        .stdin(OwnedFd::from(theirs))
        // The keyboard's signals are for this process, which may survive them.
        .process_group(0)
        .spawn()
        .map_err(|cause| failed(&cause.to_string()))?;
    let mut channel = Channel::new(ours.into());
    match channel.greet(Version::One) {
        Ok(true) => Ok(Pmi1::new(channel, 0, 1)),
        _ => Err(failed(
            "it would not serve a program that started on its own",
        )),
    }
}
