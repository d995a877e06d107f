//! Carries out the atomic accesses, in the origin or in the server, whichever can reach the memory.

use oxmpi_runtime::layout::{Buffer, Kernel, Layout, Operation, Primitive};
use oxmpi_runtime::{Error, Result, error, op};

use crate::element::{Change, Element};
use crate::updater::Updater;

/// A predefined operation on one kind of element.
#[derive(Clone, Copy)]
pub(crate) struct Update {
    pub operation: Operation,
    pub primitive: Primitive,
    kernel: Kernel,
}

impl Update {
    #[inline(always)]
    pub fn new(operation: Operation, primitive: Primitive) -> Option<Self> {
        Some(Self {
            operation,
            primitive,
            kernel: Kernel::find(operation, primitive)?,
        })
    }

    /// The update of a layout that has data.
    #[inline(always)]
    pub fn of(operation: Operation, layout: &Layout) -> Result<Self> {
        let only_copies = matches!(operation, Operation::Replace | Operation::NoOp);
        let primitive = layout.uniform().or(only_copies.then_some(Primitive::Byte));
        let update = primitive.and_then(|primitive| Self::new(operation, primitive));
        update.ok_or_else(|| refusal(operation, primitive))
    }

    /// The bytes of data in an element.
    #[inline(always)]
    pub fn element_size(&self) -> usize {
        Layout::primitive(self.primitive).size()
    }

    /// Whether it takes an operand.
    #[inline(always)]
    pub fn writes(&self) -> bool {
        self.operation != Operation::NoOp
    }

    /// Copies the old bytes to `result`, and combines `operand`, which may be shorter, into `target`.
    #[inline(always)]
    pub fn apply(
        &self,
        updater: Updater,
        target: &Buffer,
        operand: &Buffer,
        result: Option<&Buffer>,
    ) {
        if let Some(element) = one_element(target, self.kernel.stride())
            && let Some(from) = operand.contiguous()
            && let into @ (None | Some(Some(_))) = result.map(Buffer::contiguous)
        {
            let change = Change::of(self.operation, self.primitive, self.kernel, from);
            // SAFETY: an operand that is used, and any result, hold the whole element.
            return unsafe { updater.change(element, change, into.flatten()) };
        }
        if let Some(result) = result
            && result.contiguous().is_some()
            && result.contiguous() == operand.contiguous()
        {
            return self.exchange(updater, target, operand, result);
        }
        let _held = updater.exclude();
        if let Some(result) = result {
            result.copy_from(target);
        }
        self.combine(target, operand);
    }

    /// MPI forbids one buffer for operand and result, but programs written for other MPIs use one.
    #[cold]
    fn exchange(&self, updater: Updater, target: &Buffer, operand: &Buffer, result: &Buffer) {
        let mut kept = vec![0; operand.len()];
        operand.read(0, &mut kept);
        let _held = updater.exclude();
        result.copy_from(target);
        // SAFETY: the vector outlives the call, which only reads it.
        self.combine(target, &unsafe { crate::wire::bytes_of(&kept) });
    }

    #[inline(always)]
    fn combine(&self, target: &Buffer, operand: &Buffer) {
        let stride = self.kernel.stride();
        match (self.operation, operand.contiguous(), target.contiguous()) {
            (Operation::NoOp, ..) => {}
            (Operation::Replace, ..) => target.copy_from(operand),
            (_, Some(from), Some(to)) if self.element_size() == stride => {
                let count = operand.len() >> stride.trailing_zeros();
                // SAFETY: both runs are arrays of the kernel's elements, and the target's is no shorter.
                unsafe { self.kernel.apply(from, to, to, count) }
            }
            _ => {
                let target = target.slice(0..operand.len());
                op::reduce_staged(self.kernel, self.primitive, operand, &target);
            }
        }
    }
}

#[inline(always)]
fn one_element(target: &Buffer, stride: usize) -> Option<Element> {
    Element::new(target.contiguous()?, target.len(), stride)
}

#[cold]
fn refusal(operation: Operation, primitive: Option<Primitive>) -> Error {
    let name = op::name(operation);
    match primitive {
        Some(_) => error!(Op, "{name} is not defined for the target's basic type"),
        None => error!(
            Type,
            "{name} cannot update a datatype that mixes basic types"
        ),
    }
}

/// Whether MPI 5.0 section 12.3.4 lets elements of this kind be compared and swapped.
#[inline]
pub(crate) fn can_swap(primitive: Primitive) -> bool {
    let has = |operation| Kernel::find(operation, primitive).is_some();
    has(Operation::BitAnd) || has(Operation::LogicalAnd)
}

/// Replaces the element in `target` by the first operand if it equals the second, and copies the old one to `result`.
#[inline]
pub(crate) fn swap(updater: Updater, target: &Buffer, operands: [&Buffer; 2], result: &Buffer) {
    fn of<const N: usize>(
        updater: Updater,
        target: &Buffer,
        [new, expected]: [&Buffer; 2],
        result: &Buffer,
    ) {
        let element = |buffer: &Buffer| {
            let mut bytes = [0; N];
            buffer.read(0, &mut bytes);
            bytes
        };
        let (new, expected) = (element(new), element(expected));
        let held = updater.exclude();
        let old = element(target);
        if old == expected {
            target.write(0, &new);
        }
        drop(held);
        result.write(0, &old);
    }
    if let Some(element) = one_element(target, target.len())
        && let [Some(new), Some(expected)] = operands.map(Buffer::contiguous)
        && let Some(result) = result.contiguous()
    {
        // SAFETY: each buffer holds one such element.
        return unsafe { updater.change(element, Change::Swap { new, expected }, Some(result)) };
    }
    let swap = match target.len() {
        1 => of::<1>,
        2 => of::<2>,
        4 => of::<4>,
        8 => of::<8>,
        _ => of::<16>,
    };
    swap(updater, target, operands, result);
}
