//! Every kernel, at every width that this CPU has, against plain arithmetic on small integers.
#![allow(unsafe_code)]

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};

use super::*;
use crate::primitive::Form;

/// A value, and an imaginary part or an index.
type Value = (i128, i128);

const PADDING: u8 = 0xa5;

fn widths() -> impl Iterator<Item = Width> {
    Width::ALL
        .into_iter()
        .filter(|&width| width <= Width::best())
}

fn is_unsigned(primitive: Primitive) -> bool {
    use Primitive::*;
    matches!(primitive, U8 | U16 | U32 | U64 | U128 | UnsignedLong)
        || primitive == Char && std::ffi::c_char::MIN == 0
}

fn scalar(primitive: Primitive, value: i128, out: &mut [u8]) {
    let bits = match primitive {
        Primitive::BF16 => BFloat::from_i128(value).value.to_bits(),
        Primitive::F16 => Half::from_i128(value).value.to_bits(),
        Primitive::F32 => Single::from_i128(value).value.to_bits(),
        Primitive::F64 => Double::from_i128(value).value.to_bits(),
        Primitive::F128 => Quad::from_i128(value).value.to_bits(),
        Primitive::LongDouble => long_double_from_binary128(Quad::from_i128(value).value.to_bits()),
        _ => value as u128,
    };
    out[..primitive.size()].copy_from_slice(&bits.to_le_bytes()[..primitive.size()]);
}

/// An array that starts at index 1, so that it is unaligned, and has a byte to spare at its end.
fn array(primitive: Primitive, values: &[Value], padding: u8) -> Vec<u8> {
    let mut bytes = vec![padding; values.len() * primitive.stride() + 2];
    for (&(first, second), out) in values.iter().zip(bytes[1..].chunks_mut(primitive.stride())) {
        let kinds = match primitive.form() {
            Form::Scalar { .. } => (primitive, None),
            Form::Complex(part) => (part, Some(part)),
            Form::Pair(value, index) => (value, Some(index)),
        };
        scalar(kinds.0, first, out);
        if let Some(kind) = kinds.1 {
            scalar(kind, second, &mut out[primitive.stride() / 2..]);
        }
    }
    bytes
}

fn expected(operation: Operation, primitive: Primitive, left: Value, right: Value) -> Value {
    let ((a, b), (c, d)) = (left, right);
    let order = |value: i128| {
        if is_unsigned(primitive) {
            value ^ i128::MIN
        } else {
            value
        }
    };
    match operation {
        Operation::Sum => (a + c, b + d),
        Operation::Prod => (a * c - b * d, a * d + b * c),
        Operation::Min => (std::cmp::min_by_key(a, c, |&v| order(v)), 0),
        Operation::Max => (std::cmp::max_by_key(a, c, |&v| order(v)), 0),
        Operation::LogicalAnd => ((a != 0 && c != 0).into(), 0),
        Operation::LogicalOr => ((a != 0 || c != 0).into(), 0),
        Operation::LogicalXor => (((a != 0) != (c != 0)).into(), 0),
        Operation::BitAnd => (a & c, 0),
        Operation::BitOr => (a | c, 0),
        Operation::BitXor => (a ^ c, 0),
        Operation::MinLoc => left.min(right),
        Operation::MaxLoc => std::cmp::max_by_key(left, right, |&(value, index)| (value, -index)),
        Operation::Replace => left,
        Operation::NoOp => right,
    }
}

