//! Dividing a run of ranks by repeated halving, which is [the order of a reduction](crate::reduction).

use std::ops::Range;

/// Given a number of operands, how many of them go on the left of the operation that is applied
/// last.
pub type Rule = fn(usize) -> usize;

/// The rule of every reduction but a scan.
pub fn by_halves(operands: usize) -> usize {
    operands.div_ceil(2)
}

pub fn divide(run: Range<usize>, rule: Rule) -> [Range<usize>; 2] {
    let middle = run.start + rule(run.len());
    [run.start..middle, middle..run.end]
}

/// A run of ranks, cut into parts by repeated halving.
#[derive(Clone)]
pub struct Parts {
    run: Range<usize>,
    count: usize,
}

impl Parts {
    /// Makes `most` parts, which is a power of two, or else one part of each rank.
    #[inline]
    pub fn new(run: Range<usize>, most: usize) -> Self {
        let count = most.min(run.len());
        Self { run, count }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// The ranks of a part.
    #[inline]
    pub fn get(&self, index: usize) -> Range<usize> {
        if self.count == self.run.len() {
            return self.run.start + index..self.run.start + index + 1;
        }
        (0..self.count.ilog2()).rfold(self.run.clone(), |run, bit| {
            divide(run, by_halves)[index >> bit & 1].clone()
        })
    }

    /// The part that holds a rank.
    #[inline]
    pub fn index_of(&self, rank: usize) -> usize {
        if self.count == self.run.len() {
            return rank - self.run.start;
        }
        let (mut run, mut index) = (self.run.clone(), 0);
        for _ in 0..self.count.ilog2() {
            let halves = divide(run, by_halves);
            let side = usize::from(rank >= halves[1].start);
            (run, index) = (halves[side].clone(), 2 * index + side);
        }
        index
    }
}
