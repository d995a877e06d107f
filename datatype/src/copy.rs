//! The innermost copy loops. Each is compiled once for every class of run length, so that a run
//! costs a few moves and no call.
//!
//! Every function here is unsafe for one reason: the runs that it is told to copy must be valid
//! memory on both sides, and the two sides must not overlap.
#![allow(unsafe_code)]

use std::hint::black_box;
use std::ptr::copy_nonoverlapping;

use crate::width::Width;

/// From this length on, the C library's copy is worth the cost of a call.
const LONG_RUN: usize = 2048;

/// The direction of a copy between user memory and a packed stream.
pub(crate) const PACK: bool = true;
pub(crate) const UNPACK: bool = false;

/// A way to copy the runs of some lengths.
pub(crate) trait Mover {
    /// Whether a run takes so few instructions that a loop over runs is worth unrolling.
    const BRIEF: bool = true;

    unsafe fn copy(from: *const u8, to: *mut u8, len: usize);

    #[inline(always)]
    unsafe fn transfer<const PACKING: bool>(user: *mut u8, packed: *mut u8, len: usize) {
        let (from, to) = if PACKING {
            (user, packed)
        } else {
            (packed, user)
        };
        // SAFETY: the caller guarantees the run.
        unsafe { Self::copy(from, to, len) }
    }
}

/// Exactly `N` bytes.
struct Exact<const N: usize>;

impl<const N: usize> Mover for Exact<N> {
    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, _: usize) {
        // SAFETY: the run has `N` bytes.
        unsafe { copy_nonoverlapping(from, to, N) }
    }
}

/// From `N` to `2 * N` bytes, as two moves that overlap.
struct Ends<const N: usize>;

impl<const N: usize> Mover for Ends<N> {
    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the run has at least `N` bytes, so both moves stay inside it.
        unsafe {
            copy_nonoverlapping(from, to, N);
            copy_nonoverlapping(from.add(len - N), to.add(len - N), N);
        }
    }
}

/// More than 64 bytes, a cache line's worth at a time.
struct Lines;

impl Mover for Lines {
    const BRIEF: bool = false;

    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        let last = len - 64;
        let mut at = 0;
        // SAFETY: every move starts at or before `last`, so it ends inside the run.
        unsafe {
            while at < last {
                copy_nonoverlapping(from.add(at), to.add(at), 64);
                at += 64;
            }
            copy_nonoverlapping(from.add(last), to.add(last), 64);
        }
    }
}

/// Any length, with a call only for more than 64 bytes.
pub(crate) struct Any;

impl Mover for Any {
    const BRIEF: bool = false;

    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: each mover gets a length in its range.
        unsafe {
            if len > 16 {
                if len > 64 {
                    oxmpi_copy::overlapping(from, to, len);
                } else if len > 32 {
                    Ends::<32>::copy(from, to, len);
                } else {
                    Ends::<16>::copy(from, to, len);
                }
            } else if len >= 8 {
                Ends::<8>::copy(from, to, len);
            } else if len >= 4 {
                Ends::<4>::copy(from, to, len);
            } else if len >= 2 {
                Ends::<2>::copy(from, to, len);
            } else if len == 1 {
                Exact::<1>::copy(from, to, len);
            }
        }
    }
}

/// The places of many runs of one length.
pub(crate) trait Pattern: Sized {
    unsafe fn each<const PACKING: bool, M: Mover>(&self, len: usize);

    /// Copies every run, with the loop that suits `len`.
    #[inline(never)]
    unsafe fn transfer<const PACKING: bool>(&self, len: usize) {
        // SAFETY: each mover gets a length in its range.
        unsafe {
            match len {
                1 => self.each::<PACKING, Exact<1>>(1),
                2 => self.each::<PACKING, Exact<2>>(2),
                3 => self.each::<PACKING, Ends<2>>(3),
                4 => self.each::<PACKING, Exact<4>>(4),
                5..8 => self.each::<PACKING, Ends<4>>(len),
                8 => self.each::<PACKING, Exact<8>>(8),
                9..16 => self.each::<PACKING, Ends<8>>(len),
                16 => self.each::<PACKING, Exact<16>>(16),
                17..32 => self.each::<PACKING, Ends<16>>(len),
                32 => widest::<PACKING, Exact<32>>(self, len),
                33..64 => widest::<PACKING, Ends<32>>(self, len),
                64 => widest::<PACKING, Exact<64>>(self, len),
                65..=128 => widest::<PACKING, Ends<64>>(self, len),
                129..=256 => widest::<PACKING, Ends<128>>(self, len),
                257..LONG_RUN => widest::<PACKING, Lines>(self, len),
                _ => self.each::<PACKING, Any>(len),
            }
        }
    }
}