fn check(operation: Operation, primitive: Primitive, count: usize, random: &mut TestRng) {
    // A product with zero could be minus zero, which the integers here cannot stand for.
    let choices = [
        -31,
        -2,
        1,
        3,
        30,
        if operation == Operation::Prod { 7 } else { 0 },
    ];
    let mut pick = || choices[random.next_u32() as usize % choices.len()];
    let paired = !matches!(primitive.form(), Form::Scalar { .. });
    let mut values = || -> Vec<Value> {
        (0..count)
            .map(|_| (pick(), if paired { pick() } else { 0 }))
            .collect()
    };
    let (left, right) = (values(), values());
    let results: Vec<_> = left
        .iter()
        .zip(&right)
        .map(|(&l, &r)| expected(operation, primitive, l, r))
        .collect();
    let operands = [&left, &right, &left].map(|values| array(primitive, values, PADDING));
    let results = array(primitive, &results, PADDING);
    for width in widths() {
        let kernel = Kernel::at_width(operation, primitive, width).unwrap();
        for out in 0..3 {
            let mut arrays = operands.clone();
            let at = arrays
                .each_mut()
                .map(|bytes| bytes.as_mut_ptr().wrapping_add(1));
            // SAFETY: each array has `count` elements from index 1.
            unsafe { kernel.apply(at[0], at[1], at[out], count) };
            assert_eq!(
                arrays[out], results,
                "{operation:?} {primitive:?} {width:?} into {out}"
            );
        }
    }
}

#[test]
fn every_kernel_matches_plain_arithmetic() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::XorShift);
    for &primitive in Primitive::ALL {
        for &operation in Operation::ALL
            .iter()
            .filter(|&&o| Kernel::find(o, primitive).is_some())
        {
            for bytes in [0, 32, 96, 128, 352] {
                check(
                    operation,
                    primitive,
                    bytes / primitive.stride(),
                    &mut random,
                );
            }
            check(operation, primitive, 1, &mut random);
        }
    }
}

#[test]
fn padding_is_not_copied() {
    for primitive in [
        Primitive::ShortInt,
        Primitive::DoubleInt,
        Primitive::LongDoubleInt,
    ] {
        let (left, mut out) = (
            array(primitive, &[(1, 2); 40], 0),
            array(primitive, &[(5, 6); 40], PADDING),
        );
        let at = out.as_mut_ptr().wrapping_add(1);
        // SAFETY: both arrays have 40 elements from index 1.
        unsafe {
            Kernel::find(Operation::MinLoc, primitive).unwrap().apply(
                left[1..].as_ptr(),
                at,
                at,
                40,
            )
        };
        assert_eq!(out, array(primitive, &[(1, 2); 40], PADDING));
    }
}

#[test]
fn complex_products_keep_their_infinities() {
    for width in widths() {
        let kernel = Kernel::at_width(Operation::Prod, Primitive::ComplexF64, width).unwrap();
        let mut left = [[2.0, 3.0]; 9];
        (left[3], left[8]) = ([f64::INFINITY; 2], [f64::NEG_INFINITY, f64::INFINITY]);
        let mut out = [[1.0, 0.0]; 9];
        let at = out.as_mut_ptr().cast();
        // SAFETY: both arrays have nine elements.
        unsafe { kernel.apply(left.as_ptr().cast(), at, at, 9) };
        assert_eq!(out, left);
    }
}

/// The bits of a real's special values, in ascending order, and then of three NaNs.
fn special_values(real: Primitive) -> [u128; 9] {
    fn of<F: Float>() -> [u128; 9] {
        let one = F::from_i128(1).value;
        let (infinity, zero) = (F::INFINITY, F::ZERO);
        let (nan, signalling) = (F::NAN, F::snan(Some(2)));
        [
            -infinity,
            -one,
            -zero,
            zero,
            one,
            infinity,
            nan,
            -F::qnan(Some(1)),
            signalling,
        ]
        .map(F::to_bits)
    }
    match real {
        Primitive::BF16 => of::<BFloat>(),
        Primitive::F16 => of::<Half>(),
        Primitive::F32 => of::<Single>(),
        Primitive::F64 => of::<Double>(),
        Primitive::LongDouble if cfg!(target_arch = "x86_64") => of::<X87DoubleExtended>(),
        _ => of::<Quad>(),
    }
}

const FIRST_NAN: usize = 6;

