//! Requests to valgrind. Each is a run of instructions that does nothing on a real processor.

const IS_RUNNING: usize = 0x1001;
const MAKE_DEFINED: usize = 0x4d43_0002;

/// Gives 0 outside valgrind.
fn request(code: usize, first: usize, second: usize) -> usize {
    let words = [code, first, second, 0, 0, 0];
    let mut answer = 0;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the rotations add up to two whole turns, and valgrind only reads the words.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") words.as_ptr(), inout("rdx") answer, options(nostack),
        );
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the rotations add up to two whole turns, and valgrind only reads the words.
    unsafe {
        std::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61",
            "orr x10, x10, x10",
            in("x4") words.as_ptr(), inout("x3") answer, options(nostack),
        );
    }
    answer
}

/// Whether this process runs under valgrind.
pub fn is_running() -> bool {
    request(IS_RUNNING, 0, 0) != 0
}

/// Tells memcheck that `len` bytes at `start` are initialised. It cannot see other processes'
/// writes, so padding that this process copied to shared memory would otherwise taint whatever is
/// written there later.
#[cold]
pub fn mark_defined(start: *const u8, len: usize) {
    request(MAKE_DEFINED, start.addr(), len);
}
