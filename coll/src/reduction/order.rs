//! The order in which the operands of one host are combined.
//!
//! The ranks are split into two halves, each half is reduced in the same way, and the two results are
//! combined. Every algorithm for one host computes that same expression. So the rounding does not depend
//! on which one runs, which varies with the call's form, free shared memory and oversubscription.

use std::ops::Range;

use super::Vectors;
use super::vectors::{Address, Side, Spares};

/// Given a number of operands, how many of them go on the left of the operation that is applied
/// last.
pub type Rule = fn(usize) -> usize;

/// The rule of every reduction but a scan.
pub fn by_halves(operands: usize) -> usize {
    operands.div_ceil(2)
}

/// The rule that a scan by recursive doubling follows.
pub fn as_in_scan(operands: usize) -> usize {
    operands - operands.next_power_of_two() / 2
}

fn divide(run: Range<usize>, rule: Rule) -> [Range<usize>; 2] {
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

/// Combines operands that this rank can all read directly.
pub struct Combiner {
    operands: usize,
    rule: Rule,
    /// One partial result for each level of the expression but the lowest.
    partials: Option<Spares>,
}

impl Combiner {
    /// A combiner for `operands` vectors, none longer than `longest`.
    #[inline]
    pub fn new(longest: Vectors<'_>, operands: usize, rule: Rule) -> Self {
        let levels = || operands.next_power_of_two().ilog2() as usize;
        Self {
            operands,
            rule,
            partials: (operands > 2).then(|| longest.spares(levels() - 1)),
        }
    }

    /// Sets the output of `result`. The output may be one of the operands, but in a scan only the last.
    /// A user's operation may overwrite the operands other than the input of `result`.
    #[inline]
    pub fn combine(&self, result: Vectors<'_>, operand: impl Fn(usize) -> Address) {
        match self.operands {
            0 => {}
            1 => result.reading(operand(0)).copy(),
            2 => combine_two(result, operand(0), operand(1)),
            all => self.combine_run(result, 0..all, 0, &operand),
        }
    }

    /// The output is first written when only the last two operands remain to be read.
    fn combine_run(
        &self,
        result: Vectors<'_>,
        run: Range<usize>,
        level: usize,
        operand: &impl Fn(usize) -> Address,
    ) {
        let value = |run: Range<usize>, into: Address| {
            let part = result.writing(into);
            match run.len() {
                1 => return operand(run.start),
                2 => combine_two(part, operand(run.start), operand(run.start + 1)),
                _ => self.combine_run(part, run, level + 1, operand),
            }
            into
        };
        let partials = self.partials.as_ref().expect("there are over two");
        let [left, right] = divide(run, self.rule);
        let left = value(left, partials.at(level));
        combine_two(result, left, value(right, result.output));
    }
}

#[inline]
fn combine_two(result: Vectors<'_>, left: Address, right: Address) {
    if left == result.output {
        result.reading(left).combine(right, Side::Right);
    } else {
        result.reading(right).combine(left, Side::Left);
    }
}