/// Runs a loop with the widest moves that the CPU has.
#[inline(always)]
unsafe fn widest<const PACKING: bool, M: Mover>(pattern: &impl Pattern, len: usize) {
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn avx2<const PACKING: bool, M: Mover>(pattern: &impl Pattern, len: usize) {
        // SAFETY: the caller guarantees the runs.
        unsafe { pattern.each::<PACKING, M>(len) }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f")]
    unsafe fn avx512<const PACKING: bool, M: Mover>(pattern: &impl Pattern, len: usize) {
        // SAFETY: the caller guarantees the runs.
        unsafe { pattern.each::<PACKING, M>(len) }
    }

    // SAFETY: the CPU has the instructions, and the caller guarantees the runs.
    unsafe {
        match Width::best() {
            #[cfg(target_arch = "x86_64")]
            Width::Avx512 => avx512::<PACKING, M>(pattern, len),
            #[cfg(target_arch = "x86_64")]
            Width::Avx2 => avx2::<PACKING, M>(pattern, len),
            _ => pattern.each::<PACKING, M>(len),
        }
    }
}

/// `count` places, `stride` bytes apart in user memory and `step` bytes apart when packed.
#[derive(Clone, Copy)]
pub(crate) struct Strided {
    pub user: *mut u8,
    pub stride: isize,
    pub packed: *mut u8,
    pub step: usize,
    pub count: usize,
}

impl Strided {
    /// Returns the addresses of the first place, and drops that place.
    #[inline(always)]
    pub fn advance(&mut self) -> (*mut u8, *mut u8) {
        let first = (self.user, self.packed);
        self.user = self.user.wrapping_offset(self.stride);
        self.packed = self.packed.wrapping_add(self.step);
        self.count -= 1;
        first
    }
}

impl Pattern for Strided {
    #[inline(always)]
    unsafe fn each<const PACKING: bool, M: Mover>(&self, len: usize) {
        let mut rest = *self;
        if M::BRIEF && rest.count >= 16 {
            // Hide these offsets from the compiler, or it computes each address from the one
            // before, in series.
            let apart = [
                0,
                self.stride,
                black_box(self.stride.wrapping_mul(2)),
                black_box(self.stride.wrapping_mul(3)),
            ];
            while rest.count >= apart.len() {
                let first = rest.user;
                for offset in apart {
                    let (_, packed) = rest.advance();
                    // SAFETY: the caller guarantees each place.
                    unsafe { M::transfer::<PACKING>(first.wrapping_offset(offset), packed, len) };
                }
            }
        }
        while rest.count > 0 {
            let (user, packed) = rest.advance();
            // SAFETY: as above.
            unsafe { M::transfer::<PACKING>(user, packed, len) };
        }
    }
}

/// At each place of `rows`, `count` runs that lie `stride` bytes apart.
pub(crate) struct Grid {
    pub rows: Strided,
    pub count: usize,
    pub stride: isize,
}

impl Pattern for Grid {
    #[inline(always)]
    unsafe fn each<const PACKING: bool, M: Mover>(&self, len: usize) {
        let Grid {
            mut rows,
            count,
            stride,
        } = *self;
        while rows.count > 0 {
            let (user, packed) = rows.advance();
            // SAFETY: the caller guarantees each row.
            unsafe {
                Strided {
                    user,
                    stride,
                    packed,
                    step: len,
                    count,
                }
                .each::<PACKING, M>(len)
            };
        }
    }
}

/// At each place of `rows`, a run at each of `offsets`.
pub(crate) struct Listed<'a> {
    pub rows: Strided,
    pub offsets: &'a [isize],
}

impl Pattern for Listed<'_> {
    #[inline(always)]
    unsafe fn each<const PACKING: bool, M: Mover>(&self, len: usize) {
        let Listed { mut rows, offsets } = *self;
        while rows.count > 0 {
            let (user, mut packed) = rows.advance();
            for &offset in offsets {
                // SAFETY: the caller guarantees each run of each row.
                unsafe { M::transfer::<PACKING>(user.wrapping_offset(offset), packed, len) };
                packed = packed.wrapping_add(len);
            }
        }
    }
}
