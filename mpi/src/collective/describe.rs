//! From the buffers of a call to the collective that the runtime performs.
//!
//! The C API takes counts as arguments. Here the buffers' lengths are the counts, so they must
//! agree with each other.
#![allow(unsafe_code)]

use oxmpi_runtime::coll::{Blocks, Collective};
use oxmpi_runtime::comm::Comm;
use oxmpi_runtime::layout::Buffer as Bytes;
use oxmpi_runtime::op::Op;
use oxmpi_runtime::plan::{self, Operands};
use oxmpi_runtime::{Handle, ensure};

use super::parts::check_one_each;
use super::{Part, Root};
use crate::buffer::Region;
use crate::{Element, Selection};

type Described = oxmpi_runtime::Result<Collective>;
type Result<T> = oxmpi_runtime::Result<T>;

#[inline(always)]
fn peers(comm: &Comm) -> usize {
    comm.peers().size()
}

/// Checks that this rank's block in `all` is as long as what the rank itself sends or receives.
#[inline(always)]
fn matching(comm: &Comm, own: &Bytes, all: Blocks) -> Result<Blocks> {
    if !comm.is_inter() {
        let (own, block) = (own.len(), all.get(comm.rank()).len());
        ensure!(
            own == block,
            Count,
            "this rank's own block has {own} bytes in one buffer and {block} in the other"
        );
    }
    Ok(all)
}

#[inline(always)]
fn check_len(which: &'static str, buffer: Region, wanted: usize) -> Result<()> {
    let len = buffer.count;
    ensure!(
        len == wanted,
        Count,
        "the {which} has {len} elements, and must have {wanted}"
    );
    Ok(())
}

#[inline(always)]
pub fn broadcast(comm: &Comm, data: Region, root: impl Into<Root>) -> Described {
    root.into().role(comm)?.bcast(|| data.bytes())
}

/// A gather into the blocks that `all` gives for a number of peers. `own` is this rank's block,
/// unless that is in place.
pub fn gathering(
    comm: &Comm,
    root: Root,
    own: Option<Region>,
    is_even: bool,
    all: impl FnOnce(usize) -> Result<Blocks>,
) -> Described {
    let (role, own) = (root.role(comm)?, own.map(Region::bytes).transpose()?);
    role.gather(
        is_even,
        || Ok(own.clone()),
        || roots_blocks(comm, &own, all),
    )
}

/// A scatter, in the manner of [`gathering`].
pub fn scattering(
    comm: &Comm,
    root: Root,
    own: Option<Region>,
    is_even: bool,
    all: impl FnOnce(usize) -> Result<Blocks>,
) -> Described {
    let (role, own) = (root.role(comm)?, own.map(Region::bytes).transpose()?);
    role.scatter(
        is_even,
        || roots_blocks(comm, &own, all),
        || Ok(own.clone()),
    )
}

fn roots_blocks(
    comm: &Comm,
    own: &Option<Bytes>,
    all: impl FnOnce(usize) -> Result<Blocks>,
) -> Result<Blocks> {
    match own {
        Some(own) => matching(comm, own, all(peers(comm))?),
        None => all(peers(comm)),
    }
}

/// The root of a call in place, and its `data` if that is the rank's own block.
fn in_place(comm: &Comm, data: Region, root: usize) -> Result<(Root, Option<Region>)> {
    ensure!(
        !comm.is_inter(),
        Buffer,
        "a collective cannot be done in place on an intercommunicator"
    );
    Ok((Root::Rank(root), (root != comm.rank()).then_some(data)))
}

pub fn gather(comm: &Comm, data: Region, into: Region, root: impl Into<Root>) -> Described {
    let all = |peers| into.even(peers);
    gathering(comm, root.into(), Some(data), true, all)
}

pub fn gatherv(
    comm: &Comm,
    data: Region,
    into: Region,
    parts: &[impl Part],
    root: impl Into<Root>,
) -> Described {
    let all = |peers| into.uneven(parts, peers);
    gathering(comm, root.into(), Some(data), false, all)
}

pub fn scatter(comm: &Comm, data: Region, into: Region, root: impl Into<Root>) -> Described {
    let all = |peers| data.even(peers);
    scattering(comm, root.into(), Some(into), true, all)
}

pub fn scatterv(
    comm: &Comm,
    data: Region,
    into: Region,
    parts: &[impl Part],
    root: impl Into<Root>,
) -> Described {
    let all = |peers| data.uneven(parts, peers);
    scattering(comm, root.into(), Some(into), false, all)
}

pub fn gather_in_place(comm: &Comm, data: Region, root: usize) -> Described {
    let (root, own) = in_place(comm, data, root)?;
    let all = |peers| data.even(peers);
    gathering(comm, root, own, true, all)
}

pub fn gatherv_in_place(comm: &Comm, data: Region, parts: &[impl Part], root: usize) -> Described {
    let (root, own) = in_place(comm, data, root)?;
    let all = |peers| data.uneven(parts, peers);
    gathering(comm, root, own, false, all)
}

