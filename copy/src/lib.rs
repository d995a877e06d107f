#![doc = include_str!("../README.md")]

use std::ptr::copy_nonoverlapping;

/// Below this, the start-up of a string move costs more than it saves.
const STRING_MOVE_FROM: usize = 2048;

const LINE: usize = 64;

/// Whether `to` lies just after `from`, give or take whole pages, as two blocks from `malloc` often do,
/// on a processor of AMD's family 19h. On Zen 3 a string move, and so the C library's copy, is then up to
/// twenty times slower. On Zen 5 it stays the faster.
#[cfg(target_arch = "x86_64")]
#[inline(never)]
fn is_slow_for_string_move(from: *const u8, to: *mut u8) -> bool {
    static FAMILY: std::sync::LazyLock<u32> = std::sync::LazyLock::new(|| {
        let signature = std::arch::x86_64::__cpuid(1).eax;
        (signature >> 8 & 0xf) + (signature >> 20 & 0xff)
    });
    (1..LINE).contains(&(to.addr().wrapping_sub(from.addr()) % 4096)) && *FAMILY == 0x19
}

#[cfg(not(target_arch = "x86_64"))]
fn is_slow_for_string_move(_: *const u8, _: *mut u8) -> bool {
    false
}

/// Copies at least one line, with plain loads and stores.
#[inline(never)]
unsafe fn by_lines(from: *const u8, to: *mut u8, len: usize) {
    for at in (0..len - LINE).step_by(LINE) {
        // SAFETY: the caller guarantees `len` bytes, and the line ends inside them.
        unsafe { copy_nonoverlapping(from.add(at), to.add(at), LINE) };
        // This keeps the compiler from turning the loop into a call of the C library.
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
    }
    // SAFETY: the same.
    unsafe { copy_nonoverlapping(from.add(len - LINE), to.add(len - LINE), LINE) };
}

/// Copies the first and last `N` bytes, which covers any length from `N` to twice that.
#[inline(always)]
unsafe fn both_ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller guarantees `len` bytes, and `N <= len`.
    unsafe {
        copy_nonoverlapping(from, to, N);
        copy_nonoverlapping(from.add(len - N), to.add(len - N), N);
    }
}

/// Copies any length: short ones with no call, long ones in whole cache lines that the processor
/// need not fetch before it overwrites them.
///
/// # Safety
/// See the crate's description.
#[inline(always)]
pub unsafe fn bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller guarantees `len` bytes, and each arm stays inside them.
    unsafe {
        match len {
            8..=16 => both_ends::<8>(from, to, len),
            0 => {}
            1 => to.write(from.read()),
            2..4 => both_ends::<2>(from, to, len),
            4..8 => both_ends::<4>(from, to, len),
            17..=32 => both_ends::<16>(from, to, len),
            33..=64 => both_ends::<32>(from, to, len),
            65..STRING_MOVE_FROM => copy_nonoverlapping(from, to, len),
            _ => long(from, to, len),
        }
    }
}

#[inline(never)]
unsafe fn long(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller guarantees both ranges.
    unsafe {
        match is_slow_for_string_move(from, to) {
            true => by_lines(from, to, len),
            false => string_move(from, to, len),
        }
    }
}

/// Copies as [`std::ptr::copy`] does, but avoids the C library where that is known to be slow.
///
/// # Safety
/// See the crate's description.
#[inline(always)]
pub unsafe fn overlapping(from: *const u8, to: *mut u8, len: usize) {
    let is_slow = len >= STRING_MOVE_FROM && is_slow_for_string_move(from, to);
    // SAFETY: the caller guarantees both ranges, and the loop gets only those that are apart.
    unsafe {
        match is_slow && from.addr().abs_diff(to.addr()) >= len {
            true => by_lines(from, to, len),
            false => std::ptr::copy(from, to, len),
        }
    }
}

#[inline(always)]
unsafe fn string_move(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller guarantees both ranges, and Rust keeps the direction flag clear. A later
    // store is not reordered before a string move (Intel SDM volume 3, "Memory Ordering").
    unsafe {
        std::arch::asm!(
            "rep movsb",
            inout("rsi") from => _, inout("rdi") to => _, inout("rcx") len => _,
            options(nostack, preserves_flags),
        );
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the caller guarantees both ranges.
    unsafe {
        copy_nonoverlapping(from, to, len);
    }
}

/// Copies with non-temporal stores, which bypass the caches, for a destination too large to stay in
/// them.
///
/// # Safety
/// See the crate's description.
pub unsafe fn uncached(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
        let head = to.align_offset(64).min(len);
        let tail = head + (len - head) / 64 * 64;
        // SAFETY: the three parts make up the caller's range, and the middle one is aligned.
        unsafe {
            bytes(from, to, head);
            for at in (head..tail).step_by(size_of::<__m128i>()) {
                _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
            }
            _mm_sfence();
            bytes(from.add(tail), to.add(tail), len - tail);
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the caller guarantees both ranges.
    unsafe {
        bytes(from, to, len);
    }
}

/// Prefetches the cache line at `address` for reading. Any address is harmless.
#[inline(always)]
pub fn prepare_read(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags));
    }
}

/// Prefetches the cache line at `address` for writing. Any address is harmless.
#[inline(always)]
pub fn prepare_write(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and x86-64 processors without this one ignore it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Copy = unsafe fn(*const u8, *mut u8, usize);

    #[test]
    fn ranges_that_overlap_at_any_distance_are_copied_whole() {
        const LEN: usize = 9000;
        for (from, to) in [(0, 16), (16, 0), (0, 4096 + 16), (0, 3 * 4096 + 16)] {
            let mut memory: Vec<u8> = (0..3 * LEN).map(|i| (i % 251) as u8).collect();
            let mut expected = memory.clone();
            expected.copy_within(from..from + LEN, to);
            let base = memory.as_mut_ptr();
            // SAFETY: the vector holds both ranges.
            unsafe { overlapping(base.add(from), base.add(to), LEN) };
            assert!(memory == expected, "from {from} to {to}");
        }
    }

    #[test]
    fn every_length_and_alignment_copies_exactly_its_bytes() {
        let source: Vec<u8> = (0..5000).map(|i| (i % 250 + 1) as u8).collect();
        for (copy, least) in [
            (bytes as Copy, 0),
            (overlapping, 0),
            (uncached, 0),
            (by_lines, LINE),
        ] {
            for len in (least..300).chain([2047, 2048, 4097]) {
                for shift in [0, 1, 17, 63] {
                    let mut target = vec![0; len + 128];
                    // SAFETY: both vectors hold the range.
                    unsafe { copy(source[3..].as_ptr(), target[shift..].as_mut_ptr(), len) };
                    let mut expected = vec![0; len + 128];
                    expected[shift..][..len].copy_from_slice(&source[3..][..len]);
                    assert_eq!(target, expected, "{len} bytes at {shift}");
                }
            }
        }
    }
}