/// `left op right`, which must be the same at each width and position, in both orders.
fn combined(operation: Operation, primitive: Primitive, left: &[u8], right: &[u8]) -> Vec<u8> {
    let stride = primitive.stride();
    // A long block, a short one and a single element. Their other elements need no care.
    let count = 160 / stride + 1;
    let filler = |value| array(primitive, &vec![(value, value); count], 0)[1..].to_vec();
    let mut results = Vec::new();
    for width in widths() {
        let kernel = Kernel::at_width(operation, primitive, width).unwrap();
        for at in [0, count - 2, count - 1].map(|at| at * stride..(at + 1) * stride) {
            for (left, right) in [(left, right), (right, left)] {
                let (mut input, mut inout) = (filler(1), filler(2));
                input[at.clone()].copy_from_slice(left);
                inout[at.clone()].copy_from_slice(right);
                let out = inout.as_mut_ptr();
                // SAFETY: both arrays have `count` elements.
                unsafe { kernel.apply(input.as_ptr(), out, out, count) };
                results.push(inout[at.clone()].to_vec());
            }
        }
    }
    results.dedup();
    assert_eq!(
        results.len(),
        1,
        "{operation:?} {primitive:?}: {results:x?}"
    );
    results.remove(0)
}

#[test]
fn a_nan_loses_to_any_number_and_the_zeros_are_ordered() {
    use Primitive::*;
    for real in [F16, BF16, F32, F64, LongDouble, F128] {
        let values = special_values(real);
        let bytes = |bits: u128| bits.to_le_bytes()[..real.size()].to_vec();
        // The two infinities differ only in their signs.
        let sign = values[0] ^ values[FIRST_NAN - 1];
        for high in 0..values.len() {
            for low in 0..=high {
                let (a, b) = (values[low], values[high]);
                let (least, greatest) = match (low < FIRST_NAN, high < FIRST_NAN) {
                    (true, true) => (a, b),
                    (true, false) => (a, a),
                    _ => (a | b, (a | b) & !sign | a & b),
                };
                for (operation, wanted) in [(Operation::Min, least), (Operation::Max, greatest)] {
                    let result = combined(operation, real, &bytes(a), &bytes(b));
                    assert_eq!(result, bytes(wanted), "{operation:?} {real:?} {low} {high}");
                }
            }
        }
    }
}

#[test]
fn a_nan_is_located_only_if_there_is_no_number() {
    use Primitive::*;
    for primitive in [FloatInt, DoubleInt, LongDoubleInt, TwoFloat, TwoDouble] {
        let (real, _) = primitive.pair().unwrap();
        let [_, _, minus_zero, zero, one, _, nan, other_nan, _] = special_values(real);
        let pair = |(value, index): (u128, i128)| {
            let mut bytes = array(primitive, &[(0, index)], 0)[1..=primitive.stride()].to_vec();
            bytes[..real.size()].copy_from_slice(&value.to_le_bytes()[..real.size()]);
            bytes
        };
        for (operation, extreme_zero) in
            [(Operation::MinLoc, minus_zero), (Operation::MaxLoc, zero)]
        {
            for (left, right, wanted) in [
                ((nan, 1), (one, 2), (one, 2)),
                ((other_nan, 1), (nan, 2), (other_nan, 1)),
                ((nan, 1), (nan, 2), (nan, 1)),
                ((minus_zero, 1), (zero, 2), (minus_zero, 1)),
                ((minus_zero, 1), (zero, 1), (extreme_zero, 1)),
            ] {
                let result = combined(operation, primitive, &pair(left), &pair(right));
                assert_eq!(
                    result,
                    pair(wanted),
                    "{operation:?} {primitive:?} {left:x?}"
                );
            }
        }
    }
}

#[test]
fn a_reduce_on_receive_keeps_the_order_of_its_operands() {
    let kernel = Kernel::find(Operation::Replace, Primitive::U16).unwrap();
    let other = [1u8, 2, 3, 4, 5, 6];
    for (incoming_first, expected) in [(true, [0, 0, 8, 9, 0, 0]), (false, [0, 0, 3, 4, 0, 0])] {
        let mut out = [0; 6];
        // SAFETY: both arrays have more than four bytes.
        unsafe {
            ReduceOnReceive::new(kernel, other.as_ptr(), incoming_first).apply(
                2,
                &[8, 9],
                out.as_mut_ptr(),
            )
        };
        assert_eq!(out, expected);
    }
}
