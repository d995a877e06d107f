//! Whether MPI has been initialized or finalized.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

use nix::sys::pthread::{Pthread, pthread_self};

use crate::{Error, Result, ensure, error, member, rival};

/// How a program promises to use threads. The runtime is safe, and as fast, at every level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    /// One thread.
    Single,
    /// Only the main thread calls MPI.
    Funneled,
    /// One thread at a time calls MPI.
    Serialized,
    /// Any thread, at any time.
    Multiple,
}

const UNSTARTED: u8 = 0;

const STARTING: u8 = 1;

const RUNNING: u8 = 2;

const FINALIZED: u8 = 3;

/// How far `MPI_Init` and `MPI_Finalize` have got. Sessions do not change it.
static PHASE: AtomicU8 = AtomicU8::new(UNSTARTED);

/// It holds a `Pthread`, because Rust's own handle of the main thread would look like a leak.
static MAIN_THREAD: OnceLock<(Pthread, ThreadLevel)> = OnceLock::new();

/// Whether `MPI_Init` has succeeded. It stays true after finalize.
pub fn is_initialized() -> bool {
    PHASE.load(Ordering::Acquire) >= RUNNING
}

/// Whether `MPI_Finalize` has finished.
pub fn is_finalized() -> bool {
    PHASE.load(Ordering::Acquire) == FINALIZED
}

/// The level given to `MPI_Init`. Sessions alone allow any use of threads.
pub fn thread_level() -> Result<ThreadLevel> {
    check_joined()?;
    Ok(MAIN_THREAD
        .get()
        .map_or(ThreadLevel::Multiple, |&(_, level)| level))
}

/// Whether this thread called `MPI_Init`.
pub fn is_main_thread() -> Result<bool> {
    check_joined()?;
    Ok(MAIN_THREAD
        .get()
        .is_some_and(|&(main, _)| main == pthread_self()))
}

/// The error for a call that needs MPI to be running. It says why MPI is not.
#[cold]
pub fn not_running() -> Error {
    if member::is_child() && !is_finalized() {
        error!(
            Other,
            "this process was forked from the rank, and only the rank can communicate"
        )
    } else if is_finalized() || member::current().is_some() && !member::is_joined() {
        error!(Other, "MPI has been finalized")
    } else if let Some(conflict) = rival::find() {
        error!(Other, "MPI has not been initialized here: {conflict}")
    } else {
        error!(Other, "MPI has not been initialized")
    }
}

/// Fails unless this process is in its job.
#[inline]
pub fn check_joined() -> Result<()> {
    member::is_joined().then_some(()).ok_or_else(not_running)
}

/// Whether `MPI_Init` has succeeded and `MPI_Finalize` has not finished.
pub fn is_running() -> bool {
    PHASE.load(Ordering::Acquire) == RUNNING
}

/// Records the start of `MPI_Init`, which fails the second time.
pub fn begin_init() -> Result<()> {
    let first = PHASE.compare_exchange(UNSTARTED, STARTING, Ordering::AcqRel, Ordering::Acquire);
    ensure!(first.is_ok(), Other, "MPI can be initialized only once");
    Ok(())
}

/// Records that `MPI_Init` has succeeded on this thread.
pub fn end_init(thread_level: ThreadLevel) {
    MAIN_THREAD.get_or_init(|| (pthread_self(), thread_level));
    PHASE.store(RUNNING, Ordering::Release);
}

/// Records that `MPI_Finalize` has finished.
pub fn end_finalize() {
    PHASE.store(FINALIZED, Ordering::Release);
}
