//! Grids, in which ranks run in row-major order.

use oxmpi_process::{Result, ensure};

use super::Neighbours;

/// One dimension of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// How many processes lie along it.
    pub len: usize,
    /// Whether its ends are joined.
    pub periodic: bool,
}

impl Axis {
    /// The position that a coordinate names, if any.
    fn position(self, coordinate: i64) -> Option<usize> {
        let len = self.len as i64;
        (self.periodic || (0..len).contains(&coordinate))
            .then(|| coordinate.rem_euclid(len) as usize)
    }
}

/// A Cartesian topology. With no axes it is a single point.
#[derive(Clone, Debug)]
pub struct Cartesian {
    axes: Vec<Axis>,
    /// How many ranks apart neighbours are along each axis.
    strides: Vec<usize>,
    size: usize,
}

impl Cartesian {
    /// A grid from each dimension's length and periodicity. It must fit in `available` processes.
    pub fn new(dims: impl IntoIterator<Item = (i32, bool)>, available: usize) -> Result<Self> {
        let mut axes = Vec::new();
        for (index, (len, periodic)) in dims.into_iter().enumerate() {
            ensure!(len >= 0, Dims, "dims[{index}] is {len}, which is negative");
            axes.push(Axis {
                len: len as usize,
                periodic,
            });
        }
        let grid = Self::of(axes);
        ensure!(
            grid.size <= available,
            Arg,
            "a grid of {} processes does not fit in a communicator of {available}",
            grid.size
        );
        Ok(grid)
    }

    fn of(axes: Vec<Axis>) -> Self {
        let (mut strides, mut size) = (vec![0; axes.len()], 1_usize);
        for (stride, axis) in strides.iter_mut().zip(&axes).rev() {
            *stride = size;
            size = size.saturating_mul(axis.len);
        }
        Self {
            axes,
            strides,
            size,
        }
    }

    /// Its dimensions.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// How many processes it has.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The coordinates of one of its ranks.
    pub fn coordinates(&self, rank: usize) -> impl Iterator<Item = usize> {
        self.axes
            .iter()
            .zip(&self.strides)
            .map(move |(axis, stride)| rank / stride % axis.len)
    }

    /// The rank at one coordinate for each axis. Those on periodic axes wrap around.
    pub fn rank_at(&self, coordinates: &[i32]) -> Result<usize> {
        let mut rank = 0;
        for (index, (axis, &coordinate)) in self.axes.iter().zip(coordinates).enumerate() {
            let position = axis.position(coordinate.into()).ok_or_else(|| {
                oxmpi_process::error!(Arg, "coords[{index}] is {coordinate}, outside a dimension of {} that is not periodic", axis.len)
            })?;
            rank += position * self.strides[index];
        }
        Ok(rank)
    }

    /// The ranks `steps` before and after `rank` along an axis, where the grid has them.
    pub fn shift(&self, rank: usize, axis: i32, steps: i32) -> Result<[Option<usize>; 2]> {
        let count = self.axes.len();
        ensure!(
            (0..count).contains(&(axis as usize)),
            Arg,
            "direction is {axis}, and the grid has {count} dimensions"
        );
        Ok(self.around(rank, axis as usize, steps.into()))
    }

    fn around(&self, rank: usize, axis: usize, steps: i64) -> [Option<usize>; 2] {
        let (axis, stride) = (self.axes[axis], self.strides[axis]);
        let here = rank / stride % axis.len;
        [-steps, steps]
            .map(|steps| Some(rank - here * stride + axis.position(here as i64 + steps)? * stride))
    }

    /// The grid of the kept axes, and the lowest rank of the copy of it that holds `rank`.
    pub(crate) fn section(&self, rank: usize, kept: &[bool]) -> (Self, usize) {
        let axes = self.axes.iter().zip(kept).filter(|(_, kept)| **kept);
        let offsets = self.coordinates(rank).zip(&self.strides).zip(kept);
        let origin = offsets
            .filter(|(_, kept)| !**kept)
            .map(|((at, stride), _)| at * stride)
            .sum();
        (Self::of(axes.map(|(axis, _)| *axis).collect()), origin)
    }

    pub(super) fn neighbours(&self, rank: usize) -> Neighbours {
        let slots: Vec<_> = (0..self.axes.len())
            .flat_map(|axis| self.around(rank, axis, 1))
            .collect();
        let link = |slot: usize| Some((slot, slots[slot]?));
        Neighbours {
            in_degree: slots.len(),
            out_degree: slots.len(),
            // One process may be both neighbours on an axis. What it sends first goes downwards,
            // and so belongs in the upper slot (MPI 5.0, 8.6).
            sources: (0..slots.len()).filter_map(|slot| link(slot ^ 1)).collect(),
            destinations: (0..slots.len()).filter_map(link).collect(),
        }
    }
}
