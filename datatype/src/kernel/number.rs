//! The elements that reductions work on, and their arithmetic.
#![allow(unsafe_code)]

use std::convert::identity;
use std::mem::transmute_copy;

#[cfg(feature = "half")]
use half::{bf16, f16};
use rustc_apfloat::Float as _;
use rustc_apfloat::ieee::Quad;

#[cfg(target_arch = "x86_64")]
pub(crate) use super::x87::{
    X87 as LongDouble, from_binary128 as long_double_from_binary128,
    to_binary128 as long_double_to_binary128,
};
#[cfg(not(target_arch = "x86_64"))]
pub(crate) use {
    self::Binary128 as LongDouble, std::convert::identity as long_double_from_binary128,
    std::convert::identity as long_double_to_binary128,
};

/// A value that lives in a user's array, at any alignment.
pub(super) trait Element: Copy {
    /// Whether the compiler can put several in one vector register.
    const VECTORISES: bool = size_of::<Self>() <= 8;

    #[inline(always)]
    unsafe fn load(from: *const Self) -> Self {
        // SAFETY: the caller guarantees one element, and every bit pattern is a value.
        unsafe { from.read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut Self) {
        // SAFETY: the caller guarantees one element.
        unsafe { to.write_unaligned(self) }
    }
}

pub(super) trait Number: Element {
    const ZERO: Self;
    const ONE: Self;
    /// Whether it has NaNs and two zeros.
    const IS_REAL: bool = false;

    fn add(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn less(self, other: Self) -> bool;
    fn equals(self, other: Self) -> bool;

    /// Whether the two have the same bits.
    #[inline(always)]
    fn is_identical(self, other: Self) -> bool {
        self.equals(other)
    }

    /// The bitwise or of two values that are equal, or are both NaN. If `greatest`, it is negative
    /// only if both are. No order or grouping of operands changes the result.
    #[inline(always)]
    fn merged(self, _other: Self, _greatest: bool) -> Self {
        self
    }

    #[inline(always)]
    fn is_nan(self) -> bool {
        !self.equals(self)
    }
}

/// The items of [`Number`] that treat a real as its bits, of which `$sign` is the sign.
macro_rules! real_bits {
    ($sign:expr, $to_bits:expr, $from_bits:expr) => {
        const IS_REAL: bool = true;

        #[inline(always)]
        fn is_identical(self, other: Self) -> bool {
            $to_bits(self) == $to_bits(other)
        }

        #[inline(always)]
        fn merged(self, other: Self, greatest: bool) -> Self {
            let (one, other) = ($to_bits(self), $to_bits(other));
            let cleared = if greatest { (one ^ other) & $sign } else { 0 };
            $from_bits((one | other) ^ cleared)
        }
    };
}
#[cfg(target_arch = "x86_64")]
pub(super) use real_bits;

pub(super) trait Real: Number {
    const INFINITY: Self;

    fn negated(self) -> Self;
    fn is_negative(self) -> bool;

    fn is_infinite(self) -> bool {
        self.equals(Self::INFINITY) || self.negated().equals(Self::INFINITY)
    }
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Element for $integer {}

        impl Number for $integer {
            const ZERO: Self = 0;
            const ONE: Self = 1;

            #[inline(always)]
            fn add(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline(always)]
            fn mul(self, other: Self) -> Self { self.wrapping_mul(other) }
            #[inline(always)]
            fn less(self, other: Self) -> bool { self < other }
            #[inline(always)]
            fn equals(self, other: Self) -> bool { self == other }
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 u8 u16 u32 u64 u128);

macro_rules! floats {
    ($($float:ty: $zero:expr, $one:expr, $widen:path, $narrow:path;)*) => {$(
        impl Element for $float {}

        impl Number for $float {
            const ZERO: Self = $zero;
            const ONE: Self = $one;

            real_bits!(1 << (8 * size_of::<Self>() - 1), Self::to_bits, Self::from_bits);

            #[inline(always)]
            fn add(self, other: Self) -> Self { $narrow($widen(self) + $widen(other)) }
            #[inline(always)]
            fn mul(self, other: Self) -> Self { $narrow($widen(self) * $widen(other)) }
            #[inline(always)]
            fn less(self, other: Self) -> bool { self < other }
            #[inline(always)]
            fn equals(self, other: Self) -> bool { self == other }
        }

        impl Real for $float {
            const INFINITY: Self = <$float>::INFINITY;

            #[inline(always)]
            fn negated(self) -> Self { -self }
            fn is_negative(self) -> bool { self.is_sign_negative() }
        }
    )*};
}

// The `const` conversions of binary16 inline and vectorise; the others are a call for each element.
#[cfg(feature = "half")]
floats! {
    f16: f16::ZERO, f16::ONE, f16::to_f32_const, f16::from_f32_const;
    bf16: bf16::ZERO, bf16::ONE, bf16::to_f32_const, bf16::from_f32_const;
}

floats! {
    f32: 0.0, 1.0, identity, identity;
    f64: 0.0, 1.0, identity, identity;
}

/// IEEE binary128, in software.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Binary128(u128);

impl Binary128 {
    fn value(self) -> Quad {
        Quad::from_bits(self.0)
    }
}

impl Element for Binary128 {}

impl Number for Binary128 {
    const ZERO: Self = Binary128(0);
    const ONE: Self = Binary128(0x3fff << 112);

    real_bits!(1 << 127, |real: Self| real.0, Binary128);

    fn add(self, other: Self) -> Self {
        Binary128((self.value() + other.value()).value.to_bits())
    }

    fn mul(self, other: Self) -> Self {
        Binary128((self.value() * other.value()).value.to_bits())
    }

    fn less(self, other: Self) -> bool {
        self.value() < other.value()
    }

    fn equals(self, other: Self) -> bool {
        self.value() == other.value()
    }
}

impl Real for Binary128 {
    const INFINITY: Self = Binary128(0x7fff << 112);

    fn negated(self) -> Self {
        Binary128(self.0 ^ 1 << 127)
    }

    fn is_negative(self) -> bool {
        self.0 >> 127 == 1
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T> {
    pub re: T,
    pub im: T,
}

impl<T: Real> Element for Complex<T> {
    const VECTORISES: bool = T::VECTORISES;
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Pair<V, I> {
    pub value: V,
    pub index: I,
}

/// Moves field by field, because the padding may hold a user's data or lie past the allocation.
/// A pair that fills a word moves as one, or the compiler would not vectorise it.
impl<V: Number, I: Number> Element for Pair<V, I> {
    const VECTORISES: bool = size_of::<Self>() == size_of::<V>() + size_of::<I>();

    #[inline(always)]
    unsafe fn load(from: *const Self) -> Self {
        if Self::VECTORISES && size_of::<Self>() == size_of::<u64>() {
            // SAFETY: the caller guarantees both fields, which are all its bytes.
            return unsafe { transmute_copy(&u64::load(from.cast())) };
        }
        let index = from.wrapping_byte_add(std::mem::offset_of!(Self, index));
        // SAFETY: the caller guarantees both fields.
        unsafe {
            Pair {
                value: V::load(from.cast()),
                index: I::load(index.cast()),
            }
        }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut Self) {
        if Self::VECTORISES && size_of::<Self>() == size_of::<u64>() {
            // SAFETY: as in `load`.
            return unsafe { transmute_copy::<_, u64>(&self).store(to.cast()) };
        }
        // SAFETY: the caller guarantees both fields.
        unsafe {
            self.value.store(to.cast());
            self.index.store(
                to.wrapping_byte_add(std::mem::offset_of!(Self, index))
                    .cast(),
            );
        }
    }
}
