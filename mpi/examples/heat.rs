//! Heat flows out of a square plate whose edges are cold. The ranks form a grid, each with a block of
//! the plate and a halo of its neighbours' cells.
//!
//! `cargo run --release --example heat`

use std::f64::consts::PI;
use std::ops::Range;

use oxmpi::op::Sum;
use oxmpi::{Cartesian, Result, Selection};

/// Cells along a side.
const SIDE: usize = 96;
const STEPS: i32 = 200;
/// Diffusivity times the time step, over a cell's area. Up to 0.25 is stable.
const RATE: f64 = 0.2;
const ANGLE: f64 = PI / (SIDE + 1) as f64;

/// A single bump keeps its shape as it fades, so the exact answer is known.
fn exact(row: usize, column: usize, steps: i32) -> f64 {
    let fading = 1.0 - 4.0 * RATE * (1.0 - ANGLE.cos());
    fading.powi(steps) * (ANGLE * (row + 1) as f64).sin() * (ANGLE * (column + 1) as f64).sin()
}

/// One of the four directions in which edges move into halos.
struct Flow {
    edge: Selection<f64>,
    to: Option<usize>,
    halo: Selection<f64>,
    from: Option<usize>,
}

fn flows(grid: &Cartesian<2>, shape: [usize; 2]) -> Result<Vec<Flow>> {
    let line = |axis: usize, at: usize| {
        let mut ranges = shape.map(|len| 1..len - 1);
        ranges[axis] = at..at + 1;
        Selection::subarray(shape, ranges)
    };
    let mut flows = Vec::new();
    for (axis, len) in shape.into_iter().enumerate() {
        for (step, edge, halo) in [(1, len - 2, 0), (-1, 1, len - 1)] {
            // Beyond the plate there is no rank, so those halos stay cold.
            let (from, to) = grid.shift(axis, step)?;
            let (edge, halo) = (line(axis, edge)?, line(axis, halo)?);
            flows.push(Flow {
                edge,
                to,
                halo,
                from,
            });
        }
    }
    Ok(flows)
}

fn main() {
    oxmpi::launch(4, |world| {
        let grid = world.cartesian([0, 0], [false, false])?;
        let [rows, columns]: [Range<usize>; 2] = std::array::from_fn(|axis| {
            let (part, parts) = (grid.coordinates()[axis], grid.lengths()[axis]);
            SIDE * part / parts..SIDE * (part + 1) / parts
        });
        let (height, width) = (rows.len() + 2, columns.len() + 2);
        // Each own cell's index in the block, and its row and column in the plate.
        let cells = || {
            let of_row = |(i, row)| {
                (1..)
                    .zip(columns.clone())
                    .map(move |(j, column)| (i * width + j, row, column))
            };
            (1..).zip(rows.clone()).flat_map(of_row)
        };

        let mut now = vec![0.0; height * width];
        let mut next = now.clone();
        cells().for_each(|(at, row, column)| now[at] = exact(row, column, 0));
        let flows = flows(&grid, [height, width])?;
        for _ in 0..STEPS {
            for Flow {
                edge,
                to,
                halo,
                from,
            } in &flows
            {
                grid.sendrecv_within(&mut now, edge, *to, halo, *from, 0)?;
            }
            for (at, ..) in cells() {
                let around = now[at - 1] + now[at + 1] + now[at - width] + now[at + width];
                next[at] = now[at] + RATE * (around - 4.0 * now[at]);
            }
            std::mem::swap(&mut now, &mut next);
        }

        let errors = cells().map(|(at, row, column)| (now[at] - exact(row, column, STEPS)).abs());
        // A sum, unlike a maximum, does not hide a NaN.
        let error = grid.allreduce_one(errors.sum::<f64>(), Sum)?;
        assert!(error < 1e-8, "the plate is off by {error}");
        if grid.rank() == 0 {
            println!(
                "{STEPS} steps on {:?} ranks, off by {error:.1e} in all",
                grid.lengths()
            );
        }
        Ok(())
    });
}
