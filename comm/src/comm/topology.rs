//! Making a communicator with a topology, and reading that topology.

use std::sync::Arc;

use oxmpi_check::Kind;
use oxmpi_coll::{Blocks, Collective};
use oxmpi_objects::Handle;
use oxmpi_process::{Error, Result, ensure, error};

use super::{Comm, lend};
use crate::topology::{Cartesian, Distributed, Edge, Graph, Link, Neighbours, Shape, Topology};

/// One end's view of an edge as it travels: 1 if the edge starts there, the other end, the weight.
type Notice = [i32; 3];

fn lacks(kind: &str) -> Error {
    error!(Topology, "the communicator has no {kind} topology")
}

impl Comm {
    /// This process's rank in a topology of `size` processes, if it would be in it.
    pub fn rank_in_topology(&self, size: usize) -> Result<Option<usize>> {
        self.check_one_group()?;
        Ok((self.rank() < size).then_some(self.rank()))
    }

    /// Checks one end and the weight of an edge.
    pub fn link(&self, rank: i32, weight: i32) -> Result<Link> {
        ensure!(
            weight >= 0,
            Arg,
            "an edge's weight is {weight}, which is negative"
        );
        Ok(Link {
            rank: self.group().check_rank(rank)?,
            weight,
        })
    }

    /// A communicator of the lowest ranks, arranged as `grid`. The others get none.
    pub fn create_cartesian(self: &Arc<Self>, grid: Cartesian) -> Result<Option<Handle<Comm>>> {
        let color = self.rank_in_topology(grid.size())?.map(|_| 0);
        self.split_into(color, Shape::Cartesian(grid))
    }

    /// Cuts a grid into grids of the axes that are `kept`, and gives this process's.
    pub fn cartesian_section(self: &Arc<Self>, kept: &[bool]) -> Result<Option<Handle<Comm>>> {
        let (grid, origin) = self.cartesian()?.section(self.rank(), kept);
        self.split_into(Some(origin as i32), Shape::Cartesian(grid))
    }

    /// A communicator of the lowest ranks, arranged as `graph`. The others get none.
    pub fn create_graph(self: &Arc<Self>, graph: Graph) -> Result<Option<Handle<Comm>>> {
        let color = self.rank_in_topology(graph.index().len())?.map(|_| 0);
        self.split_into(color, Shape::Graph(graph))
    }

    /// A communicator with a distributed graph, of which each process gives its own part.
    pub fn create_adjacent_graph(
        self: &Arc<Self>,
        part: Distributed,
    ) -> Result<Option<Handle<Comm>>> {
        self.check_one_group()?;
        self.split_into(Some(0), Shape::Distributed(part))
    }

    /// A communicator with the distributed graph of the edges that all processes give.
    pub fn create_distributed_graph(
        self: &Arc<Self>,
        edges: &[Edge],
        weighted: bool,
    ) -> Result<Option<Handle<Comm>>> {
        self.check_one_group()?;
        let mut outgoing = vec![Vec::new(); self.size()];
        for &Edge { source, link } in edges {
            outgoing[source].push([1, link.rank as i32, link.weight]);
            outgoing[link.rank].push([0, source as i32, link.weight]);
        }
        let mut part = Distributed {
            sources: Vec::new(),
            destinations: Vec::new(),
            weighted,
        };
        // Both ends list parallel edges in the same order: by who declared them, and when.
        for [starts_here, rank, weight] in self.deliver(outgoing)?.into_iter().flatten() {
            let links = if starts_here == 1 {
                &mut part.destinations
            } else {
                &mut part.sources
            };
            links.push(Link {
                rank: rank as usize,
                weight,
            });
        }
        self.create_adjacent_graph(part)
    }

    /// Sends a list to each rank, and returns the list from each.
    fn deliver(&self, mut outgoing: Vec<Vec<Notice>>) -> Result<Vec<Vec<Notice>>> {
        let swap = |send, receive| {
            let send = Some(send);
            self.run_for(Kind::Graph, &Collective::Alltoall { send, receive })
        };
        let lengths = |all: &mut [usize]| Blocks::Even {
            // SAFETY: the call that gets the blocks is over before the vector is used again.
            all: unsafe { lend(all) },
            block: size_of::<usize>(),
        };
        let lists = |all: &mut [Vec<Notice>]| {
            // SAFETY: likewise.
            Blocks::Uneven(all.iter_mut().map(|list| unsafe { lend(list) }).collect())
        };
        let mut counts: Vec<_> = outgoing.iter().map(Vec::len).collect();
        let mut arriving = vec![0; counts.len()];
        swap(lengths(&mut counts), lengths(&mut arriving))?;
        let mut incoming: Vec<_> = arriving.iter().map(|&count| vec![[0; 3]; count]).collect();
        swap(lists(&mut outgoing), lists(&mut incoming))?;
        Ok(incoming)
    }

    fn split_into(
        self: &Arc<Self>,
        color: Option<i32>,
        shape: Shape,
    ) -> Result<Option<Handle<Comm>>> {
        let new = self.split(color, 0)?;
        if let Some(new) = new.map(Handle::get).transpose()? {
            new.topology
                .get_or_init(|| Arc::new(Topology::new(shape, new.rank())));
        }
        Ok(new)
    }

    fn check_one_group(&self) -> Result<()> {
        ensure!(
            !self.is_inter(),
            Comm,
            "an intercommunicator cannot have a topology"
        );
        Ok(())
    }

    /// Its topology's shape, if it has one.
    pub fn shape(&self) -> Option<&Shape> {
        self.topology.get().map(|topology| &topology.shape)
    }

    /// This process's neighbours in its topology.
    pub fn neighbours(&self) -> Result<&Neighbours> {
        let neighbours = self.topology.get().map(|topology| &topology.neighbours);
        neighbours.ok_or_else(|| error!(Topology, "the communicator has no topology"))
    }

    /// Its Cartesian topology.
    pub fn cartesian(&self) -> Result<&Cartesian> {
        match self.shape() {
            Some(Shape::Cartesian(grid)) => Ok(grid),
            _ => Err(lacks("Cartesian")),
        }
    }

    /// Its graph topology.
    pub fn graph(&self) -> Result<&Graph> {
        match self.shape() {
            Some(Shape::Graph(graph)) => Ok(graph),
            _ => Err(lacks("graph")),
        }
    }

    /// This process's part of its distributed graph topology.
    pub fn distributed_graph(&self) -> Result<&Distributed> {
        match self.shape() {
            Some(Shape::Distributed(part)) => Ok(part),
            _ => Err(lacks("distributed graph")),
        }
    }
}
