//! Updates of one element by the processor's atomic instructions.

use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use oxmpi_runtime::layout::{Kernel, Operation, Primitive};

/// A change to an element. Its pointers are to unaligned elements of the same kind.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    None,
    /// A sum of integers.
    Add(*const u8),
    Replace(*const u8),
    Reduce(Kernel, *const u8),
    Swap {
        new: *const u8,
        expected: *const u8,
    },
}

impl Change {
    #[inline(always)]
    pub fn of(
        operation: Operation,
        primitive: Primitive,
        kernel: Kernel,
        operand: *const u8,
    ) -> Self {
        use Primitive::{I32, I64, Long, U32, U64, UnsignedLong};
        match (operation, primitive) {
            (Operation::Sum, I32 | I64 | Long | U32 | U64 | UnsignedLong) => Self::Add(operand),
            (Operation::NoOp, _) => Self::None,
            (Operation::Replace, _) => Self::Replace(operand),
            _ => Self::Reduce(kernel, operand),
        }
    }
}

/// An element for which the processor has atomic instructions.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    start: *mut u8,
    len: usize,
}

impl Element {
    /// The `len` bytes at `start`, if they are one aligned element of that stride.
    #[inline(always)]
    pub fn new(start: *mut u8, len: usize, stride: usize) -> Option<Self> {
        let has_instructions = matches!(len, 1 | 2 | 4 | 8) && start.addr() & (len - 1) == 0;
        (len == stride && has_instructions).then_some(Self { start, len })
    }

    /// Makes the change, and then stores the old value in `result`, which may be an operand.
    ///
    /// # Safety
    /// All the pointers must be valid for an element, and nothing but atomic instructions may access this one
    /// meanwhile.
    #[inline(always)]
    pub unsafe fn apply(self, change: Change, result: Option<*mut u8>) {
        macro_rules! by {
            ($atomic:ty, $word:ty) => {
                // SAFETY: `new` checked the width and the alignment, and the caller guarantees the rest.
                unsafe {
                    let element = <$atomic>::from_ptr(self.start.cast());
                    let read = |operand: *const u8| operand.cast::<$word>().read_unaligned();
                    let old = match change {
                        Change::Add(operand) => element.fetch_add(read(operand), SeqCst),
                        Change::None => element.load(SeqCst),
                        Change::Replace(operand) => element.swap(read(operand), SeqCst),
                        Change::Swap { new, expected } => element
                            .compare_exchange(read(expected), read(new), SeqCst, Acquire)
                            .unwrap_or_else(|old| old),
                        Change::Reduce(kernel, operand) => element.update(SeqCst, Acquire, |mut value| {
                            let place = (&raw mut value).cast();
                            kernel.apply(operand, place, place, 1);
                            value
                        }),
                    };
                    if let Some(result) = result {
                        result.cast::<$word>().write_unaligned(old);
                    }
                }
            };
        }
        match self.len {
            8 => by!(AtomicU64, u64),
            4 => by!(AtomicU32, u32),
            2 => by!(AtomicU16, u16),
            _ => by!(AtomicU8, u8),
        }
    }
}
