//! Copies tuned for memory that another core reads or wrote.
//!
//! Every function needs `len` readable bytes at `from` and `len` writable bytes at `to`, which do
//! not overlap.

use std::ptr::copy_nonoverlapping;

/// Below this, the start-up of a string move costs more than it saves.
const STRING_MOVE_FROM: usize = 2048;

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
/// See the module's description.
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
            _ => string_move(from, to, len),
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
/// See the module's description.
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

    #[test]
    fn every_length_and_alignment_copies_exactly_its_bytes() {
        let source: Vec<u8> = (0..5000).map(|i| (i % 250 + 1) as u8).collect();
        for copy in [bytes, uncached] {
            for len in (0..300).chain([2047, 2048, 4097]) {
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
