//! The operations of reductions.
//!
//! Besides those here, any associative closure `Fn(T, T) -> T` is one. Its operands come in rank
//! order, unless it is wrapped in [`Commutative`].
//!
//! ```
//! # let world = oxmpi::init()?;
//! use oxmpi::op::{MaxLoc, Sum};
//!
//! let ranks = world.allreduce_one(1, Sum)?;
//! let (_hottest, _whose) = world.allreduce_one((21.5, world.rank()), MaxLoc)?;
//! let hypotenuse = world.allreduce_one(3.0, |a: f64, b: f64| a.hypot(b))?;
//! # assert_eq!((ranks, hypotenuse), (1, 3.0));
//! # Ok::<(), oxmpi::Error>(())
//! ```
//!
//! In [`Min`], [`Max`], [`MinLoc`] and [`MaxLoc`] a NaN loses to any number, as in [`f64::max`], so the
//! result is NaN only if every operand is. For `Min` and `Max`, -0 is less than +0. Neither the order
//! of the ranks nor an element's position changes a bit of the result.
//!
//! A closure runs on whichever thread is making progress. If it panics, the job ends with status 101
//! and the panic's message, since the other ranks would otherwise go on with a wrong result.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use oxmpi_runtime::datatype::{Datatype, Named};
use oxmpi_runtime::layout::{Kernel, Operation};
use oxmpi_runtime::op::{ReservedOp, UserFunction};
use oxmpi_runtime::{self as runtime, Handle, job};

use crate::Element;
use crate::element::zero;
use crate::error::{PANICKED, panic_text};

/// An associative operation on `T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reduction of `{T}`",
    note = "use an operation of `oxmpi::op` that suits the type, or a `Send + Sync` closure `|a: {T}, b: {T}| ...`"
)]
pub trait Op<T: Element>: Sealed<T> {}

/// An operation that is built in, and so runs on SIMD. One-sided calls take only these.
pub trait Predefined<T: Element>: Op<T> {
    #[doc(hidden)]
    const OPERATION: Operation;
}

pub(crate) use sealed::Sealed;

mod sealed {
    use oxmpi_runtime::Result;
    use oxmpi_runtime::op::ReservedOp;

    pub trait Sealed<T> {
        /// A collective that was described with the result may outlive it.
        ///
        /// # Safety
        /// If `Self` borrows anything, the result and such collectives must be dropped while it may.
        unsafe fn register(self) -> Result<ReservedOp>;
    }
}

