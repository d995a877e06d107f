//! Whether the two buffers of a send-receive may share a byte.
//!
//! A wrong "yes" costs only a copy. But the faces of one grid are the usual arguments, so evenly
//! spaced runs that interleave are told apart, in time that does not grow with their number.

use oxmpi_datatype::{Buffer, Layout, StridedBlock};

/// Runs of `len` bytes, `stride` apart, from `start` to `end`. A solid range has a stride of zero.
#[derive(Clone, Copy)]
struct Runs {
    start: isize,
    end: isize,
    len: isize,
    stride: isize,
}

impl Runs {
    fn of(block: StridedBlock) -> Self {
        let reach = (block.stride).saturating_mul(block.count as isize - 1);
        let start = block.offset.saturating_add(reach.min(0));
        let (len, stride) = (block.len as isize, block.stride.saturating_abs());
        Self {
            start,
            end: (block.offset.saturating_add(reach.max(0))).saturating_add(len),
            len,
            stride: if block.count > 1 { stride } else { 0 },
        }
    }

    fn may_meet(self, other: Self) -> bool {
        if self.end <= other.start || other.end <= self.start {
            return false;
        }
        let stride = self.stride.max(other.stride);
        if stride == 0 || ![0, stride].contains(&self.stride.min(other.stride)) {
            return true;
        }
        let gap = other.start.wrapping_sub(self.start).rem_euclid(stride);
        gap < self.len || other.len > stride - gap
    }
}

/// Covers a buffer with runs that are in order, and whose ranges do not overlap.
fn cover(buffer: &Buffer) -> Vec<Runs> {
    let mut all = Vec::new();
    buffer.strided_blocks(&mut |block| all.push(Runs::of(block)));
    all.sort_unstable_by_key(|runs| runs.start);
    all.dedup_by(|runs, kept| {
        let joins = runs.start < kept.end;
        if joins {
            kept.end = kept.end.max(runs.end);
            (kept.len, kept.stride) = (kept.end.saturating_sub(kept.start), 0);
        }
        joins
    });
    all
}

/// Whether the ranges of some elements overlap. Each is given as its address, count and layout.
pub fn bounds_meet(both: [(*mut u8, i64, &Layout); 2]) -> bool {
    let [one, other] = both.map(|(base, count, layout)| {
        Runs::of(StridedBlock {
            offset: layout.true_lb().wrapping_add_unsigned(base.addr()),
            len: layout.true_extent() as usize,
            count: count as usize,
            stride: layout.extent(),
        })
    });
    one.start < other.end && other.start < one.end
}

/// It is true of any two buffers that do.
pub fn may_share_bytes(one: &Buffer, other: &Buffer) -> bool {
    let (one, other) = (cover(one), cover(other));
    let (mut one, mut other) = (&one[..], &other[..]);
    while let ([first, one_rest @ ..], [second, other_rest @ ..]) = (one, other) {
        if first.may_meet(*second) {
            return true;
        } else if first.end <= second.end {
            one = one_rest;
        } else {
            other = other_rest;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use oxmpi_check::Footprint;
    use proptest::prelude::*;

    use super::*;

    /// An address, and the count, length and stride of runs that are repeated a second stride apart.
    type Shape = (usize, usize, usize, isize, isize);

    fn elements((address, count, len, stride, outer): Shape) -> (*mut u8, i64, Layout) {
        let runs = Layout::hvector(count, len, stride, &Layout::bytes()).unwrap();
        let layout = Layout::resized(0, outer, &runs).unwrap();
        (std::ptr::without_provenance_mut(address), 3, layout)
    }

    fn buffer(shape: Shape) -> Buffer {
        let (base, count, layout) = elements(shape);
        // SAFETY: it is neither read nor written.
        unsafe { Buffer::new(base, count as usize, &layout) }
    }

    fn shape() -> impl Strategy<Value = Shape> {
        let stride = prop_oneof![Just(8isize), Just(-8), -12..12isize];
        (1000..1060usize, 1..5usize, 1..5usize, stride, -50..50isize)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            cases: 4000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_shared_byte_is_missed(one in shape(), other in shape()) {
            let [ours, theirs] = [one, other].map(|it| Footprint::of(&[buffer(it)]));
            if ours.shared_with(&theirs).is_some() {
                let both = [one, other].map(elements);
                prop_assert!(bounds_meet(both.each_ref().map(|it| (it.0, it.1, &it.2))));
                prop_assert!(may_share_bytes(&buffer(one), &buffer(other)));
            }
        }
    }

    #[test]
    fn the_faces_of_a_grid_are_told_apart() {
        let face = |column: usize| buffer((4096 + 8 * column, 100, 8, 800, 90_000));
        assert!(!may_share_bytes(&face(1), &face(99)));
        assert!(may_share_bytes(&face(1), &face(101)));
    }
}
