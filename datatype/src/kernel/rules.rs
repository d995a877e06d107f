//! What each operation does to two elements.

use std::ops;

use super::number::{Complex, Element, Number, Pair, Real};

pub(super) trait Rule<T: Element> {
    /// The result, unless [`Rule::needs_care`] says otherwise. It has no branch, to vectorise.
    fn combine(left: T, right: T) -> T;

    #[inline(always)]
    fn needs_care(_left: T, _right: T, _result: T) -> bool {
        false
    }

    /// The result in the rare cases that `combine` gets wrong.
    #[inline(always)]
    fn combine_with_care(left: T, right: T) -> T {
        Self::combine(left, right)
    }
}

macro_rules! rules {
    ($($name:ident[$($bound:tt)*] |$left:pat_param, $right:pat_param| $result:expr;)*) => {$(
        pub(super) struct $name;

        impl<T: $($bound)*> Rule<T> for $name {
            #[inline(always)]
            fn combine($left: T, $right: T) -> T {
                $result
            }
        }
    )*};
}

rules! {
    Sum[Number] |left, right| left.add(right);
    Prod[Number] |left, right| left.mul(right);
    LogicalAnd[Number] |left, right| number(truth(left) & truth(right));
    LogicalOr[Number] |left, right| number(truth(left) | truth(right));
    LogicalXor[Number] |left, right| number(truth(left) ^ truth(right));
    BitAnd[Number + ops::BitAnd<Output = T>] |left, right| left & right;
    BitOr[Number + ops::BitOr<Output = T>] |left, right| left | right;
    BitXor[Number + ops::BitXor<Output = T>] |left, right| left ^ right;
    Replace[Element] |left, _| left;
    NoOp[Element] |_, right| right;
}

#[inline(always)]
fn truth<T: Number>(value: T) -> bool {
    !value.equals(T::ZERO)
}

#[inline(always)]
fn number<T: Number>(truth: bool) -> T {
    if truth { T::ONE } else { T::ZERO }
}

/// Whether `one` is the greater if `GREATEST`, or else the lesser. It is false if either is a NaN.
#[inline(always)]
fn beats<T: Number, const GREATEST: bool>(one: T, other: T) -> bool {
    if GREATEST {
        other.less(one)
    } else {
        one.less(other)
    }
}

/// As [`beats`], except that a number beats a NaN.
#[inline(always)]
fn outranks<T: Number, const GREATEST: bool>(one: T, other: T) -> bool {
    beats::<T, GREATEST>(one, other) | (other.is_nan() & !one.is_nan())
}

pub(super) type Min = Extreme<false>;
pub(super) type Max = Extreme<true>;

/// `MPI_MAX` if `GREATEST`, else `MPI_MIN`. For reals these are IEEE 754's `maximumNumber` and
/// `minimumNumber`: a NaN loses to any number, and -0 is less than +0.
pub(super) struct Extreme<const GREATEST: bool>;

impl<T: Number, const GREATEST: bool> Rule<T> for Extreme<GREATEST> {
    #[inline(always)]
    fn combine(left: T, right: T) -> T {
        if beats::<T, GREATEST>(left, right) {
            left
        } else {
            right
        }
    }

    /// The quick result is wrong only where it depends on the order of the operands.
    #[inline(always)]
    fn needs_care(left: T, right: T, result: T) -> bool {
        T::IS_REAL && !result.is_identical(Self::combine(right, left))
    }

    #[inline(always)]
    fn combine_with_care(left: T, right: T) -> T {
        if outranks::<T, GREATEST>(left, right) {
            left
        } else if outranks::<T, GREATEST>(right, left) {
            right
        } else {
            left.merged(right, GREATEST)
        }
    }
}

/// `MPI_MAXLOC` if `GREATEST`, else `MPI_MINLOC`. A NaN loses to any number. Two NaNs tie, as do
/// -0 and +0, and the pair with the lesser index then wins.
pub(super) struct Locate<const GREATEST: bool>;

impl<const GREATEST: bool> Locate<GREATEST> {
    #[inline(always)]
    fn wins<V: Number, I: Number>(one: Pair<V, I>, other: Pair<V, I>) -> bool {
        beats::<V, GREATEST>(one.value, other.value)
            | (one.value.equals(other.value) & one.index.less(other.index))
    }
}

impl<V: Number, I: Number, const GREATEST: bool> Rule<Pair<V, I>> for Locate<GREATEST> {
    #[inline(always)]
    fn combine(left: Pair<V, I>, right: Pair<V, I>) -> Pair<V, I> {
        let wins = Self::wins(left, right);
        Pair {
            value: if wins { left.value } else { right.value },
            index: if wins { left.index } else { right.index },
        }
    }

    #[inline(always)]
    fn needs_care(left: Pair<V, I>, right: Pair<V, I>, _: Pair<V, I>) -> bool {
        V::IS_REAL && !(Self::wins(left, right) | Self::wins(right, left))
    }

    #[inline(always)]
    fn combine_with_care(left: Pair<V, I>, right: Pair<V, I>) -> Pair<V, I> {
        if outranks::<V, GREATEST>(left.value, right.value) {
            left
        } else if outranks::<V, GREATEST>(right.value, left.value) {
            right
        } else if outranks::<I, false>(left.index, right.index) {
            left
        } else if outranks::<I, false>(right.index, left.index) {
            right
        } else {
            Pair {
                value: left.value.merged(right.value, GREATEST),
                index: left.index.merged(right.index, false),
            }
        }
    }
}

impl<T: Real> Rule<Complex<T>> for Sum {
    #[inline(always)]
    fn combine(left: Complex<T>, right: Complex<T>) -> Complex<T> {
        Complex {
            re: left.re.add(right.re),
            im: left.im.add(right.im),
        }
    }
}

impl<T: Real> Rule<Complex<T>> for Prod {
    #[inline(always)]
    fn combine(left: Complex<T>, right: Complex<T>) -> Complex<T> {
        Complex {
            re: left.re.mul(right.re).add(left.im.mul(right.im).negated()),
            im: left.re.mul(right.im).add(left.im.mul(right.re)),
        }
    }

    #[inline(always)]
    fn needs_care(_: Complex<T>, _: Complex<T>, result: Complex<T>) -> bool {
        result.re.is_nan() & result.im.is_nan()
    }

    /// C11 annex G: an infinite factor or an overflow makes the product infinite, even beside a NaN.
    #[cold]
    #[inline(never)]
    fn combine_with_care(left: Complex<T>, right: Complex<T>) -> Complex<T> {
        let overflowed = [left.re, left.im]
            .iter()
            .any(|part| part.mul(right.re).is_infinite() || part.mul(right.im).is_infinite());
        if !(overflowed || is_infinite(left) || is_infinite(right)) {
            return Prod::combine(left, right);
        }
        let Complex { re, im } = Prod::combine(direction(left), direction(right));
        Complex {
            re: T::INFINITY.mul(re),
            im: T::INFINITY.mul(im),
        }
    }
}

fn is_infinite<T: Real>(number: Complex<T>) -> bool {
    number.re.is_infinite() || number.im.is_infinite()
}

/// A finite number that points the same way as `factor`, whose NaN parts count as zero.
fn direction<T: Real>(factor: Complex<T>) -> Complex<T> {
    let finite = |part: T| {
        if !is_infinite(factor) && !part.is_nan() {
            return part;
        }
        let magnitude: T = number(part.is_infinite());
        if part.is_negative() {
            magnitude.negated()
        } else {
            magnitude
        }
    };
    Complex {
        re: finite(factor.re),
        im: finite(factor.im),
    }
}
