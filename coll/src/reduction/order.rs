//! The order in which the operands of one host are combined.
//!
//! The ranks are split into two halves, each half is reduced in the same way, and the two results are
//! combined. Every algorithm for one host computes that same expression. So the rounding does not depend
//! on which one runs, which varies with the call's form, free shared memory and oversubscription.

use std::ops::Range;

use super::Vectors;
use super::vectors::{Address, Side, Spares};
use crate::halving::{Rule, divide};

/// The rule that a scan by recursive doubling follows.
pub fn as_in_scan(operands: usize) -> usize {
    operands - operands.next_power_of_two() / 2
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
