//! Ending the job at once. A signal handler may do that, whatever it has interrupted.

use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::io::{Cursor, Write};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::alarm;
use oxmpi_sys::thread::without_signals;
use oxmpi_watch::threads;

use crate::call;
use crate::member::{self, current};

/// Flushing files and telling the launcher need locks of the C library, which the interrupted code
/// or a blocked thread may hold for ever. After this many seconds the process exits without them.
const TIME_LIMIT: u32 = 5;

static IS_ABORTING: AtomicBool = AtomicBool::new(false);
static EXIT_STATUS: AtomicI32 = AtomicI32::new(1);

/// Ends every rank of the job with `code`, after showing `message`. It takes no runtime lock.
pub fn abort(code: i32, message: &str) -> ! {
    abort_with(code, &message)
}

fn abort_with(code: i32, message: &dyn Display) -> ! {
    flush_stdout();
    show(message);
    let is_first = without_signals(|| {
        let is_first = !IS_ABORTING.swap(true, Ordering::Relaxed);
        if is_first {
            // A code such as 256 must not read as success.
            let status = if code != 0 && code as u8 == 0 {
                1
            } else {
                code
            };
            EXIT_STATUS.store(status, Ordering::Relaxed);
            exit_after(TIME_LIMIT);
        }
        is_first
    });
    let _ = SigSet::from(Signal::SIGALRM).thread_unblock();
    if !is_first {
        // The first caller ends the process, or else its alarm does.
        loop {
            nix::unistd::pause();
        }
    }
    // SAFETY: a null stream means every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    if let Some(job) = current().filter(|_| member::is_joined())
        && let Some(mut launcher) = job.launcher.try_lock_for(Duration::from_secs(1))
    {
        launcher.abort(code, "");
    }
    exit()
}

/// `MPI_Abort`.
pub fn abort_for_program(code: i32) -> ! {
    let caller = std::fmt::from_fn(|out| match current() {
        Some(job) => write!(out, "rank {}", job.rank),
        None => out.write_str("a process"),
    });
    abort_with(
        code,
        &format_args!("oxmpi: {caller} called MPI_Abort with code {code}"),
    )
}

/// Ends the job over a failure that no caller can recover from.
#[cold]
pub fn fail(cause: &dyn Display) -> ! {
    fail_with(oxmpi_sys::limits::explain_descriptors(cause.to_string()))
}

fn fail_with(cause: impl Display) -> ! {
    let rank = current().map_or(0, |job| job.rank);
    abort_with(1, &format_args!("oxmpi: rank {rank}: {cause}"))
}

/// Ends the job because a signal handler needs a lock that its own thread holds. No error can be
/// returned, since even finding the call's error handler takes that lock.
pub fn fail_for_reentry() -> ! {
    // If there are other threads, the last call may be one of theirs. Calls of MPI_T are not recorded.
    let call = call::current().filter(|_| call::trace().is_inside() && threads::is_alone());
    fail_with(format_args!(
        "a signal handler called {} while its thread was in the middle of another MPI call. \
         A handler may call MPI_Abort, MPI_Comm_rank, MPI_Comm_size and a few other queries; \
         for anything else, set a flag there and make the call outside the handler",
        call.unwrap_or("MPI")
    ))
}

/// Flushes C's standard output, unless a thread holds its lock, as a parked one may for ever.
pub fn flush_stdout() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        fn ftrylockfile(stream: *mut libc::FILE) -> c_int;
        fn funlockfile(stream: *mut libc::FILE);
    }
    // SAFETY: the C library never frees this stream, even if the program has closed it.
    unsafe {
        if ftrylockfile(stdout) == 0 {
            libc::fflush(stdout);
            funlockfile(stdout);
        }
    }
}

/// Writes a line to standard error. It takes no lock, and a short line allocates nothing.
fn show(message: &dyn Display) {
    let (mut short, long) = (Cursor::new([0; 512]), || format!("{message}\n"));
    let mut rest = match writeln!(short, "{message}") {
        Ok(()) => &short.get_ref()[..short.position() as usize],
        Err(_) => &long().into_bytes(),
    };
    while !rest.is_empty() {
        match nix::unistd::write(std::io::stderr(), rest) {
            Ok(written @ 1..) => rest = &rest[written..],
            Err(Errno::EINTR) => {}
            _ => return,
        }
    }
}

/// Takes the alarm and its signal away from the program.
fn exit_after(seconds: u32) {
    extern "C" fn on_alarm(_: c_int, cause: *mut libc::siginfo_t, _: *mut c_void) {
        // SAFETY: the kernel describes the signal. A program's other timers give another code.
        if unsafe { (*cause).si_code } == libc::SI_KERNEL {
            exit()
        }
    }

    alarm::cancel();
    // Ignoring the signal first discards one that is pending.
    for handler in [SigHandler::SigIgn, SigHandler::SigAction(on_alarm)] {
        let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
        // SAFETY: the handler only exits, and the old action is not used.
        let _ = unsafe { sigaction(Signal::SIGALRM, &action) };
    }
    alarm::set(seconds);
}

fn exit() -> ! {
    // SAFETY: it does not return. Exit handlers are skipped because they might call MPI.
    unsafe { libc::_exit(EXIT_STATUS.load(Ordering::Relaxed)) }
}
