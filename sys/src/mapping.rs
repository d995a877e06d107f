//! Shared memory with no name, so that no way of ending can leave a file behind.

use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap, munmap};
use nix::sys::resource::Resource;

use crate::limits;

/// Makes `len` zero bytes of shareable memory. A page takes memory only once it is touched.
pub fn create(label: &str, len: usize) -> io::Result<OwnedFd> {
    // The kernel counts this memory as a file, and would raise SIGXFSZ if it is over the limit.
    if limits::limit(Resource::RLIMIT_FSIZE).is_some_and(|limit| len as u64 > limit) {
        let cause = format!("its {len} bytes are more than the limit on file size (ulimit -f)");
        return Err(io::Error::other(cause));
    }
    let file = File::from(memfd_create(label, MFdFlags::MFD_CLOEXEC)?);
    file.set_len(len as u64)?;
    Ok(file.into())
}

/// A readable and writable view of shared memory, unmapped on drop.
pub struct Mapping {
    base: NonNull<libc::c_void>,
    len: usize,
}

// SAFETY: a mapping belongs to the process, and this type only hands out its address.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps all of `memory`, which must be exactly `len` bytes long.
    pub fn new(memory: impl AsFd, len: usize) -> io::Result<Self> {
        let found = nix::sys::stat::fstat(&memory)?.st_size;
        let length = NonZeroUsize::new(len)
            .filter(|_| found as usize == len)
            .ok_or_else(|| io::Error::other(format!("it has {found} bytes, not {len}")))?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel picks the address, so nothing is overwritten.
        let base = unsafe { mmap(None, length, access, MapFlags::MAP_SHARED, memory, 0) };
        let base = base.map_err(|errno| limits::explain_mapping(errno.into(), len))?;
        // SAFETY: this advice changes no contents. Without it a core dump touches every page.
        let _ = unsafe { madvise(base, len, MmapAdvise::MADV_DONTDUMP) };
        Ok(Self { base, len })
    }

    /// The first byte, which is page-aligned.
    #[inline(always)]
    pub fn base(&self) -> *mut u8 {
        self.base.as_ptr().cast()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped. It cannot fail on such a range.
        let _ = unsafe { munmap(self.base, self.len) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_views_share_bytes_and_a_wrong_length_is_refused() {
        let memory = create("test", 8192).unwrap();
        let [one, other] = [(); 2].map(|()| Mapping::new(&memory, 8192).unwrap());
        // SAFETY: the byte is inside the mapping.
        unsafe { one.base().wrapping_add(8191).write_volatile(7) };
        // SAFETY: likewise.
        let seen = unsafe { other.base().wrapping_add(8191).read_volatile() };
        assert_eq!(seen, 7);
        let refusal = Mapping::new(&memory, 4096).err().unwrap();
        assert_eq!(refusal.to_string(), "it has 8192 bytes, not 4096");
    }
}
