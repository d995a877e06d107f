//! C's `long double` on x86-64: 80 bits of x87 in 16 bytes.
#![allow(unsafe_code)]

use std::arch::asm;

use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use super::number::{Element, Number, Real, real_bits};

const SIGN: u128 = 1 << 79;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct X87(u128);

/// Runs instructions with `$left` on top of the x87 stack and `$right` below. They must pop both.
macro_rules! x87 {
    ($left:expr, $right:expr, [$($line:literal),*], $($operands:tt)*) => {
        // SAFETY: the operands are 16 readable bytes each and any result is 16 writable bytes.
        // Every x87 register is declared clobbered, so the stack is empty before, as it is after.
        unsafe {
            asm!(
                "fld tbyte ptr [{right}]",
                "fld tbyte ptr [{left}]",
                $($line,)*
                left = in(reg) &raw const $left,
                right = in(reg) &raw const $right,
                $($operands)*,
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            )
        }
    };
}

/// Where an instruction stores a result. The fields match that store, since loads of other widths
/// would stall the processor.
#[derive(Default)]
#[repr(C)]
struct Stored {
    significand: u64,
    exponent: u16,
}

impl From<Stored> for X87 {
    #[inline(always)]
    fn from(stored: Stored) -> Self {
        X87(u128::from(stored.exponent) << 64 | u128::from(stored.significand))
    }
}

impl Element for X87 {}

impl Number for X87 {
    const ZERO: Self = X87(0);
    const ONE: Self = X87(0x3fff << 64 | 1 << 63);

    real_bits!(SIGN, |real: Self| real.0 % (SIGN << 1), X87);

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let mut sum = Stored::default();
        x87!(self, other, ["faddp st(1), st", "fstp tbyte ptr [{sum}]"], sum = in(reg) &raw mut sum);
        sum.into()
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let mut product = Stored::default();
        x87!(self, other, ["fmulp st(1), st", "fstp tbyte ptr [{to}]"], to = in(reg) &raw mut product);
        product.into()
    }

    #[inline(always)]
    fn less(self, other: Self) -> bool {
        let above: u8;
        x87!(other, self, ["fucomip st, st(1)", "fstp st(0)", "seta {to}"], to = out(reg_byte) above);
        above != 0
    }

    #[inline(always)]
    fn equals(self, other: Self) -> bool {
        let (same, ordered): (u8, u8);
        x87!(
            self,
            other,
            ["fucomip st, st(1)", "fstp st(0)", "sete {same}", "setnp {ordered}"],
            same = out(reg_byte) same,
            ordered = out(reg_byte) ordered
        );
        same & ordered != 0
    }
}

impl Real for X87 {
    const INFINITY: Self = X87(0x7fff << 64 | 1 << 63);

    fn negated(self) -> Self {
        X87(self.0 ^ SIGN)
    }

    fn is_negative(self) -> bool {
        self.0 & SIGN != 0
    }
}

/// Exact. The six bytes of padding are ignored.
pub(crate) fn to_binary128(bits: u128) -> u128 {
    let wide: Quad = X87DoubleExtended::from_bits(bits % (SIGN << 1))
        .convert(&mut false)
        .value;
    wide.to_bits()
}

/// Rounds to nearest.
pub(crate) fn from_binary128(bits: u128) -> u128 {
    let narrow: X87DoubleExtended = Quad::from_bits(bits).convert(&mut false).value;
    narrow.to_bits()
}
