//! Lists where a layout's bytes lie, for data that is not in memory.

use std::ops::Range;

use crate::Layout;
use crate::plan::{Body, Plan};

/// Runs of contiguous bytes that have one length and are evenly spaced. Neither
/// the length nor the count is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StridedBlock {
    /// Where the first run starts.
    pub offset: isize,
    /// The bytes in each run.
    pub len: usize,
    /// How many runs there are.
    pub count: usize,
    /// The distance from the start of one run to the start of the next, if there are several.
    pub stride: isize,
}

impl StridedBlock {
    fn single(origin: isize, bytes: Range<usize>) -> StridedBlock {
        StridedBlock {
            offset: origin.wrapping_add_unsigned(bytes.start),
            len: bytes.len(),
            count: 1,
            stride: 0,
        }
    }
}

impl Layout {
    /// Visits, in packed order, the places of some packed bytes of an endless array of elements.
    /// Runs that touch are not always merged, and offsets that overflow wrap.
    ///
    /// # Panics
    /// If the layout has no data and `packed` is not empty.
    pub fn strided_blocks(&self, packed: Range<usize>, visit: &mut impl FnMut(StridedBlock)) {
        if packed.is_empty() {
            return;
        }
        assert!(self.size() > 0, "an empty layout has no bytes to place");
        if self.is_dense() {
            visit(StridedBlock::single(self.true_lb(), packed));
        } else {
            repeats(self.stream(), 0, packed, visit);
        }
    }
}

fn repeats(
    plan: &Plan,
    origin: isize,
    mut packed: Range<usize>,
    visit: &mut impl FnMut(StridedBlock),
) {
    let (unit, stride) = (plan.unit, plan.stride);
    while !packed.is_empty() {
        let (repeat, skip) = (packed.start / unit, packed.start % unit);
        let offset =
            (origin.wrapping_add(plan.offset)).wrapping_add(stride.wrapping_mul(repeat as isize));
        if matches!(plan.body, Body::Run) && skip == 0 && packed.len() >= unit {
            let count = packed.len() / unit;
            visit(StridedBlock {
                offset,
                len: unit,
                count,
                stride,
            });
            packed.start += count * unit;
        } else {
            let len = packed.len().min(unit - skip);
            inside(&plan.body, offset, skip..skip + len, visit);
            packed.start += len;
        }
    }
}

fn inside(body: &Body, origin: isize, packed: Range<usize>, visit: &mut impl FnMut(StridedBlock)) {
    match body {
        Body::Run => visit(StridedBlock::single(origin, packed)),
        Body::Even { len, offsets } => {
            for index in packed.start / len..packed.end.div_ceil(*len) {
                let bytes = overlap(&packed, index * len..(index + 1) * len);
                visit(StridedBlock::single(
                    origin.wrapping_add(offsets[index]),
                    bytes,
                ));
            }
        }
        Body::Uneven(runs) => {
            for (run, bytes) in touched(runs, |run| run.end, packed) {
                visit(StridedBlock::single(origin.wrapping_add(run.offset), bytes));
            }
        }
        Body::Nest(plan) => repeats(plan, origin, packed, visit),
        Body::Parts(parts) => {
            for (part, bytes) in touched(parts, |part| part.end, packed) {
                repeats(&part.plan, origin, bytes, visit);
            }
        }
    }
}

/// The bytes of `item` that are in `packed`, counted from the item's start.
fn overlap(packed: &Range<usize>, item: Range<usize>) -> Range<usize> {
    packed.start.saturating_sub(item.start)..packed.end.min(item.end) - item.start
}

/// The items that hold some of `packed`, given where each ends, with their overlaps.
fn touched<T>(
    items: &[T],
    end: fn(&T) -> usize,
    packed: Range<usize>,
) -> impl Iterator<Item = (&T, Range<usize>)> {
    let (before, rest) = items.split_at(items.partition_point(|item| end(item) <= packed.start));
    let mut next = before.last().map_or(0, end);
    rest.iter().map_while(move |item| {
        let start = std::mem::replace(&mut next, end(item));
        (start < packed.end).then(|| (item, overlap(&packed, start..next)))
    })
}
