//! This process as a member of its job.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use oxmpi_bootstrap::Bootstrap;
use parking_lot::Mutex;

use crate::latest::Latest;

/// The connection to the launcher.
pub type Launcher = Arc<Mutex<Box<dyn Bootstrap>>>;

/// What the launcher has told this process.
pub struct Member {
    /// Its rank in `MPI_COMM_WORLD`.
    pub rank: usize,
    /// The size of `MPI_COMM_WORLD`.
    pub size: usize,
    pub(crate) launcher: Launcher,
}

/// A process joins at most twice: a session may start after `MPI_Finalize`.
static MEMBER: Latest<Member> = Latest::unset();
static IS_JOINED: AtomicBool = AtomicBool::new(false);
static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// This process's place in the job, from the first start of MPI on. It stays after the end.
#[inline]
pub fn current() -> Option<&'static Member> {
    MEMBER.get()
}

/// Whether this process has joined its job, and has not left it.
#[inline]
pub fn is_joined() -> bool {
    IS_JOINED.load(Ordering::Acquire)
}

/// Records that this process has joined a job.
pub fn note_joined(rank: usize, size: usize, launcher: Launcher) {
    MEMBER.set(Member {
        rank,
        size,
        launcher,
    });
    IS_JOINED.store(true, Ordering::Release);
}

/// Records that this process has left its job.
pub fn note_left() {
    IS_JOINED.store(false, Ordering::Release);
}

/// Whether this process is a child that a rank has forked.
#[inline]
pub fn is_child() -> bool {
    IS_CHILD.load(Ordering::Relaxed)
}

/// Records that this process is a forked child. A fork handler may call it.
///
/// # Safety
/// It must be one: a child gives up its transfers without ending them.
pub unsafe fn note_forked() {
    IS_CHILD.store(true, Ordering::Relaxed);
}
