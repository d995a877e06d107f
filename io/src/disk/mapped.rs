//! Writes many short runs into the page cache at once, and leaves the bytes between them alone.
//!
//! The kernel does the copying. Another program may shorten the file at any moment, and a store of
//! our own past its new end would raise SIGBUS, where the kernel's only fails.

use std::ffi::c_void;
use std::fs;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::NonNull;

use libc::iovec;
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap, munmap};
use nix::unistd::{SysconfVar, gettid, sysconf};

const RUNS_PER_CALL: usize = libc::UIO_MAXIOV as usize;

/// Pages of a file that are in memory and have their space on the device.
pub struct Pages {
    base: NonNull<c_void>,
    start: u64,
    len: usize,
}

// SAFETY: only the kernel touches the mapping, for whichever thread asks.
unsafe impl Send for Pages {}

impl Pages {
    /// Maps `span`, which must be inside the file. After any failure, such as a full disk, an
    /// ordinary write will find the cause.
    pub fn new(file: &fs::File, span: Range<u64>) -> Option<Self> {
        let page = sysconf(SysconfVar::PAGE_SIZE).ok()?? as u64;
        let start = span.start - span.start % page;
        let len = NonZeroUsize::new((span.end.next_multiple_of(page) - start) as usize)?;
        let (access, flags) = (ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED);
        // SAFETY: the kernel picks the address, so nothing is overwritten.
        let base = unsafe { mmap(None, len, access, flags, file, start as i64) }.ok()?;
        let len = len.get();
        let pages = Self { base, start, len };
        // SAFETY: this advice changes no contents. It saves a fault on each page.
        unsafe { madvise(base, len, MmapAdvise::MADV_POPULATE_WRITE) }.ok()?;
        Some(pages)
    }

    /// Whether `span` lies in these pages.
    pub fn covers(&self, span: &Range<u64>) -> bool {
        self.start <= span.start && span.end <= self.start + self.len as u64
    }

    /// Writes each run at its offset. After `false`, only some may have been written.
    pub fn write<'a>(&self, mut runs: impl Iterator<Item = (u64, &'a [u8])>) -> bool {
        let mut targets = Vec::with_capacity(RUNS_PER_CALL);
        let mut sources = Vec::<iovec>::new();
        loop {
            let mut total = 0;
            for (offset, bytes) in runs.by_ref().take(RUNS_PER_CALL) {
                let (at, iov_len) = ((offset - self.start) as usize, bytes.len());
                assert!(at <= self.len && iov_len <= self.len - at);
                let iov_base = self.base.as_ptr().wrapping_byte_add(at);
                targets.push(iovec { iov_base, iov_len });
                // The kernel pins the pages of each source, so adjacent ones are joined.
                let iov_base = bytes.as_ptr().cast_mut().cast();
                match sources.last_mut() {
                    Some(last) if last.iov_base.wrapping_byte_add(last.iov_len) == iov_base => {
                        last.iov_len += iov_len;
                    }
                    _ => sources.push(iovec { iov_base, iov_len }),
                }
                total += iov_len;
            }
            if targets.is_empty() {
                return true;
            }
            // SAFETY: it reads the runs, and writes only inside our own mapping, to which no
            // reference is ever made.
            let copied = unsafe {
                libc::process_vm_readv(
                    gettid().as_raw(),
                    targets.as_ptr(),
                    targets.len() as _,
                    sources.as_ptr(),
                    sources.len() as _,
                    0,
                )
            };
            if copied != total as isize {
                return false;
            }
            targets.clear();
            sources.clear();
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped. It cannot fail on such a range.
        let _ = unsafe { munmap(self.base, self.len) };
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn runs_land_between_other_bytes_and_fail_once_the_file_is_shortened() {
        const LEN: usize = 1 << 18;
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(&[9; LEN], 0).unwrap();
        // Linux has had `MADV_POPULATE_WRITE` since 5.14.
        let pages = Pages::new(&file, 1..LEN as u64).expect("the pages can be mapped");
        let bytes = Vec::from_iter((0..LEN / 2).map(|at| at as u8));
        let runs = (2..).step_by(4).zip(bytes.chunks(2));
        assert!(pages.write(runs.clone()));
        let mut found = vec![0; LEN];
        file.read_exact_at(&mut found, 0).unwrap();
        let expected = bytes.chunks(2).flat_map(|run| [9, 9, run[0], run[1]]);
        assert!(found.into_iter().eq(expected));
        file.set_len(LEN as u64 / 2).unwrap();
        assert!(!pages.write(runs));
    }
}
