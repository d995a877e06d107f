//! The predefined reductions (MPI 5.0 sections 6.9.2 and 6.9.4).
#![allow(unsafe_code)]

mod loops;
mod number;
mod rules;
mod table;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x87;

pub(crate) use number::{long_double_from_binary128, long_double_to_binary128};

use crate::Primitive;
use crate::width::Width;

/// A predefined operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Operation {
    /// The sum.
    Sum,
    /// The product.
    Prod,
    /// The lesser value. A NaN loses to any number, and -0 is less than +0.
    Min,
    /// The greater value. A NaN loses to any number, and +0 is greater than -0.
    Max,
    /// 1 if neither value is zero, else 0.
    LogicalAnd,
    /// 1 if either value is not zero, else 0.
    LogicalOr,
    /// 1 if exactly one value is zero, else 0.
    LogicalXor,
    /// Bitwise and.
    BitAnd,
    /// Bitwise or.
    BitOr,
    /// Bitwise exclusive or.
    BitXor,
    /// The pair with the lesser value, or on a tie the lesser index. A NaN loses to any number.
    MinLoc,
    /// The pair with the greater value, or on a tie the lesser index. A NaN loses to any number.
    MaxLoc,
    /// The left operand, which is MPI's `invec`.
    Replace,
    /// The right operand, which is MPI's `inoutvec`.
    NoOp,
}

impl Operation {
    /// Every operation, in the order of the discriminants.
    pub const ALL: &[Operation] = {
        use Operation::*;
        &[
            Sum, Prod, Min, Max, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor, MinLoc,
            MaxLoc, Replace, NoOp,
        ]
    };
}

/// One operation on arrays of one primitive, compiled for this CPU.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    function: loops::Loop,
    stride: usize,
}

impl Kernel {
    /// The kernel for an operation, if it means something on this primitive.
    #[inline]
    pub fn find(operation: Operation, primitive: Primitive) -> Option<Kernel> {
        Kernel::at_width(operation, primitive, Width::best())
    }

    /// The CPU must have `width`.
    #[inline]
    fn at_width(operation: Operation, primitive: Primitive, width: Width) -> Option<Kernel> {
        let row = &table::TABLE[primitive as usize];
        let function = row.loops[operation as usize].as_ref()?[width as usize];
        Some(Kernel {
            function,
            stride: row.stride,
        })
    }

    /// The bytes that an element takes in memory. Always a power of two.
    #[inline(always)]
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// Sets `out[i] = left[i] op right[i]` for `count` elements. The padding of pairs is neither
    /// read nor written.
    ///
    /// # Safety
    /// Each pointer must be valid for `count` elements, at any alignment. `out` may equal `left`
    /// or `right`, but must not otherwise overlap them.
    #[inline(always)]
    pub unsafe fn apply(&self, left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        // SAFETY: `find` chose a loop that this CPU runs, and the caller guarantees the arrays.
        unsafe { (self.function)(left, right, out, count) }
    }
}

/// A reduction that is applied to a message as its pieces arrive, in place of a copy.
#[derive(Clone, Copy, Debug)]
pub struct ReduceOnReceive {
    kernel: Kernel,
    other: *const u8,
    incoming_first: bool,
}

// SAFETY: it is only an address; the caller of `apply` is responsible for the access.
unsafe impl Send for ReduceOnReceive {}
// SAFETY: as for `Send`.
unsafe impl Sync for ReduceOnReceive {}

impl ReduceOnReceive {
    /// Combines a message with the local operand `other`, by a kernel on a primitive without
    /// padding. `incoming_first` makes the message the left operand.
    ///
    /// # Safety
    /// While this value is in use, `other` must be readable for the length of the buffer that it is
    /// used with, and must either be that buffer or not overlap it.
    #[inline]
    pub unsafe fn new(kernel: Kernel, other: *const u8, incoming_first: bool) -> ReduceOnReceive {
        ReduceOnReceive {
            kernel,
            other,
            incoming_first,
        }
    }

    /// Combines `incoming` with the bytes at `other + offset`, into `out + offset`. Part of an
    /// element at the end is left out: it comes from a rank that disagrees about the call.
    ///
    /// # Safety
    /// `other` and `out` must be valid for `offset + incoming.len()` bytes. They may be equal, but
    /// `out` must not otherwise overlap an operand.
    #[inline]
    pub unsafe fn apply(&self, offset: usize, incoming: &[u8], out: *mut u8) {
        let stride = self.kernel.stride;
        debug_assert!(
            offset.is_multiple_of(stride),
            "a piece starts with an element"
        );
        let (theirs, ours) = (incoming.as_ptr(), self.other.wrapping_add(offset));
        let (left, right) = if self.incoming_first {
            (theirs, ours)
        } else {
            (ours, theirs)
        };
        let count = incoming.len() >> stride.trailing_zeros();
        // SAFETY: the caller guarantees `other` and `out`, and `incoming` has `count` elements.
        unsafe {
            self.kernel
                .apply(left, right, out.wrapping_add(offset), count)
        }
    }
}
