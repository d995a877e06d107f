//! Which loop serves each operation on each primitive.

use std::ffi::c_char;

#[cfg(feature = "half")]
use half::{bf16, f16};

use super::Operation;
use super::loops::{Loops, loops};
use super::number::{Binary128, Complex, Element, LongDouble, Number, Pair, Real};
use super::rules::{self, Locate};
use crate::Primitive;

/// The loops of one primitive, indexed by operation.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub stride: usize,
    pub loops: [Option<Loops>; Operation::ALL.len()],
}

/// Adds to a row the operations whose rules have the same names.
macro_rules! with {
    ($row:expr, $element:ty: $($operation:ident)*) => {{
        let mut row = $row;
        $(row.loops[Operation::$operation as usize] = Some(loops::<$element, rules::$operation>());)*
        row
    }};
}

const fn opaque<T: Element>() -> Row {
    with!(Row { stride: size_of::<T>(), loops: [None; Operation::ALL.len()] }, T: Replace NoOp)
}

const fn logical<T: Number>() -> Row {
    with!(opaque::<T>(), T: LogicalAnd LogicalOr LogicalXor)
}

/// Only `Min` and `Max` depend on the sign, so the other loops are those of the unsigned type.
macro_rules! integer {
    ($integer:ty, $unsigned:ty) => {
        with!(with!(logical::<$unsigned>(), $unsigned: Sum Prod BitAnd BitOr BitXor), $integer: Min Max)
    };
}

const fn real<T: Real>() -> Row {
    with!(opaque::<T>(), T: Sum Prod Min Max)
}

const fn complex<T: Real>() -> Row {
    with!(opaque::<Complex<T>>(), Complex<T>: Sum Prod)
}

const fn pair<V: Number, I: Number>() -> Row {
    let mut row = opaque::<Pair<V, I>>();
    row.loops[Operation::MinLoc as usize] = Some(loops::<Pair<V, I>, Locate<false>>());
    row.loops[Operation::MaxLoc as usize] = Some(loops::<Pair<V, I>, Locate<true>>());
    row
}

const fn row(primitive: Primitive) -> Row {
    use Primitive as P;
    match primitive {
        P::Byte => with!(opaque::<u8>(), u8: BitAnd BitOr BitXor),
        P::Char => integer!(c_char, u8),
        P::WChar => opaque::<u32>(),
        P::I8 => integer!(i8, u8),
        P::I16 => integer!(i16, u16),
        P::I32 => integer!(i32, u32),
        P::I64 | P::Long => integer!(i64, u64),
        P::I128 => integer!(i128, u128),
        P::U8 => integer!(u8, u8),
        P::U16 => integer!(u16, u16),
        P::U32 => integer!(u32, u32),
        P::U64 | P::UnsignedLong => integer!(u64, u64),
        P::U128 => integer!(u128, u128),
        #[cfg(feature = "half")]
        P::F16 => real::<f16>(),
        #[cfg(feature = "half")]
        P::BF16 => real::<bf16>(),
        #[cfg(feature = "half")]
        P::ComplexF16 => complex::<f16>(),
        #[cfg(not(feature = "half"))]
        P::F16 | P::BF16 => opaque::<u16>(),
        #[cfg(not(feature = "half"))]
        P::ComplexF16 => opaque::<u32>(),
        P::F32 => real::<f32>(),
        P::F64 => real::<f64>(),
        P::LongDouble => real::<LongDouble>(),
        P::F128 => real::<Binary128>(),
        P::ComplexF32 => complex::<f32>(),
        P::ComplexF64 => complex::<f64>(),
        P::ComplexLongDouble => complex::<LongDouble>(),
        P::ComplexF128 => complex::<Binary128>(),
        P::Bool | P::Logical8 => logical::<u8>(),
        P::Logical16 => logical::<u16>(),
        P::Logical32 => logical::<u32>(),
        P::Logical64 => logical::<u64>(),
        P::Logical128 => logical::<u128>(),
        P::FloatInt => pair::<f32, i32>(),
        P::DoubleInt => pair::<f64, i32>(),
        P::LongInt => pair::<i64, i32>(),
        P::TwoInt => pair::<i32, i32>(),
        P::ShortInt => pair::<i16, i32>(),
        P::LongDoubleInt => pair::<LongDouble, i32>(),
        P::TwoFloat => pair::<f32, f32>(),
        P::TwoDouble => pair::<f64, f64>(),
    }
}

pub(super) static TABLE: [Row; Primitive::ALL.len()] = {
    let mut table = [row(Primitive::Byte); Primitive::ALL.len()];
    let mut index = 0;
    while index < table.len() {
        table[index] = row(Primitive::ALL[index]);
        assert!(table[index].stride == Primitive::ALL[index].stride());
        index += 1;
    }
    table
};
