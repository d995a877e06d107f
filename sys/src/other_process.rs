//! Copies to and from the memory of another process, with no help from it.
//!
//! The kernel allows that only to a process that could trace the other, and many sandboxes forbid it.

use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};

/// Identifies this process's PID namespace, or is 0.
static NAMESPACE: LazyLock<u64> = LazyLock::new(|| crate::namespace::id("pid"));

/// A process, as others on its host name it. A zeroed one cannot be reached.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ProcessId {
    namespace: u64,
    pid: u64,
}

type Call = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    libc::c_ulong,
    *const libc::iovec,
    libc::c_ulong,
    libc::c_ulong,
) -> isize;

impl ProcessId {
    /// This process. Under valgrind it cannot be reached, since that would not see the writes.
    pub fn own() -> Self {
        match crate::memcheck::is_running() {
            true => Self::zeroed(),
            false => Self {
                namespace: *NAMESPACE,
                pid: std::process::id().into(),
            },
        }
    }

    /// Copies `len` bytes from `address` in that process. After `false`, only some may have come.
    ///
    /// # Safety
    /// `into` must be writable for `len` bytes.
    pub unsafe fn read(self, address: usize, into: *mut u8, len: usize) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.copy(libc::process_vm_readv, address, into, len) }
    }

    /// Copies `len` bytes to `address` in that process. After `false`, only some may have gone.
    ///
    /// # Safety
    /// The process must be on this host, and have lent those bytes to this one.
    pub unsafe fn write(self, address: usize, from: *const u8, len: usize) -> bool {
        // SAFETY: the caller's promise. The kernel only reads our side.
        unsafe { self.copy(libc::process_vm_writev, address, from.cast_mut(), len) }
    }

    unsafe fn copy(self, call: Call, address: usize, own: *mut u8, iov_len: usize) -> bool {
        // In another namespace, the number would name some other process.
        if self.namespace == 0 || self.namespace != *NAMESPACE {
            return false;
        }
        let [own, other] = [own.cast(), std::ptr::without_provenance_mut(address)]
            .map(|iov_base| libc::iovec { iov_base, iov_len });
        // SAFETY: the caller vouches for the side that is written, and the kernel checks both.
        unsafe { call(self.pid as libc::pid_t, &own, 1, &other, 1, 0) == iov_len as isize }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_copied_unless_the_address_or_the_namespace_is_wrong() {
        let (mut theirs, mut mine, own) = ([1_u8, 2, 3], [0_u8; 3], ProcessId::own());
        let address = theirs.as_mut_ptr().expose_provenance();
        let elsewhere = ProcessId {
            namespace: own.namespace + 1,
            ..own
        };
        // SAFETY: both arrays have three bytes, and are this test's.
        unsafe {
            assert!(own.read(address, mine.as_mut_ptr(), 3));
            assert!(own.write(address + 1, [9].as_ptr(), 1));
            assert!(!own.read(1, mine.as_mut_ptr(), 3));
            assert!(!elsewhere.write(address, [9].as_ptr(), 1));
        }
        assert_eq!((theirs, mine), ([1, 9, 3], [1, 2, 3]));
    }
}
