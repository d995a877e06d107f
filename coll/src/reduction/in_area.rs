//! Reductions by a kernel, straight out of the shared area. Elements keep their padding there.

use std::ops::Range;

use oxmpi_datatype::Kernel;

use super::Vectors;
use super::order::Combiner;
use super::vectors::Address;
use crate::area::{BODY, area_for, cell_size, note_start, read_length, room, write_length};
use crate::halving::{Rule, by_halves};
use crate::shape::{Split, clip, wrap};
use crate::tuning::{AREA_FLAT_MAX, OVERSUBSCRIBED_AREA_FLAT_MAX};
use crate::{Exchange, SharedArea};

/// A shared area, and the kernel to use on it.
pub struct AreaReducer<'a, B> {
    area: &'a B,
    kernel: Kernel,
}

/// The shared area and the kernel, if this reduction can use them and gains by it.
#[inline]
pub fn area_reducer<'a, X: Exchange>(
    x: &'a X,
    vectors: Vectors<'_>,
) -> Option<AreaReducer<'a, X::Area>> {
    Some(AreaReducer {
        area: area_for(x, vectors.bytes())?,
        kernel: vectors.kernel()?,
    })
}

/// Who gets the slices that the ranks have reduced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recipient {
    All,
    Root(usize),
    /// The rank that reduced it, at the start of its output.
    Owner,
}

impl<'a, B: SharedArea> AreaReducer<'a, B> {
    /// Whether every rank should read whole vectors, which takes only one round.
    #[inline]
    pub fn suits_whole(&self, x: &impl Exchange, vectors: Vectors<'_>) -> bool {
        let len = vectors.count * self.kernel.stride();
        let limit = if x.oversubscribed() {
            OVERSUBSCRIBED_AREA_FLAT_MAX
        } else {
            AREA_FLAT_MAX
        };
        len <= room(self.area) && len * (x.size() - 2) <= limit
    }

    /// Publishes the input, and waits for all the others.
    #[inline(always)]
    pub fn share_whole(&self, vectors: Vectors<'_>) -> impl Future<Output = ()> + use<'a, B> {
        let len = vectors.count * self.kernel.stride();
        self.write(note_start(len), vectors);
        write_length(self.area, 0, len);
        self.area.meet()
    }

    /// After [`Self::share_whole`], sets the output to the reduction over ranks `0..ranks`.
    #[inline(always)]
    pub fn reduce_whole(&self, x: &impl Exchange, vectors: Vectors<'_>, ranks: usize, rule: Rule) {
        let len = vectors.count * self.kernel.stride();
        let operand = |rank: usize| {
            if rank == x.rank() {
                return vectors.input;
            }
            let theirs = read_length(self.area, rank, 0);
            if theirs > len {
                x.misfit(rank, theirs, len);
            }
            self.theirs(rank, note_start(len), vectors)
        };
        Combiner::new(vectors, ranks, rule).combine(vectors, operand);
    }

    /// Each rank reduces one slice, a cell's worth in each round. Cell `r` of a slot carries an
    /// operand for rank `r`; a rank's own cell carries its result of the round before.
    pub async fn reduce_sliced(
        &self,
        x: &impl Exchange,
        vectors: Vectors<'_>,
        split: Split<'_>,
        recipient: Recipient,
    ) {
        let (rank, size) = (x.rank(), x.size());
        let cell_size = cell_size(self.area, size);
        let cell = |rank: usize| BODY + rank * cell_size;
        let others = || (1..size).map(move |step| wrap(rank + step, size));
        let step = cell_size / self.kernel.stride();
        let piece = |rank: usize, round: usize| -> Range<usize> {
            let slice = split.part(rank);
            clip(slice.start + round * step, step, slice.end)
        };
        let rounds = (0..size)
            .map(|rank| split.part(rank).len())
            .max()
            .unwrap_or(0)
            .div_ceil(step);
        let collects = recipient == Recipient::All || recipient == Recipient::Root(rank);
        let combiner = Combiner::new(vectors.part(piece(rank, 0)), size, by_halves);

        for round in 0..rounds + usize::from(recipient != Recipient::Owner) {
            for to in others() {
                self.write(cell(to), vectors.part(piece(to, round)));
            }
            self.area.meet().await;

            let own = vectors.part(piece(rank, round));
            let reduce_into = |output: Address| {
                combiner.combine(own.writing(output), |from| match from == rank {
                    true => own.input,
                    false => self.theirs(from, cell(rank), own),
                });
            };
            if collects {
                reduce_into(own.output);
                if recipient == Recipient::All {
                    self.write(cell(rank), own.continued());
                }
                for from in others().filter(|_| round > 0) {
                    let result = vectors.part(piece(from, round - 1));
                    result.reading(self.theirs(from, cell(from), result)).copy();
                }
            } else if recipient == Recipient::Owner {
                let share = vectors.part(round * step..round * step + own.count);
                // In place, the share may overlap the operand without being equal to it.
                let result = if vectors.in_place() {
                    self.mine(cell(rank))
                } else {
                    share.output
                };
                reduce_into(result);
                share.reading(result).copy();
            } else {
                reduce_into(self.mine(cell(rank)));
            }
        }
    }

    #[inline(always)]
    fn write(&self, at: usize, vectors: Vectors<'_>) {
        if vectors.dense() {
            self.area.fill(at, &vectors.source());
        } else {
            vectors.writing(self.mine(at)).copy();
        }
    }

    #[inline]
    fn mine(&self, at: usize) -> Address {
        Address(self.area.mine().wrapping_add(at))
    }

    #[inline]
    fn theirs(&self, rank: usize, at: usize, like: Vectors<'_>) -> Address {
        let len = like.count * self.kernel.stride();
        Address(self.area.theirs(rank, at..at + len).cast_mut())
    }
}
