//! Communicators that are arranged as grids or graphs. Ranks are never reordered.

use std::ops::Deref;

use oxmpi_runtime::topology::{self, Distributed, Edge, Link};
use oxmpi_runtime::{self as runtime, ensure, error};

use crate::error::int;
use crate::{Comm, ErrorClass, Funneled, Level, Result};

/// A communicator whose ranks fill a grid of `N` axes, in row-major order.
///
/// ```
/// # let world = oxmpi::init()?;
/// let grid = world.cartesian([0, 0], [true, false])?;
/// let (above, below) = grid.shift(0, 1)?;
/// let mut halo = [0.0; 8];
/// grid.sendrecv(&[1.0; 8], below, &mut halo, above, 0)?;
/// # assert_eq!(halo, [1.0; 8]);
/// # Ok::<(), oxmpi::Error>(())
/// ```
#[derive(Debug)]
pub struct Cartesian<const N: usize, L: Level = Funneled>(Comm<L>);

/// A communicator with directed, weighted edges between its ranks. Each rank knows its own.
#[derive(Debug)]
pub struct Graph<L: Level = Funneled>(Comm<L>);

/// The other end of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neighbor {
    /// Its rank.
    pub rank: usize,
    /// The edge's weight. A plain rank converts to a neighbour of weight 1.
    pub weight: usize,
}

impl From<usize> for Neighbor {
    fn from(rank: usize) -> Self {
        Self { rank, weight: 1 }
    }
}

fn every_rank_joins<T>(made: Option<T>) -> T {
    made.expect("the topology has room for every rank")
}

impl<L: Level> Comm<L> {
    /// Arranges all the ranks as a grid. Lengths of 0 are chosen, as evenly as they can be. Collective.
    ///
    /// # Errors
    /// If no such grid has exactly this communicator's size. [`split`](Self::split) it first.
    pub fn cartesian<const N: usize>(
        &self,
        lengths: [usize; N],
        periodic: [bool; N],
    ) -> Result<Cartesian<N, L>> {
        call!("MPI_Cart_create", {
            let lengths = lengths.map(|len| int(len, ErrorClass::Dims, "length of an axis"));
            let mut lengths = lengths.into_iter().collect::<runtime::Result<Vec<_>>>()?;
            topology::fill_dims(self.size() as i32, &mut lengths)?;
            let grid = topology::Cartesian::new(lengths.into_iter().zip(periodic), self.size())?;
            let (points, size) = (grid.size(), self.size());
            ensure!(
                points == size,
                Dims,
                "the grid has {points} points, and the communicator {size} ranks"
            );
            Ok(Cartesian(every_rank_joins(
                self.derive(|comm| comm.create_cartesian(grid))?,
            )))
        })
    }

    /// Makes a graph, of which each rank lists the edges that end and that start at it. Collective.
    pub fn graph(
        &self,
        sources: impl IntoIterator<Item: Into<Neighbor>>,
        destinations: impl IntoIterator<Item: Into<Neighbor>>,
    ) -> Result<Graph<L>> {
        let sources: runtime::Result<_> =
            sources.into_iter().map(|it| self.link(it.into())).collect();
        let destinations: runtime::Result<_> = destinations
            .into_iter()
            .map(|it| self.link(it.into()))
            .collect();
        call!("MPI_Dist_graph_create_adjacent", {
            let part = Distributed {
                sources: sources?,
                destinations: destinations?,
                weighted: true,
            };
            Ok(Graph(every_rank_joins(
                self.derive(|comm| comm.create_adjacent_graph(part))?,
            )))
        })
    }

    /// Makes a graph of the edges `(source, destination)` that the ranks give, whether or not they
    /// are their own. Collective.
    pub fn graph_of_edges<D: Into<Neighbor>>(
        &self,
        edges: impl IntoIterator<Item = (usize, D)>,
    ) -> Result<Graph<L>> {
        let edges = edges.into_iter().map(|(source, destination)| {
            Ok(Edge {
                source: self.link(source.into())?.rank,
                link: self.link(destination.into())?,
            })
        });
        let edges: runtime::Result<Vec<_>> = edges.collect();
        call!("MPI_Dist_graph_create", {
            let edges = edges?;
            Ok(Graph(every_rank_joins(self.derive(|comm| {
                comm.create_distributed_graph(&edges, true)
            })?)))
        })
    }

