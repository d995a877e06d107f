//! Which bytes buffers cover, and whether they share any.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use oxmpi_datatype::Buffer;

/// The exact addresses of some buffers.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// Sorted, and no two are adjacent.
    runs: Arc<[Range<usize>]>,
    repeat: Option<usize>,
}

impl Footprint {
    /// The most runs of adjacent bytes that a footprint holds. Later ones are left out.
    pub const MOST_RUNS: usize = 1 << 20;

    /// The footprint of all of `buffers`.
    pub fn of(buffers: &[Buffer]) -> Self {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for buffer in buffers {
            buffer.strided_blocks(&mut |block| {
                for run in 0..block.count.min(Self::MOST_RUNS - runs.len()) {
                    let step = block.stride.wrapping_mul(run as isize);
                    let start = block.offset.wrapping_add(step) as usize;
                    runs.push(start..start.saturating_add(block.len));
                }
            });
        }
        runs.sort_unstable_by_key(|run| run.start);
        let mut repeat = None;
        runs.dedup_by(|run, kept| {
            let joins = run.start <= kept.end;
            if joins {
                repeat = repeat.or((run.start < kept.end).then_some(run.start));
                kept.end = kept.end.max(run.end);
            }
            joins
        });
        let runs = runs.into();
        Self { runs, repeat }
    }

    /// The lowest address that the buffers cover more than once.
    pub fn repeat(&self) -> Option<usize> {
        self.repeat
    }

    /// The lowest address that is in both.
    pub fn shared_with(&self, other: &Self) -> Option<usize> {
        if self.runs.len() > other.runs.len() {
            return other.shared_with(self);
        }
        if self.runs.first()?.start >= other.runs.last()?.end
            || self.runs.last()?.end <= other.runs[0].start
        {
            return None;
        }
        self.runs.iter().find_map(|run| {
            let next = other.runs.partition_point(|it| it.end <= run.start);
            let next = other.runs.get(next).filter(|it| it.start < run.end)?;
            Some(next.start.max(run.start))
        })
    }

    /// Covers each run with two pieces, which may overlap or coincide, whose length is a power of
    /// two.
    fn pieces(&self) -> impl Iterator<Item = (usize, usize)> {
        (self.runs.iter().filter(|run| !run.is_empty())).flat_map(|run| {
            let len = 1 << run.len().ilog2();
            [(len, run.start), (len, run.end - len)]
        })
    }
}

/// A byte that a footprint shares with one of those in [`Regions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hit {
    /// The number under which the other footprint was inserted.
    pub owner: usize,
    /// The byte.
    pub address: usize,
}

/// How many footprints are compared one by one, which saves indexing their runs.
const LISTED: usize = 8;

/// Footprints, which may overlap each other.
///
/// The largest few are in a list, and the others' pieces in an index. Among pieces of one length,
/// those that overlap a run are one range of starts. So a search takes one look-up for each length,
/// however the pieces are nested.
#[derive(Debug, Default)]
pub struct Regions {
    listed: Vec<(usize, Footprint)>,
    by_length: BTreeMap<usize, BTreeSet<(usize, usize)>>,
}

impl Regions {
    /// Adds a footprint under a number that no other has.
    pub fn insert(&mut self, footprint: &Footprint, owner: usize) {
        self.listed.push((owner, footprint.clone()));
        self.listed
            .sort_by_key(|(_, it)| std::cmp::Reverse(it.runs.len()));
        for (owner, footprint) in self.listed.drain(LISTED.min(self.listed.len())..) {
            for (len, start) in footprint.pieces() {
                let pieces = self.by_length.entry(len).or_default();
                pieces.insert((start, owner));
            }
        }
    }

    /// Undoes an [`insert`](Self::insert).
    pub fn remove(&mut self, footprint: &Footprint, owner: usize) {
        if let Some(at) = self.listed.iter().position(|it| it.0 == owner) {
            self.listed.remove(at);
            return;
        }
        for (len, start) in footprint.pieces() {
            if let Some(pieces) = self.by_length.get_mut(&len) {
                pieces.remove(&(start, owner));
            }
        }
        self.by_length.retain(|_, pieces| !pieces.is_empty());
    }

    /// A byte of `footprint` that is in the regions.
    pub fn find(&self, footprint: &Footprint) -> Option<Hit> {
        let listed = self.listed.iter().find_map(|&(owner, ref other)| {
            let address = footprint.shared_with(other)?;
            Some(Hit { owner, address })
        });
        listed.or_else(|| {
            self.by_length.iter().find_map(|(len, pieces)| {
                footprint.runs.iter().find_map(|run| {
                    let starts = (run.start.saturating_sub(len - 1), 0)..(run.end, 0);
                    let &(start, owner) = pieces.range(starts).next()?;
                    let address = start.max(run.start);
                    Some(Hit { owner, address })
                })
            })
        })
    }
}