macro_rules! predefined {
    ($($(#[$doc:meta])+ $name:ident = $operation:ident for $types:tt;)+) => {$(
        $(#[$doc])+
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl<T: Element> Sealed<T> for $name {
            #[inline(always)]
            unsafe fn register(self) -> runtime::Result<ReservedOp> {
                Ok(ReservedOp::predefined(Operation::$operation))
            }
        }

        impl<T: Element> Predefined<T> for $name where Self: Op<T> {
            const OPERATION: Operation = Operation::$operation;
        }

        impl<T: $types> Op<T> for $name {}
    )+};
}

predefined! {
    /// The sum. Integers wrap around.
    Sum = Sum for Number;
    /// The product. Integers wrap around.
    Product = Prod for Number;
    /// The least. A NaN loses to any number.
    Min = Min for Ordered;
    /// The greatest. A NaN loses to any number.
    Max = Max for Ordered;
    /// Bitwise and.
    BitAnd = BitAnd for Integer;
    /// Bitwise or.
    BitOr = BitOr for Integer;
    /// Bitwise exclusive or.
    BitXor = BitXor for Integer;
}

macro_rules! families {
    ($($(#[$doc:meta])+ $family:ident: $($member:ty)+;)+) => {$(
        $(#[$doc])+
        pub trait $family: Element {}

        $(impl $family for $member {})+
        impl<T: $family, const N: usize> $family for [T; N] {}
    )+};
}

families! {
    /// What [`Sum`] and [`Product`] take. A derived struct whose fields are all of one numeric type may
    /// implement it too, and is reduced field by field; so are arrays.
    Number: u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64;
    /// What [`Min`] and [`Max`] take, in the manner of [`Number`].
    Ordered: u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64;
    /// What the bitwise operations take, in the manner of [`Number`].
    Integer: u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize;
}

macro_rules! locations {
    ($($(#[$doc:meta])+ $name:ident: $beats:tt, $extreme:ident;)+) => {$(
        $(#[$doc])+
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl<V: Element + PartialOrd, I: Element + Ord> Op<(V, I)> for $name {}

        impl<V: Element + PartialOrd, I: Element + Ord> Sealed<(V, I)> for $name {
            unsafe fn register(self) -> runtime::Result<ReservedOp> {
                // A NaN loses to any number and ties with another, so that all ranks agree.
                let is_nan = |value: &V| value.partial_cmp(value).is_none();
                let choose = move |a: (V, I), b: (V, I)| match (is_nan(&a.0), is_nan(&b.0)) {
                    (false, true) => a,
                    (true, false) => b,
                    _ if a.0 $beats b.0 => a,
                    _ if b.0 $beats a.0 => b,
                    _ if a.1 == b.1 => (merged(Operation::$extreme, a.0, b.0), a.1),
                    _ => std::cmp::min_by_key(a, b, |pair| pair.1),
                };
                // SAFETY: the closure borrows nothing.
                unsafe { register(choose, true) }
            }
        }
    )+};
}

/// Chooses between two values that compare equal. Zeros and NaNs may still differ in their bits, so
/// the reduction kernel chooses, as it does for `Min` and `Max`.
fn merged<V: Element>(operation: Operation, mut one: V, other: V) -> V {
    let number = Named::of(V::datatype().handle).and_then(Named::primitive);
    if let Some(kernel) = number.and_then(|number| Kernel::find(operation, number)) {
        let (one, other) = ((&raw mut one).cast(), (&raw const other).cast());
        // SAFETY: a type with a named datatype is that one number.
        unsafe { kernel.apply(other, one, one, 1) };
    }
    one
}

locations! {
    /// Of pairs `(value, index)`, the one with the least value; on a tie, with the least index.
    MinLoc: <, Min;
    /// Of pairs `(value, index)`, the one with the greatest value; on a tie, with the least index.
    MaxLoc: >, Max;
}

/// A closure whose operands may be swapped, which allows faster algorithms.
#[derive(Clone, Copy, Debug)]
pub struct Commutative<F>(pub F);

impl<T: Element, F: Fn(T, T) -> T + Send + Sync> Op<T> for F {}
impl<T: Element, F: Fn(T, T) -> T + Send + Sync> Op<T> for Commutative<F> {}

impl<T: Element, F: Fn(T, T) -> T + Send + Sync> Sealed<T> for F {
    unsafe fn register(self) -> runtime::Result<ReservedOp> {
        // SAFETY: the contracts are the same.
        unsafe { register(self, false) }
    }
}

impl<T: Element, F: Fn(T, T) -> T + Send + Sync> Sealed<T> for Commutative<F> {
    unsafe fn register(self) -> runtime::Result<ReservedOp> {
        // SAFETY: the contracts are the same.
        unsafe { register(self.0, true) }
    }
}

/// # Safety
/// As for [`Sealed::register`]. The operation must be used only on elements of `T`.
unsafe fn register<T: Element>(
    combine: impl Fn(T, T) -> T + Send + Sync,
    commutative: bool,
) -> runtime::Result<ReservedOp> {
    let (combine, end) = (Contained(Some(combine)), T::datatype().end);
    let function = move |input: *const u8, inout: *mut u8, count: usize, _: Handle<Datatype>| {
        // SAFETY: an operation is given `count` elements at each address.
        contain(|| unsafe { reduce(combine.get(), input.cast(), inout.cast(), count, end) });
    };
    let function: Arc<dyn Fn(*const u8, *mut u8, usize, _) + Send + Sync + '_> = Arc::new(function);
    // SAFETY: only the lifetime changes, for which the caller answers.
    let function: Arc<UserFunction> = unsafe { std::mem::transmute(function) };
    ReservedOp::user(function, commutative)
}

/// Sets `inout = combine(input, inout)` for `count` elements, whose data ends after `end` bytes.
///
/// # Safety
/// Both arrays must have that many, at any alignment. The padding at the end of the last need not be
/// there: the library's own vectors stop at the last byte of data.
#[inline(always)]
unsafe fn reduce<T: Element>(
    combine: impl Fn(T, T) -> T,
    input: *const T,
    inout: *mut T,
    count: usize,
    end: usize,
) {
    let whole = count.saturating_sub(usize::from(end < size_of::<T>()));
    // SAFETY: the caller vouches for these bytes, and any bytes are valid for an element.
    unsafe {
        for at in 0..whole {
            let (left, right) = (input.add(at), inout.add(at));
            right.write_unaligned(combine(left.read_unaligned(), right.read_unaligned()));
        }
        if whole < count {
            let copy = |from: *const T, to: *mut T| to.cast::<u8>().copy_from(from.cast(), end);
            let (mut left, mut right) = (zero(), zero());
            copy(input.add(whole), &raw mut left);
            copy(inout.add(whole), &raw mut right);
            copy(&combine(left, right), inout.add(whole));
        }
    }
}

/// The program's closure. The runtime drops it, so a panic in its destructor must end the job too.
struct Contained<F>(Option<F>);

impl<F> Contained<F> {
    fn get(&self) -> &F {
        self.0.as_ref().expect("it is there until it is dropped")
    }
}

impl<F> Drop for Contained<F> {
    fn drop(&mut self) {
        contain(|| self.0 = None);
    }
}

/// Ends the job if `body` panics.
fn contain(body: impl FnOnce()) {
    let Err(panic) = catch_unwind(AssertUnwindSafe(body)) else {
        return;
    };
    let text = panic_text(&*panic);
    let rank = job::current().map_or(0, |job| job.rank);
    job::abort(
        PANICKED,
        &format!("oxmpi: rank {rank}: a reduction's closure panicked: {text}"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_after_the_last_byte_of_data_is_written() {
        #[derive(Clone, Copy)]
        #[repr(C, align(64))]
        struct Line(u8);
        // SAFETY: any bytes are valid, and the test asks for no datatype.
        unsafe impl Element for Line {
            fn datatype() -> crate::element::Datatype {
                unreachable!()
            }
        }

        let (input, mut inout) = ([1_u8; 128], [2_u8; 128]);
        let add = |a: Line, b: Line| Line(a.0 + b.0);
        // SAFETY: each array has two elements. The padding of the first is not read afterwards.
        unsafe { reduce(add, input.as_ptr().cast(), inout.as_mut_ptr().cast(), 2, 1) };
        assert_eq!((inout[0], inout[64]), (3, 3));
        assert_eq!(inout[65..], [2; 63]);
    }
}
