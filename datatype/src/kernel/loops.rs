//! The loop of a reduction, compiled once for each vector width.
//!
//! Every function here has the contract of [`Kernel::apply`](super::Kernel::apply).
#![allow(unsafe_code)]

use std::arch::asm;
use std::mem::MaybeUninit;

use super::number::Element;
use super::rules::Rule;
use crate::width::Width;

pub(super) type Loop = unsafe fn(*const u8, *const u8, *mut u8, usize);

/// One loop for each [`Width`].
pub(super) type Loops = [Loop; Width::ALL.len()];

pub(super) const fn loops<T: Element, R: Rule<T>>() -> Loops {
    #[cfg(target_arch = "x86_64")]
    if T::VECTORISES {
        return [baseline::<T, R>, avx2::<T, R>, avx512::<T, R>];
    }
    [baseline::<T, R>; Width::ALL.len()]
}

macro_rules! compiled {
    ($(#[$attribute:meta])* $name:ident) => {
        $(#[$attribute])*
        unsafe fn $name<T: Element, R: Rule<T>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
            // SAFETY: the caller guarantees the arrays.
            unsafe { reduce::<T, R>(left.cast(), right.cast(), out.cast(), count) }
        }
    };
}

compiled!(baseline);
compiled!(
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    avx2
);
compiled!(
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
    avx512
);

#[inline(always)]
unsafe fn reduce<T: Element, R: Rule<T>>(
    left: *const T,
    right: *const T,
    out: *mut T,
    count: usize,
) {
    let mut rest = Arrays {
        left,
        right,
        out,
        count,
    };
    // SAFETY: each step takes elements from the front of the caller's arrays.
    unsafe {
        if T::VECTORISES && count >= 32 / size_of::<T>() {
            rest.blocks::<R, [u64; 16]>();
            rest.blocks::<R, [u64; 4]>();
        }
        rest.singles::<R>();
    }
}

#[derive(Clone, Copy)]
struct Arrays<T> {
    left: *const T,
    right: *const T,
    out: *mut T,
    count: usize,
}

impl<T: Element> Arrays<T> {
    #[inline(always)]
    fn advance(&mut self, by: usize) {
        self.left = self.left.wrapping_add(by);
        self.right = self.right.wrapping_add(by);
        self.out = self.out.wrapping_add(by);
        self.count -= by;
        // This empty barrier keeps the compiler from also vectorising across steps, with slow
        // gathers.
        // SAFETY: there is no instruction.
        unsafe { asm!("", options(nomem, nostack, preserves_flags)) };
    }

    /// Reduces as many whole blocks as there are. All the results in a block are computed before
    /// any is stored, so it vectorises with no proof that `out` is apart from the operands.
    #[inline(always)]
    unsafe fn blocks<R: Rule<T>, Block>(&mut self) {
        let lanes = size_of::<Block>() / size_of::<T>();
        while self.count >= lanes {
            let mut block = MaybeUninit::<Block>::uninit();
            let results = block.as_mut_ptr().cast::<T>();
            let mut needs_care = false;
            // SAFETY: the arrays and the block have `lanes` elements, which fill the block.
            unsafe {
                for lane in 0..lanes {
                    let (left, right) =
                        (T::load(self.left.add(lane)), T::load(self.right.add(lane)));
                    let result = R::combine(left, right);
                    needs_care |= R::needs_care(left, right, result);
                    result.store(results.add(lane));
                }
                if needs_care {
                    Arrays {
                        count: lanes,
                        ..*self
                    }
                    .singles::<R>();
                } else {
                    self.out
                        .cast::<Block>()
                        .write_unaligned(block.assume_init());
                }
            }
            self.advance(lanes);
        }
    }

    #[inline(always)]
    unsafe fn singles<R: Rule<T>>(mut self) {
        while self.count > 0 {
            // SAFETY: the arrays have another element.
            unsafe {
                let (left, right) = (T::load(self.left), T::load(self.right));
                let quick = R::combine(left, right);
                let result = if R::needs_care(left, right, quick) {
                    R::combine_with_care(left, right)
                } else {
                    quick
                };
                result.store(self.out);
            }
            self.advance(1);
        }
    }
}
