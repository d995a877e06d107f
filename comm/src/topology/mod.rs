//! Virtual topologies (MPI 5.0, chapter 8). Ranks are never reordered.

mod cartesian;

mod dims;
mod graph;

use oxmpi_coll::Collective;
use oxmpi_datatype::Buffer;

pub use cartesian::{Axis, Cartesian};

pub use dims::fill_dims;
pub use graph::{Distributed, Edge, Graph, Link};

/// The shape that a communicator was given, and this process's place in it.
pub struct Topology {
    pub(crate) shape: Shape,
    pub(crate) neighbours: Neighbours,
}

/// The three kinds of topology.
#[derive(Clone, Debug)]
pub enum Shape {
    /// A grid.
    Cartesian(Cartesian),
    /// A graph that every process knows whole.
    Graph(Graph),
    /// A graph of which each process knows its own edges.
    Distributed(Distributed),
}

impl Topology {
    pub(crate) fn new(shape: Shape, rank: usize) -> Self {
        let ranks = |links: &[Link]| links.iter().map(|link| link.rank).collect::<Vec<_>>();
        let neighbours = match &shape {
            Shape::Cartesian(grid) => grid.neighbours(rank),
            Shape::Graph(graph) => Neighbours::listed(graph.adjacent(rank), graph.adjacent(rank)),
            Shape::Distributed(part) => {
                Neighbours::listed(&ranks(&part.sources), &ranks(&part.destinations))
            }
        };
        Self { shape, neighbours }
    }
}

/// Whom a process exchanges with in a neighbourhood collective.
pub struct Neighbours {
    /// How many blocks it receives, counting those from beyond the edge of a grid.
    pub in_degree: usize,
    /// How many blocks it sends, counted likewise.
    pub out_degree: usize,
    /// The block and rank of each transfer, in the order in which they must start.
    sources: Vec<(usize, usize)>,
    destinations: Vec<(usize, usize)>,
}

impl Neighbours {
    fn listed(sources: &[usize], destinations: &[usize]) -> Self {
        let numbered = |ranks: &[usize]| ranks.iter().copied().enumerate().collect();
        Self {
            in_degree: sources.len(),
            out_degree: destinations.len(),
            sources: numbered(sources),
            destinations: numbered(destinations),
        }
    }

    /// The collective that sends and receives the blocks with these numbers.
    pub fn exchange(
        &self,
        send: impl Fn(usize) -> Buffer,
        receive: impl Fn(usize) -> Buffer,
    ) -> Collective {
        let (sends, receives) = (self.destinations.iter(), self.sources.iter());
        Collective::Sparse {
            sends: sends.map(|&(block, to)| (to, send(block))).collect(),
            receives: (receives.map(|&(block, from)| (from, receive(block)))).collect(),
        }
    }
}
