//! Virtual topologies. Ranks are never reordered, whatever `reorder` says.

use oxmpi_runtime::topology::{Cartesian, Distributed, Edge, Graph, Link, Shape, fill_dims};

use super::group::or_undefined;
use super::info::non_negative;
use crate::prelude::*;

fn map<A: Abi>(comm: &Comm, size: usize) -> Result<c_int> {
    comm.rank_in_topology(size).map(or_undefined::<A>)
}

pub fn topo_test<A: Abi>(comm: CComm<A>) -> Result<c_int> {
    Ok(match comm.get()?.shape() {
        Some(Shape::Cartesian(_)) => A::CART,
        Some(Shape::Graph(_)) => A::GRAPH,
        Some(Shape::Distributed(_)) => A::DIST_GRAPH,
        None => A::UNDEFINED,
    })
}

pub fn dims_create<A: Abi>(nnodes: c_int, ndims: c_int, mut dims: OutArray<c_int>) -> Result<()> {
    fill_dims(nnodes, dims.get_mut(non_negative("ndims", ndims)?)?)
}

fn grid(comm: &Comm, ndims: c_int, dims: Array<c_int>, periods: Array<c_int>) -> Result<Cartesian> {
    let ndims = non_negative("ndims", ndims)?;
    let periods = periods.get(ndims)?.iter().map(|&period| period != 0);
    Cartesian::new(dims.get(ndims)?.iter().copied().zip(periods), comm.size())
}

pub fn cart_create<A: Abi>(
    comm_old: CComm<A>,
    ndims: c_int,
    dims: Array<c_int>,
    periods: Array<c_int>,
) -> Result<Option<Handle<Comm>>> {
    let comm = &comm_old.get()?;
    comm.create_cartesian(grid(comm, ndims, dims, periods)?)
}

pub fn cart_map<A: Abi>(
    comm: CComm<A>,
    ndims: c_int,
    dims: Array<c_int>,
    periods: Array<c_int>,
) -> Result<c_int> {
    let comm = comm.get()?;
    map::<A>(&comm, grid(&comm, ndims, dims, periods)?.size())
}

pub fn cart_sub<A: Abi>(comm: CComm<A>, remain_dims: Array<c_int>) -> Result<Option<Handle<Comm>>> {
    let comm = &comm.get()?;
    let kept = remain_dims.get(comm.cartesian()?.axes().len())?;
    comm.cartesian_section(&kept.iter().map(|&kept| kept != 0).collect::<Vec<_>>())
}

pub fn cartdim_get<A: Abi>(comm: CComm<A>) -> Result<usize> {
    Ok(comm.get()?.cartesian()?.axes().len())
}

pub fn cart_get<A: Abi>(
    comm: CComm<A>,
    maxdims: c_int,
    dims: OutArray<c_int>,
    periods: OutArray<c_int>,
    coords: OutArray<c_int>,
) -> Result<()> {
    let (comm, most) = (comm.get()?, non_negative("maxdims", maxdims)?);
    let grid = comm.cartesian()?;
    dims.set(grid.axes().iter().take(most).map(|axis| axis.len))?;
    periods.set(grid.axes().iter().take(most).map(|axis| axis.periodic))?;
    coords.set(grid.coordinates(comm.rank()).take(most))
}

pub fn cart_rank<A: Abi>(comm: CComm<A>, coords: Array<c_int>) -> Result<usize> {
    let comm = comm.get()?;
    let grid = comm.cartesian()?;
    grid.rank_at(coords.get(grid.axes().len())?)
}

pub fn cart_coords<A: Abi>(
    comm: CComm<A>,
    rank: CRank<A>,
    maxdims: c_int,
    coords: OutArray<c_int>,
) -> Result<()> {
    let comm = comm.get()?;
    let grid = comm.cartesian()?;
    let (rank, ndims) = (comm.group().check_rank(rank.raw())?, grid.axes().len());
    ensure!(
        non_negative("maxdims", maxdims)? >= ndims,
        Arg,
        "maxdims is {maxdims}, and the grid has {ndims} dimensions"
    );
    coords.set(grid.coordinates(rank))
}

pub fn cart_shift<A: Abi>(comm: CComm<A>, direction: c_int, disp: c_int) -> Result<(c_int, c_int)> {
    let comm = comm.get()?;
    let ends = comm.cartesian()?.shift(comm.rank(), direction, disp)?;
    let [source, dest] = ends.map(|end| end.map_or(A::PROC_NULL, |rank| rank as c_int));
    Ok((source, dest))
}

fn graph(comm: &Comm, nnodes: c_int, indx: Array<c_int>, edges: Array<c_int>) -> Result<Graph> {
    let nodes = non_negative("nnodes", nnodes)?;
    Graph::new(
        nodes,
        comm.size(),
        |len| indx.get(len),
        |len| edges.get(len),
    )
}

pub fn graph_create<A: Abi>(
    comm_old: CComm<A>,
    nnodes: c_int,
    indx: Array<c_int>,
    edges: Array<c_int>,
) -> Result<Option<Handle<Comm>>> {
    let comm = &comm_old.get()?;
    comm.create_graph(graph(comm, nnodes, indx, edges)?)
}

pub fn graph_map<A: Abi>(
    comm: CComm<A>,
    nnodes: c_int,
    indx: Array<c_int>,
    edges: Array<c_int>,
) -> Result<c_int> {
    let comm = comm.get()?;
    let graph = graph(&comm, nnodes, indx, edges)?;
    map::<A>(&comm, graph.index().len())
}

