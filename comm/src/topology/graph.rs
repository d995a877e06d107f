//! Graphs: whole on every process, or distributed.

use oxmpi_process::{Result, ensure};

/// A graph of which every process knows all.
#[derive(Clone, Debug)]
pub struct Graph {
    ends: Vec<usize>,
    edges: Vec<usize>,
}

impl Graph {
    /// A graph in which node `i` has the edges up to `index[i]`, from where the node before ended.
    /// It must fit in `available` processes. Each array is asked for once its length is known.
    pub fn new<'a>(
        nodes: usize,
        available: usize,
        index: impl FnOnce(usize) -> Result<&'a [i32]>,
        edges: impl FnOnce(usize) -> Result<&'a [i32]>,
    ) -> Result<Self> {
        ensure!(
            nodes <= available,
            Arg,
            "a graph of {nodes} nodes does not fit in a communicator of {available}"
        );
        let (index, mut total) = (index(nodes)?, 0);
        for (node, &end) in index.iter().enumerate() {
            ensure!(
                end >= total,
                Arg,
                "index[{node}] is {end}, but index is a running total, which has reached {total}"
            );
            total = end;
        }
        let edges = edges(total as usize)?;
        for (at, &edge) in edges.iter().enumerate() {
            ensure!(
                (edge as usize) < nodes,
                Arg,
                "edges[{at}] is {edge}, and the graph has {nodes} nodes"
            );
        }
        let widen = |values: &[i32]| values.iter().map(|&value| value as usize).collect();
        Ok(Self {
            ends: widen(index),
            edges: widen(edges),
        })
    }

    /// Where each node's edges end.
    pub fn index(&self) -> &[usize] {
        &self.ends
    }

    /// The far end of every edge, node by node.
    pub fn edges(&self) -> &[usize] {
        &self.edges
    }

    /// The far ends of one node's edges.
    pub fn adjacent(&self, node: usize) -> &[usize] {
        let start = node.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.edges[start..self.ends[node]]
    }
}

/// An edge of a distributed graph, seen from one end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// The other end.
    pub rank: usize,
    /// Its weight, which is 1 in a graph without weights.
    pub weight: i32,
}

/// One process's part of a distributed graph.
#[derive(Clone, Debug)]
pub struct Distributed {
    /// The edges that end here.
    pub sources: Vec<Link>,
    /// The edges that start here.
    pub destinations: Vec<Link>,
    /// Whether the user gave weights.
    pub weighted: bool,
}

/// An edge of a distributed graph, which any process may declare.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    /// Where it starts.
    pub source: usize,
    /// Where it ends, and its weight.
    pub link: Link,
}
