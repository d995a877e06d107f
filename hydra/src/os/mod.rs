//! The system calls that need `unsafe`.

pub mod signals;
pub mod spawn;

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{Pid, getpid, getppid};

/// The limit on open descriptors that this process was started with.
#[derive(Clone, Copy)]
pub struct DescriptorLimit {
    soft: u64,
    pub hard: u64,
}

impl DescriptorLimit {
    /// Lets this process open as many as it may.
    pub fn raise() -> nix::Result<Self> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;
        Ok(Self { soft, hard })
    }
}

/// Run in a new child: ties its life to `parent`'s, and undoes what the launcher did to itself.
/// It makes only system calls.
fn become_child(parent: Pid, limit: DescriptorLimit) -> nix::Result<()> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    if getppid() != parent {
        return Err(nix::Error::ESRCH);
    }
    setrlimit(Resource::RLIMIT_NOFILE, limit.soft, limit.hard)?;
    SigSet::empty().thread_set_mask()
}

/// Makes `command` die with this process, and ignore the keyboard's signals, which reach the
/// ranks through the tree.
pub fn tie_to_this_process(command: &mut Command, limit: DescriptorLimit) {
    let parent = getpid();
    let prepare = move || {
        for key in [Signal::SIGINT, Signal::SIGQUIT] {
            // SAFETY: ignoring a signal installs no handler.
            unsafe { signal(key, SigHandler::SigIgn) }?;
        }
        Ok(become_child(parent, limit)?)
    };
    // SAFETY: the closure makes only system calls, which is allowed between fork and exec.
    unsafe { command.pre_exec(prepare) };
}

/// Has `command` inherit `descriptor`, and returns its number there.
pub fn pass_on(command: &mut Command, descriptor: OwnedFd) -> RawFd {
    let number = descriptor.as_raw_fd();
    let keep = move || Ok(fcntl(&descriptor, FcntlArg::F_SETFD(FdFlag::empty())).map(drop)?);
    // SAFETY: the closure makes only a system call, which is allowed between fork and exec.
    unsafe { command.pre_exec(keep) };
    number
}

/// A copy of a descriptor that was [passed on](pass_on) to this process. No child gets either.
pub fn inherited(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: these commands touch no memory, whether or not the number is open, and nothing else
    // owns the copy.
    unsafe {
        libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC);
        let copy = nix::Error::result(libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3))?;
        Ok(OwnedFd::from_raw_fd(copy))
    }
}

/// A child that has ended, with its wait status.
pub fn reap() -> Option<(Pid, i32)> {
    let mut status = 0;
    // SAFETY: `status` is valid for the write. nix's wrapper would lose deaths by real-time signals.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) };
    (pid > 0).then(|| (Pid::from_raw(pid), status))
}

pub fn set_nonblocking(fd: impl AsFd) -> io::Result<()> {
    Ok(fcntl(fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map(drop)?)
}