pub fn graphdims_get<A: Abi>(comm: CComm<A>) -> Result<(usize, usize)> {
    let comm = comm.get()?;
    let graph = comm.graph()?;
    Ok((graph.index().len(), graph.edges().len()))
}

pub fn graph_get<A: Abi>(
    comm: CComm<A>,
    maxindex: c_int,
    maxedges: c_int,
    indx: OutArray<c_int>,
    edges: OutArray<c_int>,
) -> Result<()> {
    let comm = comm.get()?;
    let graph = comm.graph()?;
    let store = |out: OutArray<c_int>, all: &[usize], most| out.set(all.iter().copied().take(most));
    store(indx, graph.index(), non_negative("maxindex", maxindex)?)?;
    store(edges, graph.edges(), non_negative("maxedges", maxedges)?)
}

fn adjacent<A: Abi>(comm: &Comm, rank: CRank<A>) -> Result<&[usize]> {
    Ok(comm.graph()?.adjacent(comm.group().check_rank(rank.raw())?))
}

pub fn graph_neighbors_count<A: Abi>(comm: CComm<A>, rank: CRank<A>) -> Result<usize> {
    Ok(adjacent(&*comm.get()?, rank)?.len())
}

pub fn graph_neighbors<A: Abi>(
    comm: CComm<A>,
    rank: CRank<A>,
    maxneighbors: c_int,
    neighbors: OutArray<c_int>,
) -> Result<()> {
    let (comm, most) = (comm.get()?, non_negative("maxneighbors", maxneighbors)?);
    neighbors.set(adjacent(&comm, rank)?.iter().copied().take(most))
}

/// The first `len` ranks with their weights.
fn links<A: Abi>(
    comm: &Comm,
    len: usize,
    ranks: Array<c_int>,
    weights: Array<c_int>,
) -> Result<Vec<Link>> {
    ensure!(
        len == 0 || !weights.is_weights_empty::<A>(),
        Arg,
        "the weights of {len} edges are MPI_WEIGHTS_EMPTY"
    );
    let weights = weights.get(if weights.is_unweighted::<A>() { 0 } else { len })?;
    let weights = weights.iter().chain(std::iter::repeat(&1));
    ranks
        .get(len)?
        .iter()
        .zip(weights)
        .map(|(&rank, &weight)| comm.link(rank, weight))
        .collect()
}

pub fn dist_graph_create_adjacent<A: Abi>(
    comm_old: CComm<A>,
    indegree: c_int,
    sources: Array<c_int>,
    sourceweights: Array<c_int>,
    outdegree: c_int,
    destinations: Array<c_int>,
    destweights: Array<c_int>,
    info: CInfo<A>,
) -> Result<Option<Handle<Comm>>> {
    let comm = &comm_old.get()?;
    info.optional()?;
    let side = |name, degree, ranks, weights| {
        links::<A>(comm, non_negative(name, degree)?, ranks, weights)
    };
    comm.create_adjacent_graph(Distributed {
        sources: side("indegree", indegree, sources, sourceweights)?,
        destinations: side("outdegree", outdegree, destinations, destweights)?,
        weighted: !(sourceweights.is_unweighted::<A>() && destweights.is_unweighted::<A>()),
    })
}

pub fn dist_graph_create<A: Abi>(
    comm_old: CComm<A>,
    n: c_int,
    sources: Array<c_int>,
    degrees: Array<c_int>,
    destinations: Array<c_int>,
    weights: Array<c_int>,
    info: CInfo<A>,
) -> Result<Option<Handle<Comm>>> {
    let comm = &comm_old.get()?;
    info.optional()?;
    let (n, mut starts) = (non_negative("n", n)?, Vec::new());
    for (&source, &degree) in sources.get(n)?.iter().zip(degrees.get(n)?) {
        starts.extend(std::iter::repeat_n(
            comm.group().check_rank(source)?,
            non_negative("a degree", degree)?,
        ));
    }
    let ends = links::<A>(comm, starts.len(), destinations, weights)?;
    let edges = starts
        .into_iter()
        .zip(ends)
        .map(|(source, link)| Edge { source, link });
    comm.create_distributed_graph(&edges.collect::<Vec<_>>(), !weights.is_unweighted::<A>())
}

pub fn dist_graph_neighbors_count<A: Abi>(comm: CComm<A>) -> Result<(usize, usize, bool)> {
    let comm = comm.get()?;
    let part = comm.distributed_graph()?;
    Ok((part.sources.len(), part.destinations.len(), part.weighted))
}

pub fn dist_graph_neighbors<A: Abi>(
    comm: CComm<A>,
    maxindegree: c_int,
    sources: OutArray<c_int>,
    sourceweights: OutArray<c_int>,
    maxoutdegree: c_int,
    destinations: OutArray<c_int>,
    destweights: OutArray<c_int>,
) -> Result<()> {
    let comm = comm.get()?;
    let part = comm.distributed_graph()?;
    let store = |links: &[Link], most: usize, ranks: OutArray<c_int>, weights: OutArray<c_int>| {
        if part.weighted && !weights.is_unweighted::<A>() && !weights.is_weights_empty::<A>() {
            weights.set(links.iter().take(most).map(|link| link.weight))?;
        }
        ranks.set(links.iter().take(most).map(|link| link.rank))
    };
    let most = non_negative("maxindegree", maxindegree)?;
    store(&part.sources, most, sources, sourceweights)?;
    let most = non_negative("maxoutdegree", maxoutdegree)?;
    store(&part.destinations, most, destinations, destweights)
}