    fn link(&self, Neighbor { rank, weight }: Neighbor) -> runtime::Result<Link> {
        let weight = int(weight, ErrorClass::Arg, "weight")?;
        self.object()
            .link(int(rank, ErrorClass::Rank, "neighbour")?, weight)
    }
}

impl<const N: usize, L: Level> Cartesian<N, L> {
    fn grid(&self) -> &topology::Cartesian {
        self.object().cartesian().expect("it was made as a grid")
    }

    /// How many ranks lie along each axis.
    pub fn lengths(&self) -> [usize; N] {
        std::array::from_fn(|axis| self.grid().axes()[axis].len)
    }

    /// Whether each axis has its ends joined.
    pub fn periodic(&self) -> [bool; N] {
        std::array::from_fn(|axis| self.grid().axes()[axis].periodic)
    }

    /// Where this rank is.
    pub fn coordinates(&self) -> [usize; N] {
        self.coordinates_of(self.rank())
            .expect("this rank is in the grid")
    }

    /// Where a rank is, if the grid has it.
    pub fn coordinates_of(&self, rank: usize) -> Option<[usize; N]> {
        let mut coordinates = self.grid().coordinates(rank);
        (rank < self.size()).then(|| std::array::from_fn(|_| coordinates.next().unwrap_or(0)))
    }

    /// The rank at these coordinates, if the grid has them. Periodic axes wrap around.
    pub fn rank_at(&self, coordinates: [isize; N]) -> Option<usize> {
        let mut narrow = [0; N];
        for ((narrow, wide), axis) in narrow.iter_mut().zip(coordinates).zip(self.grid().axes()) {
            let wrapped = if axis.periodic {
                wide % axis.len as isize
            } else {
                wide
            };
            *narrow = wrapped.try_into().ok()?;
        }
        self.grid().rank_at(&narrow).ok()
    }

    /// The ranks `steps` before and after this one along an axis: the source and the destination of
    /// a shift. Beyond an edge there is none.
    pub fn shift(&self, axis: usize, steps: i32) -> Result<(Option<usize>, Option<usize>)> {
        call!("MPI_Cart_shift", {
            let axis = int(axis, ErrorClass::Arg, "axis")?;
            Ok(self.grid().shift(self.rank(), axis, steps)?.into())
        })
    }

    /// The grid through this rank that has only these axes, which must be in rising order: `[1]` of
    /// a matrix is the rank's row. Collective.
    pub fn section<const M: usize>(&self, axes: [usize; M]) -> Result<Cartesian<M, L>> {
        call!("MPI_Cart_sub", {
            if !axes.is_sorted_by(|a, b| a < b) || axes.iter().any(|&axis| axis >= N) {
                return Err(error!(
                    Arg,
                    "the axes are {axes:?}; they must be in rising order, and less than {N}"
                ));
            }
            let kept: [_; N] = std::array::from_fn(|axis| axes.contains(&axis));
            Ok(Cartesian(every_rank_joins(
                self.derive(|comm| comm.cartesian_section(&kept))?,
            )))
        })
    }

    /// The same grid, with its own messages. Collective.
    pub fn duplicate(&self) -> Result<Self> {
        self.0.duplicate().map(Self)
    }
}

impl<L: Level> Graph<L> {
    fn neighbors(&self, side: impl Fn(&Distributed) -> &[Link]) -> Vec<Neighbor> {
        let part = self
            .object()
            .distributed_graph()
            .expect("it was made as a graph");
        let neighbor = |link: &Link| Neighbor {
            rank: link.rank,
            weight: link.weight as usize,
        };
        side(part).iter().map(neighbor).collect()
    }

    /// Where the edges that end here start, in the order of a neighbourhood collective's blocks.
    pub fn sources(&self) -> Vec<Neighbor> {
        self.neighbors(|part| &part.sources)
    }

    /// Where the edges that start here end, likewise.
    pub fn destinations(&self) -> Vec<Neighbor> {
        self.neighbors(|part| &part.destinations)
    }

    /// The same graph, with its own messages. Collective.
    pub fn duplicate(&self) -> Result<Self> {
        self.0.duplicate().map(Self)
    }
}

impl<const N: usize, L: Level> Deref for Cartesian<N, L> {
    type Target = Comm<L>;

    fn deref(&self) -> &Comm<L> {
        &self.0
    }
}

impl<L: Level> Deref for Graph<L> {
    type Target = Comm<L>;

    fn deref(&self) -> &Comm<L> {
        &self.0
    }
}
