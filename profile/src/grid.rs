//! Sums for pairs of ranks. In a large job, neighbouring ranks share a row and a column.

use std::collections::BTreeMap;

const MOST_ROWS: usize = 1024;

/// How many ranks share a row in a job of this size.
pub fn block_of(ranks: usize) -> usize {
    ranks.div_ceil(MOST_ROWS).next_power_of_two()
}

/// A row, a first column, how many columns from there are alike, and their `N` sums.
pub type Run = Vec<u64>;

pub struct Grid<const N: usize> {
    block: usize,
    cells: BTreeMap<(u16, u16), [u64; N]>,
}

impl<const N: usize> Default for Grid<N> {
    fn default() -> Self {
        Self {
            block: 1,
            cells: BTreeMap::new(),
        }
    }
}

impl<const N: usize> Grid<N> {
    /// Makes room for a job that has grown to this size.
    pub fn fit(&mut self, ranks: usize) {
        let old = std::mem::replace(&mut self.block, block_of(ranks));
        if old != self.block {
            for ((row, column), sums) in std::mem::take(&mut self.cells) {
                self.add(usize::from(row) * old, usize::from(column) * old, sums);
            }
        }
    }

    pub fn add(&mut self, from: usize, to: usize, values: [u64; N]) {
        if values != [0; N] {
            let place = ((from / self.block) as u16, (to / self.block) as u16);
            let sums = self.cells.entry(place).or_insert([0; N]);
            (sums.iter_mut().zip(values)).for_each(|(sum, value)| *sum += value);
        }
    }

    pub fn into_runs(self) -> Vec<Run> {
        let mut runs: Vec<Run> = Vec::new();
        for ((row, column), sums) in self.cells {
            let (row, column) = (row.into(), column.into());
            match runs.last_mut() {
                Some(run) if run[0] == row && run[1] + run[2] == column && run[3..] == sums => {
                    run[2] += 1
                }
                _ => runs.push([&[row, column, 1], &sums[..]].concat()),
            }
        }
        runs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growing_past_the_limit_merges_cells_and_keeps_the_sums() {
        let mut grid = Grid::default();
        grid.fit(1024);
        (0..6).for_each(|to| grid.add(1, to, [5]));
        grid.add(1023, 0, [7]);
        grid.fit(1025);
        grid.add(1024, 1024, [9]);
        assert_eq!(
            grid.into_runs(),
            [[0, 0, 3, 10], [511, 0, 1, 7], [512, 512, 1, 9]]
        );
    }
}
