//! Stores straight into the page cache, which leaves the bytes between them alone.

use std::ffi::c_void;
use std::fs;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::NonNull;

use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap, munmap};
use nix::unistd::{SysconfVar, sysconf};

/// Pages of a file that are in memory and have their space on the device.
pub struct Pages {
    base: NonNull<c_void>,
    start: u64,
    len: usize,
}

impl Pages {
    /// Maps `span`, which must be inside the file. After any failure, such as a full disk, an
    /// ordinary write will find the cause.
    pub fn new(file: &fs::File, span: Range<u64>) -> Option<Self> {
        let page = sysconf(SysconfVar::PAGE_SIZE).ok()?? as u64;
        let start = span.start - span.start % page;
        let len = NonZeroUsize::new((span.end - start) as usize)?;
        let (access, flags) = (ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED);
        // SAFETY: the kernel picks the address, so nothing is overwritten.
        let base = unsafe { mmap(None, len, access, flags, file, start as i64) }.ok()?;
        let len = len.get();
        let pages = Self { base, start, len };
        // SAFETY: this advice changes no contents. It fails where a store would raise SIGBUS.
        unsafe { madvise(base, len, MmapAdvise::MADV_POPULATE_WRITE) }.ok()?;
        Some(pages)
    }

    #[inline]
    pub fn store(&self, offset: u64, bytes: &[u8]) {
        let at = (offset - self.start) as usize;
        assert!(at <= self.len && bytes.len() <= self.len - at);
        // SAFETY: the range is inside our own mapping, to which no reference is ever made.
        unsafe {
            let to = self.base.as_ptr().cast::<u8>().add(at);
            to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped. It cannot fail on such a range.
        let _ = unsafe { munmap(self.base, self.len) };
    }
}
