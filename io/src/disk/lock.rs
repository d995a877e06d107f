//! Locks on bytes of the file, for atomic mode. The kernel drops them however a process ends.

use std::ops::Range;

use nix::fcntl::{FcntlArg, fcntl};
use oxmpi_runtime::Result;

use super::{Disk, uninterrupted};
use crate::Direction;

impl Disk {
    /// Runs `access`, which touches only `span` and waits for no other rank, with no conflicting
    /// access beside it.
    pub fn atomically<T>(
        &self,
        direction: Direction,
        span: Range<u64>,
        access: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        // A lock of no length would reach to the end of any file.
        if span.is_empty() {
            return access();
        }
        let _one_thread = self.locking.lock();
        let kind = match direction {
            Direction::Read => libc::F_RDLCK,
            Direction::Write => libc::F_WRLCK,
        };
        self.set_lock(kind, &span)?;
        let outcome = access();
        let unlocked = self.set_lock(libc::F_UNLCK, &span);
        outcome.and_then(|value| unlocked.map(|()| value))
    }

    fn set_lock(&self, kind: libc::c_int, span: &Range<u64>) -> Result<()> {
        let lock = libc::flock {
            l_type: kind as libc::c_short,
            l_whence: libc::SEEK_SET as libc::c_short,
            l_start: span.start as i64,
            l_len: (span.end - span.start) as i64,
            l_pid: 0,
        };
        let set = uninterrupted(|| fcntl(&self.file, FcntlArg::F_OFD_SETLKW(&lock)));
        (set.map(drop)).map_err(|cause| self.failure("lock bytes, which atomic mode needs", cause))
    }
}
