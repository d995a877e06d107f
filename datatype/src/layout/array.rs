//! Parts of multidimensional arrays (MPI 5.0 sections 5.1.3 and 5.1.4).

use super::Layout;
use super::build::Draft;
use crate::Error;

/// How the dimensions of an array lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last index varies fastest.
    C,
    /// The first index varies fastest.
    Fortran,
}

impl Order {
    fn fastest_first(self, dimensions: usize) -> impl Iterator<Item = usize> {
        (0..dimensions).map(move |n| match self {
            Order::C => dimensions - 1 - n,
            Order::Fortran => n,
        })
    }
}

/// One dimension of a subarray.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slab {
    /// The length of the whole array.
    pub size: usize,
    /// The first index in the subarray.
    pub start: usize,
    /// The length of the subarray.
    pub len: usize,
}

/// How one dimension is distributed over the processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// One block for each process; by default the shortest that covers the dimension.
    Block,
    /// Blocks in turn; by default of one element.
    Cyclic,
    /// The first process has the whole dimension, whatever the block length.
    None,
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spread {
    /// The length of the whole array.
    pub size: usize,
    /// How it is distributed.
    pub distribution: Distribution,
    /// The length of a block, or `None` for the default.
    pub block: Option<usize>,
    /// The length of the process grid.
    pub processes: usize,
}

impl Spread {
    /// Every distribution is a cyclic one with blocks of this length.
    fn cyclic_block(&self, dimension: usize) -> Result<usize, Error> {
        let (size, processes) = (self.size, self.processes);
        match (self.distribution, self.block) {
            (Distribution::None, _) => Ok(size.max(1)),
            (Distribution::Block, None) => Ok(size.div_ceil(processes).max(1)),
            (Distribution::Cyclic, None) => Ok(1),
            (Distribution::Cyclic, Some(block @ 1..)) => Ok(block),
            (_, Some(block @ 1..)) if block.saturating_mul(processes) >= size => Ok(block),
            (_, Some(block)) => Err(Error::Uncovered {
                dimension,
                size,
                block,
                processes,
            }),
        }
    }
}

/// The bytes that `count` elements of this extent span.
fn span(count: usize, extent: isize) -> Result<isize, Error> {
    (count as i128 * extent as i128)
        .try_into()
        .map_err(|_| Error::Overflow)
}

/// The rows that the process at `place` gets, when `spread` deals them in blocks of `block`.
fn dealt(spread: &Spread, block: usize, place: usize, row: &Layout) -> Result<Draft, Error> {
    let first = place.saturating_mul(block).min(spread.size);
    let cycle = block.saturating_mul(spread.processes);
    let (cycles, rest) = ((spread.size - first) / cycle, (spread.size - first) % cycle);
    let (whole, last) = if rest >= block {
        (cycles + 1, 0)
    } else {
        (cycles, rest)
    };
    let stride = if whole > 1 {
        span(cycle, row.extent())?
    } else {
        0
    };
    let blocks = Draft::of(row)
        .repeated(0, if whole > 0 { block } else { 0 }, row.extent())?
        .repeated(span(first, row.extent())?, whole, stride)?;
    if last == 0 {
        return Ok(blocks);
    }
    Draft::joined([
        (1, 0, &blocks.finish()?),
        (last, span(spread.size - last, row.extent())?, row),
    ])
}

impl Layout {
    /// A box inside an array of `old`. Its bounds are those of the whole array.
    pub fn subarray(slabs: &[Slab], order: Order, old: &Layout) -> Result<Layout, Error> {
        if slabs.is_empty() {
            return Ok(old.clone());
        }
        let (mut rows, mut extent) = (Draft::of(old), old.extent());
        for (done, dimension) in order.fastest_first(slabs.len()).enumerate() {
            let Slab { size, start, len } = slabs[dimension];
            if start > size || len > size - start {
                return Err(Error::OutsideArray {
                    dimension,
                    size,
                    start,
                    len,
                });
            }
            if done > 0 {
                rows = rows.nested()?;
            }
            rows = rows.repeated(span(start, extent)?, len, extent)?;
            extent = span(size, extent)?;
            rows = rows.resized(0, extent)?;
        }
        rows.finish()
    }

    /// The share of `rank` in an array of `old` that is distributed over a row-major grid of
    /// processes. Its bounds are those of the whole array.
    pub fn darray(
        rank: usize,
        spreads: &[Spread],
        order: Order,
        old: &Layout,
    ) -> Result<Layout, Error> {
        let processes = spreads
            .iter()
            .fold(1usize, |n, spread| n.saturating_mul(spread.processes));
        if rank >= processes {
            return Err(Error::OutsideGrid { rank, processes });
        }
        let mut places = vec![0; spreads.len()];
        let mut rest = rank;
        for (place, spread) in places.iter_mut().zip(spreads).rev() {
            *place = rest % spread.processes;
            rest /= spread.processes;
        }
        let mut row = old.clone();
        for dimension in order.fastest_first(spreads.len()) {
            let spread = &spreads[dimension];
            let block = spread.cyclic_block(dimension)?;
            let rows = dealt(spread, block, places[dimension], &row)?;
            let extent = span(spread.size, row.extent())?;
            row = rows.resized(0, extent)?.finish()?;
        }
        Ok(row)
    }
}
