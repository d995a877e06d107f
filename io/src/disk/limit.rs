//! The limit on the size of files (`ulimit -f`). The kernel enforces it with SIGXFSZ, which kills.

use std::io::{self, ErrorKind};

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use super::Disk;

#[derive(Clone, Copy)]
pub struct SizeLimit(u64);

impl SizeLimit {
    /// Refuses to write up to byte `end` if the kernel would.
    #[inline]
    pub fn permit(self, end: u64) -> io::Result<()> {
        if end <= self.0 {
            return Ok(());
        }
        let limit = self.0;
        let cause = format!("File too large for the limit of {limit} bytes (see ulimit -f)");
        Err(io::Error::new(ErrorKind::FileTooLarge, cause))
    }
}

impl Disk {
    /// The limit in force now, which the program may change at any time. Devices have none.
    pub(super) fn size_limit(&self) -> SizeLimit {
        let limits = self
            .is_regular
            .then(|| getrlimit(Resource::RLIMIT_FSIZE).ok());
        SizeLimit(limits.flatten().map_or(RLIM_INFINITY, |(soft, _)| soft))
    }

    /// Refuses to make the file `size` bytes long if the kernel would. It may always shrink.
    pub(super) fn permit_size(&self, size: u64) -> io::Result<()> {
        match self.size_limit().permit(size) {
            Err(_) if size <= self.file.metadata()?.len() => Ok(()),
            verdict => verdict,
        }
    }
}
