//! The loop of a reduction, compiled once for each vector width.
//!
//! Every function here has the contract of [`Kernel::apply`](super::Kernel::apply).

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
            // SAFETY: the caller vouches for the arrays.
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

/// The results of one step. They are all computed before any is stored, so the compiler needs no
/// proof that `out` is apart from the operands.
type Block = [u64; 16];

#[inline(always)]
unsafe fn reduce<T: Element, R: Rule<T>>(
    left: *const T,
    right: *const T,
    out: *mut T,
    count: usize,
) {
    let lanes = size_of::<Block>() / size_of::<T>();
    let mut done = 0;
    // SAFETY: every index is below `count`, and a block has room for `lanes` elements.
    unsafe {
        while T::VECTORISES && count - done >= lanes {
            let (left, right, out) = (left.add(done), right.add(done), out.add(done));
            let mut block = MaybeUninit::<Block>::uninit();
            let results = block.as_mut_ptr().cast::<T>();
            let mut needs_care = false;
            for lane in 0..lanes {
                let result = R::combine(T::load(left.add(lane)), T::load(right.add(lane)));
                needs_care |= R::needs_care(result);
                result.store(results.add(lane));
            }
            if needs_care {
                one_by_one::<T, R>(left, right, out, 0..lanes);
            } else {
                out.cast::<Block>().write_unaligned(block.assume_init());
            }
            done += lanes;
        }
        let rest = if T::VECTORISES { count % lanes } else { count };
        one_by_one::<T, R>(left, right, out, done..done + rest);
    }
}

#[inline(always)]
unsafe fn one_by_one<T: Element, R: Rule<T>>(
    left: *const T,
    right: *const T,
    out: *mut T,
    indices: std::ops::Range<usize>,
) {
    for index in indices {
        // SAFETY: the caller vouches for each index.
        unsafe {
            let (left, right) = (T::load(left.add(index)), T::load(right.add(index)));
            let quick = R::combine(left, right);
            let result = if R::needs_care(quick) {
                R::combine_with_care(left, right)
            } else {
                quick
            };
            result.store(out.add(index));
        }
    }
}