pub fn scatter_in_place(comm: &Comm, data: Region, root: usize) -> Described {
    let (root, own) = in_place(comm, data, root)?;
    let all = |peers| data.even(peers);
    scattering(comm, root, own, true, all)
}

pub fn scatterv_in_place(comm: &Comm, data: Region, parts: &[impl Part], root: usize) -> Described {
    let (root, own) = in_place(comm, data, root)?;
    let all = |peers| data.uneven(parts, peers);
    scattering(comm, root, own, false, all)
}

#[inline(always)]
pub fn to_all(comm: &Comm, data: Region, into: Blocks) -> Described {
    let data = data.bytes()?;
    let into = matching(comm, &data, into)?;
    plan::allgather(comm, Some(data), into)
}

#[inline]
pub fn allgather(comm: &Comm, data: Region, into: Region) -> Described {
    to_all(comm, data, into.even(peers(comm))?)
}

pub fn allgatherv(comm: &Comm, data: Region, into: Region, parts: &[impl Part]) -> Described {
    to_all(comm, data, into.uneven(parts, peers(comm))?)
}

pub fn allgather_in_place(comm: &Comm, data: Region) -> Described {
    plan::allgather(comm, None, data.even(peers(comm))?)
}

pub fn allgatherv_in_place(comm: &Comm, data: Region, parts: &[impl Part]) -> Described {
    plan::allgather(comm, None, data.uneven(parts, peers(comm))?)
}

#[inline(always)]
pub fn among_all(comm: &Comm, data: Blocks, into: Blocks) -> Described {
    let into = match comm.is_inter() {
        true => into,
        false => matching(comm, &data.get(comm.rank()), into)?,
    };
    plan::alltoall(comm, Some(data), into)
}

#[inline]
pub fn alltoall(comm: &Comm, data: Region, into: Region) -> Described {
    among_all(comm, data.even(peers(comm))?, into.even(peers(comm))?)
}

pub fn alltoallv(
    comm: &Comm,
    data: Region,
    into: Region,
    sent: &[impl Part],
    received: &[impl Part],
) -> Described {
    let data = data.uneven(sent, peers(comm))?;
    among_all(comm, data, into.uneven(received, peers(comm))?)
}

pub fn alltoallw<T: Element>(
    comm: &Comm,
    data: Region,
    into: Region,
    sent: &[Selection<T>],
    received: &[Selection<T>],
) -> Described {
    let data = data.selected(sent, peers(comm))?;
    among_all(comm, data, into.selected(received, peers(comm))?)
}

pub fn alltoall_in_place(comm: &Comm, data: Region) -> Described {
    plan::alltoall(comm, None, data.even(peers(comm))?)
}

pub fn alltoallv_in_place(comm: &Comm, data: Region, parts: &[impl Part]) -> Described {
    plan::alltoall(comm, None, data.uneven(parts, peers(comm))?)
}

pub fn alltoallw_in_place<T: Element>(
    comm: &Comm,
    data: Region,
    parts: &[Selection<T>],
) -> Described {
    plan::alltoall(comm, None, data.selected(parts, peers(comm))?)
}

/// # Safety
/// The reduction must reach no further than the regions do. With no `data` it is in place.
#[inline(always)]
unsafe fn operands(data: Option<Region>, into: Region, op: Handle<Op>) -> Operands {
    // SAFETY: the caller vouches for the bounds.
    let place = |region: Region| unsafe { region.place() };
    Operands {
        send: data.map(place),
        receive: Some(place(into)),
        datatype: into.datatype,
        op,
    }
}

/// The operands of a reduction whose result is as long as its input, and that length.
#[inline(always)]
fn alike(data: Option<Region>, into: Region, op: Handle<Op>) -> Result<(Operands, i64)> {
    if let Some(data) = data {
        check_len("result", into, data.count)?;
    }
    // SAFETY: both have the length that is returned.
    Ok((unsafe { operands(data, into, op) }, into.count as i64))
}

fn to_root(
    comm: &Comm,
    data: Option<Region>,
    into: Region,
    op: Handle<Op>,
    root: Root,
) -> Described {
    let role = root.role(comm)?;
    // Where this rank uses only one of the two buffers, that one is passed for both, so that the
    // check of their lengths passes.
    let (data, into) = match (data, root) {
        (_, Root::Here) => (Some(into), into),
        (Some(data), _) if !root.is_caller(comm) => (Some(data), data),
        _ => (data, into),
    };
    let (operands, count) = alike(data, into, op)?;
    role.reduce(count, || Ok(operands))
}

pub fn reduce(
    comm: &Comm,
    data: Region,
    into: Region,
    op: Handle<Op>,
    root: impl Into<Root>,
) -> Described {
    to_root(comm, Some(data), into, op, root.into())
}

pub fn reduce_in_place(comm: &Comm, data: Region, op: Handle<Op>, root: usize) -> Described {
    let (root, own) = in_place(comm, data, root)?;
    to_root(comm, own, data, op, root)
}

#[inline(always)]
pub fn allreduce(comm: &Comm, data: Region, into: Region, op: Handle<Op>) -> Described {
    let (operands, count) = alike(Some(data), into, op)?;
    operands.allreduce(comm, count)
}

