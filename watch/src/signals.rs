//! This process's signal handlers, and whether they can end a wait.

use libc::c_int;

use crate::stack::Module;

/// Only a running process raises these: through a fault, a failed write, or its use of processor
/// time.
const RAISED_BY_RUNNING: [c_int; 11] = [
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGPIPE,
    libc::SIGPROF,
    libc::SIGSEGV,
    libc::SIGSYS,
    libc::SIGTRAP,
    libc::SIGVTALRM,
    libc::SIGXFSZ,
];

/// The other signals that dump core. A crash handler, such as gfortran's, takes these too.
const DUMP_CORE: [c_int; 2] = [libc::SIGQUIT, libc::SIGXCPU];

/// How the names of the files that hold Python's interpreter start.
const PYTHON: [&str; 2] = ["python", "libpython"];

/// The same for libraries whose handler prints a report and aborts, whatever the signal.
const ABORTING: [&str; 1] = ["libpetsc"];

/// A function that is installed for a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handler {
    /// The signal's number.
    pub signal: c_int,
    function: usize,
}

/// What a handler can do to a process whose threads are all waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It cannot run, or it only ends the process.
    Nothing,
    /// It leaves its work to Python's main thread, which cannot do that inside an MPI call.
    WakesPython,
    /// It may wake a thread, or call MPI itself.
    Anything,
}

impl Handler {
    fn of(signal: c_int) -> Option<Self> {
        // SAFETY: the structure is plain data, and with no new action the call changes nothing.
        let action = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            (libc::sigaction(signal, std::ptr::null(), &mut action) == 0).then_some(action)?
        };
        let function = action.sa_sigaction;
        (function != libc::SIG_DFL && function != libc::SIG_IGN)
            .then_some(Self { signal, function })
    }

    /// Those that are installed now, but for the C library's own.
    pub fn all() -> Vec<Self> {
        (1..=libc::SIGRTMAX()).filter_map(Self::of).collect()
    }

    /// What it can do.
    pub fn effect(self) -> Effect {
        let is_for_crashes = DUMP_CORE.contains(&self.signal)
            && Self::of(libc::SIGSEGV).is_some_and(|it| it.function == self.function);
        if is_for_crashes || RAISED_BY_RUNNING.contains(&self.signal) {
            return Effect::Nothing;
        }
        match Module::holding(self.function) {
            Some(module) if module.is_named(&ABORTING) => Effect::Nothing,
            Some(module) if module.is_named(&PYTHON) => Effect::WakesPython,
            _ => Effect::Anything,
        }
    }
}

/// Whether the program is Python itself, whose main thread is then the process's first.
pub(crate) fn is_python() -> bool {
    // SAFETY: it only reads what the kernel gave the program.
    let entry = unsafe { libc::getauxval(libc::AT_ENTRY) };
    Module::holding(entry as usize).is_some_and(|program| program.is_named(&PYTHON))
}

/// Such as `SIGINT`, or `signal 40`.
pub(crate) fn name(signal: c_int) -> String {
    let known = nix::sys::signal::Signal::try_from(signal);
    known.map_or_else(|_| format!("signal {signal}"), |it| it.as_str().into())
}
