//! Signals, read from a descriptor.

use std::mem::MaybeUninit;

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

/// What a user sends to end a job.
pub const ENDING: [Signal; 4] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
];

/// What else is passed on to the ranks.
const PASSING: [Signal; 5] = [
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGTSTP,
    Signal::SIGCONT,
];

/// Diverts SIGCHLD and the forwarded signals to a descriptor, for this thread and those it starts.
/// One that is ignored, as under `nohup`, stays so.
pub fn divert() -> nix::Result<SignalFd> {
    // An inherited "ignore" would make the kernel discard the ranks' statuses.
    // SAFETY: the default action installs no handler.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    let wanted = ENDING
        .into_iter()
        .chain(PASSING)
        .filter(|&s| !is_ignored(s));
    let set: SigSet = wanted.chain([Signal::SIGCHLD]).collect();
    // With SIGTTIN blocked, reading a terminal from the background fails instead of stopping us.
    (set | Signal::SIGTTIN).thread_block()?;
    SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
}

/// Ignores SIGPIPE. Rust does so before `main`, but an embedded launcher runs before that.
pub fn ignore_broken_pipes() {
    // SAFETY: ignoring a signal installs no handler.
    let _ = unsafe { signal(Signal::SIGPIPE, SigHandler::SigIgn) };
}

fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, the call only fills in `action`, for which zeros are valid too.
    unsafe {
        libc::sigaction(signal as i32, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// The name and number of a signal, for a message.
pub fn describe(number: i32) -> String {
    match Signal::try_from(number) {
        Ok(signal) => format!("{signal} (signal {number})"),
        Err(_) => format!("signal {number}"),
    }
}
