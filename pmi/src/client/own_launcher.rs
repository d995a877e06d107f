//! Starting an `mpiexec` to serve a process that began without one.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use oxmpi_sys::loaded;

use super::channel::Channel;
use super::socket::SocketClient;
use crate::wire::Version;
use crate::{Error, Result};

/// Has `mpiexec` serve its parent as rank 0 of 1, over its stdin. The next argument is the parent's name.
pub const SINGLETON_FLAG: &str = "--singleton";

/// The name under which a program that holds the launcher is started to act as one.
pub const EMBEDDED_NAME: &str = "oxmpi-mpiexec";

static IS_EMBEDDED: AtomicBool = AtomicBool::new(false);

/// Says that this program holds the launcher, so that it can spawn with no `mpiexec` installed.
pub fn use_embedded_launcher() {
    IS_EMBEDDED.store(true, Relaxed);
}

/// The `mpiexec` that was installed with this library, or else the one in `PATH`.
fn mpiexec() -> PathBuf {
    let beside = || {
        let objects = loaded::objects();
        let own = objects.iter().find(|object| object.holds_this_code())?;
        let path = own.path().unwrap_or("/proc/self/exe".as_ref());
        let library = path.canonicalize().ok()?;
        Some(library.parent()?.parent()?.join("bin/mpiexec")).filter(|path| path.is_file())
    };
    beside().unwrap_or("mpiexec".into())
}

/// The launcher ends by itself, once the connection is closed and the jobs that it started are over.
pub(super) fn start() -> Result<SocketClient> {
    let (program, name) = match IS_EMBEDDED.load(Relaxed) {
        true => (std::env::current_exe()?, EMBEDDED_NAME),
        false => (mpiexec(), "mpiexec"),
    };
    let (ours, theirs) = UnixStream::pair()?;
    let failed = |cause: &str| Error::Unreachable(format!("{}: {cause}", program.display()));
    Command::new(&program)
        .arg0(name)
        .arg(SINGLETON_FLAG)
        .arg(std::env::args_os().next().unwrap_or("program".into()))
        .stdin(OwnedFd::from(theirs))
        // The keyboard's signals are for this process, which may survive them.
        .process_group(0)
        .spawn()
        .map_err(|cause| failed(&cause.to_string()))?;
    let mut channel = Channel::new(ours.into());
    match channel.greet(Version::One) {
        Ok(true) => SocketClient::new(channel, 0, 1),
        _ => Err(failed(
            "it did not answer; spawning without a launcher needs oxmpi's own mpiexec",
        )),
    }
}
