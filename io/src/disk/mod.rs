//! One rank's descriptor for a file, and the system calls on it.

mod kind;
mod limit;
mod lock;
mod lustre;
mod mapped;
mod runs;

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::errno::Errno;
use nix::fcntl::{F_SETFL, OFlag, fcntl, posix_fallocate};
use oxmpi_runtime::{Error, Result};
use oxmpi_sys::mutex::Mutex;

use crate::Mode;
use crate::failure::failure;
pub use kind::Kind;
use limit::SizeLimit;
pub use lustre::Striping;

pub struct Disk {
    file: fs::File,
    path: PathBuf,
    kind: Kind,
    is_regular: bool,
    /// Whether accesses bypass this host's cache.
    is_direct: bool,
    /// A lock on bytes belongs to the descriptor, so it does not keep our own threads out.
    locking: Mutex<()>,
    is_unsynced: AtomicBool,
    /// The pages of the last mapped write. Mapping costs four times as much as the copy, and the
    /// columns or fields of one array are often written one after another.
    last_pages: Mutex<Option<mapped::Pages>>,
}

impl Disk {
    pub fn open(path: &Path, mode: Mode, permissions: u32) -> Result<Self> {
        let open_with = |read, flags| {
            OpenOptions::new()
                .read(read)
                .write(mode.may_write())
                .create(mode.contains(Mode::CREATE))
                .create_new(mode.contains(Mode::CREATE | Mode::EXCLUSIVE))
                .truncate(false)
                .mode(permissions)
                .custom_flags(flags)
                .open(path)
        };
        // Without `O_NONBLOCK`, opening a FIFO would wait for its other end. With it, a file is
        // refused while another process, such as an NFS or Samba server, gives up its lease.
        let open = |read| match open_with(read, libc::O_NONBLOCK) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => open_with(read, 0),
            opened => opened,
        };
        let prepare = || -> io::Result<_> {
            // Even a file that is only written must be readable in order to be mapped.
            let file = match open(true) {
                Err(_) if mode.contains(Mode::WRITE_ONLY) => open(false)?,
                opened => opened?,
            };
            fcntl(&file, F_SETFL(OFlag::empty()))?;
            let file_type = file.metadata()?.file_type();
            Ok((Kind::of(&file, file_type)?, file_type.is_file(), file))
        };
        let (kind, is_regular, file) =
            prepare().map_err(|cause| failure("open the file", path, cause))?;
        Ok(Self {
            file,
            path: path.into(),
            kind,
            is_regular,
            is_direct: false,
            locking: Mutex::new(()),
            is_unsynced: false.into(),
            last_pages: Mutex::new(None),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn striping(&self) -> Option<Striping> {
        (self.kind == Kind::Parallel).then(|| Striping::of(&self.file))?
    }

    /// The unit in which the file system stores and locks data.
    pub fn block_size(&self) -> Option<usize> {
        let preferred = || Some(self.file.metadata().ok()?.blksize() as usize);
        self.striping().map(|it| it.unit).or_else(preferred)
    }

    pub fn is_direct(&self) -> bool {
        self.is_direct
    }

    /// Makes every later access bypass this host's cache, if the file system needs that.
    pub fn bypass_cache(&mut self) -> Result<()> {
        if self.kind == Kind::Incoherent {
            let action = "bypass this host's cache, as it must unless oxmpi_coherent is true";
            fcntl(&self.file, F_SETFL(OFlag::O_DIRECT)).map_err(|e| self.failure(action, e))?;
            self.is_direct = true;
        }
        Ok(())
    }

    fn failure(&self, action: impl std::fmt::Display, cause: impl Into<io::Error>) -> Error {
        failure(action, &self.path, cause)
    }

    /// The size, which it asks the server for if this host's copy may be old.
    pub fn size(&self) -> Result<u64> {
        let freshness = if self.is_direct {
            libc::AT_STATX_FORCE_SYNC
        } else {
            libc::AT_STATX_SYNC_AS_STAT
        };
        let (file, flags) = (self.file.as_raw_fd(), libc::AT_EMPTY_PATH | freshness);
        // SAFETY: the structure is plain integers.
        let mut facts: libc::statx = unsafe { std::mem::zeroed() };
        // SAFETY: the path is a C string, and `facts` is writable.
        let code = unsafe { libc::statx(file, c"".as_ptr(), flags, libc::STATX_SIZE, &mut facts) };
        Errno::result(code).map_err(|cause| self.failure("find the size of the file", cause))?;
        Ok(facts.stx_size)
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.is_unsynced.store(true, Relaxed);
        (self
            .permit_size(size)
            .and_then(|()| self.file.set_len(size)))
        .map_err(|cause| self.failure(format_args!("make the file {size} bytes long"), cause))
    }

    pub fn preallocate(&self, size: u64) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        self.is_unsynced.store(true, Relaxed);
        let allocate = || uninterrupted(|| posix_fallocate(&self.file, 0, size as i64));
        (self.permit_size(size).and_then(|()| Ok(allocate()?)))
            .map_err(|cause| self.failure(format_args!("allocate {size} bytes"), cause))
    }

    /// Waits until what this rank has written is on the device.
    pub fn sync(&self) -> Result<()> {
        // A parallel file system may also take this as its cue to forget what it has read.
        if !self.is_unsynced.swap(false, Relaxed) && self.kind != Kind::Parallel {
            return Ok(());
        }
        match self.file.sync_data() {
            // A device such as /dev/null has nothing to flush.
            Err(cause) if cause.raw_os_error() != Some(libc::EINVAL) => {
                self.is_unsynced.store(true, Relaxed);
                Err(self.failure("flush the file", cause))
            }
            _ => Ok(()),
        }
    }

    /// Reports the failed writes that a network file system holds back until a descriptor is closed.
    pub fn check_close(&self) -> Result<()> {
        let Ok(copy) = self.file.try_clone() else {
            return self.sync();
        };
        nix::unistd::close(copy).map_err(|cause| self.failure("close the file", cause))
    }

    /// Writes all of `bytes`.
    fn write_at(&self, offset: u64, bytes: &[u8], limit: SizeLimit) -> Result<()> {
        self.is_unsynced.store(true, Relaxed);
        let len = bytes.len();
        let permitted = limit.permit(offset + len as u64);
        (permitted.and_then(|()| self.file.write_all_at(bytes, offset))).map_err(|cause| {
            self.failure(format_args!("write {len} bytes at byte {offset}"), cause)
        })
    }

    /// Fills `bytes`, unless the file ends first. Gives how many it read.
    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<usize> {
        let (len, mut read) = (bytes.len(), 0);
        // Even a direct read may stop at the size that this host remembers.
        let mut may_be_longer = self.is_direct;
        while read < len {
            match self.file.read_at(&mut bytes[read..], offset + read as u64) {
                Ok(0) if std::mem::take(&mut may_be_longer) => drop(self.size()?),
                Ok(0) => break,
                Ok(more) => read += more,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => {
                    let action = format_args!("read {len} bytes at byte {offset}");
                    return Err(self.failure(action, cause));
                }
            }
        }
        Ok(read)
    }
}

fn uninterrupted<T>(mut call: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            result => return result,
        }
    }
}