#[inline(always)]
pub fn allreduce_in_place(comm: &Comm, data: Region, op: Handle<Op>) -> Described {
    let (operands, count) = alike(None, data, op)?;
    operands.allreduce(comm, count)
}

fn prefix(
    comm: &Comm,
    data: Option<Region>,
    into: Region,
    op: Handle<Op>,
    is_exclusive: bool,
) -> Described {
    let (operands, count) = alike(data, into, op)?;
    operands.scan(comm, count, is_exclusive)
}

pub fn scan(comm: &Comm, data: Region, into: Region, op: Handle<Op>) -> Described {
    prefix(comm, Some(data), into, op, false)
}

pub fn exscan(comm: &Comm, data: Region, into: Region, op: Handle<Op>) -> Described {
    prefix(comm, Some(data), into, op, true)
}

pub fn scan_in_place(comm: &Comm, data: Region, op: Handle<Op>) -> Described {
    prefix(comm, None, data, op, false)
}

pub fn exscan_in_place(comm: &Comm, data: Region, op: Handle<Op>) -> Described {
    prefix(comm, None, data, op, true)
}

pub fn reduce_scatter_block(comm: &Comm, data: Region, into: Region, op: Handle<Op>) -> Described {
    check_len("result", into, data.share(comm.size())?)?;
    // SAFETY: the input has a block for each rank, and the result is one.
    unsafe { operands(Some(data), into, op) }.reduce_scatter_block(comm, into.count)
}

pub fn reduce_scatter_block_in_place(comm: &Comm, data: Region, op: Handle<Op>) -> Described {
    // SAFETY: the blocks add up to the buffer.
    unsafe { operands(None, data, op) }.reduce_scatter_block(comm, data.share(comm.size())?)
}

fn check_counts(comm: &Comm, data: Region, counts: &[usize]) -> Result<()> {
    check_one_each(counts.len(), comm.size())?;
    let total = counts.iter().copied().fold(0, usize::saturating_add);
    check_len("input", data, total)
}

pub fn reduce_scatter(
    comm: &Comm,
    data: Region,
    into: Region,
    op: Handle<Op>,
    counts: &[usize],
) -> Described {
    check_counts(comm, data, counts)?;
    check_len("result", into, counts[comm.rank()])?;
    // SAFETY: the counts add up to the input, and the result has this rank's.
    unsafe { operands(Some(data), into, op) }.reduce_scatter(comm, counts.iter().copied())
}

pub fn reduce_scatter_in_place(
    comm: &Comm,
    data: Region,
    op: Handle<Op>,
    counts: &[usize],
) -> Described {
    check_counts(comm, data, counts)?;
    // SAFETY: the counts add up to the buffer.
    unsafe { operands(None, data, op) }.reduce_scatter(comm, counts.iter().copied())
}

/// Sends `data` to every neighbour. `into` is given the number of sources.
fn to_neighbours(
    comm: &Comm,
    data: Region,
    into: impl FnOnce(usize) -> Result<Blocks>,
) -> Described {
    let neighbours = comm.neighbours()?;
    let (data, into) = (data.bytes()?, into(neighbours.in_degree)?);
    Ok(neighbours.exchange(|_| data.clone(), |block| into.get(block)))
}

/// Sends each neighbour its own block. The closures are given the numbers of blocks.
fn among_neighbours(
    comm: &Comm,
    data: impl FnOnce(usize) -> Result<Blocks>,
    into: impl FnOnce(usize) -> Result<Blocks>,
) -> Described {
    let neighbours = comm.neighbours()?;
    let (data, into) = (data(neighbours.out_degree)?, into(neighbours.in_degree)?);
    Ok(neighbours.exchange(|block| data.get(block), |block| into.get(block)))
}

pub fn neighbor_allgather(comm: &Comm, data: Region, into: Region) -> Described {
    to_neighbours(comm, data, |blocks| into.even(blocks))
}

pub fn neighbor_allgatherv(
    comm: &Comm,
    data: Region,
    into: Region,
    parts: &[impl Part],
) -> Described {
    to_neighbours(comm, data, |blocks| into.uneven(parts, blocks))
}

pub fn neighbor_alltoall(comm: &Comm, data: Region, into: Region) -> Described {
    among_neighbours(comm, |blocks| data.even(blocks), |blocks| into.even(blocks))
}

pub fn neighbor_alltoallv(
    comm: &Comm,
    data: Region,
    into: Region,
    sent: &[impl Part],
    received: &[impl Part],
) -> Described {
    let data = |blocks| data.uneven(sent, blocks);
    among_neighbours(comm, data, |blocks| into.uneven(received, blocks))
}

pub fn neighbor_alltoallw<T: Element>(
    comm: &Comm,
    data: Region,
    into: Region,
    sent: &[Selection<T>],
    received: &[Selection<T>],
) -> Described {
    let data = |blocks| data.selected(sent, blocks);
    among_neighbours(comm, data, |blocks| into.selected(received, blocks))
}
