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

use super::Root;
use super::parts::{Division, check_one_each};
use crate::buffer::Region;

type Described = oxmpi_runtime::Result<Collective>;
type Result<T> = oxmpi_runtime::Result<T>;

/// What a call sends, and what it receives into. In place, they are one buffer.
#[derive(Clone, Copy)]
pub struct Buffers {
    data: Region,
    into: Region,
    is_in_place: bool,
}

impl Buffers {
    #[inline(always)]
    pub fn new(data: Region, into: Region) -> Self {
        Self {
            data,
            into,
            is_in_place: false,
        }
    }

    #[inline(always)]
    pub fn in_place(data: Region) -> Self {
        Self {
            is_in_place: true,
            ..Self::new(data, data)
        }
    }

    /// Refuses a rooted call in place between two groups.
    fn check_in_place(self, comm: &Comm) -> Result<()> {
        ensure!(
            !self.is_in_place || !comm.is_inter(),
            Buffer,
            "a collective cannot be done in place on an intercommunicator"
        );
        Ok(())
    }

    /// Whether this rank's own block of a gather or a scatter moves. In place, the root's does not.
    fn moves_own_block(self, comm: &Comm, root: Root) -> Result<bool> {
        self.check_in_place(comm)?;
        Ok(!self.is_in_place || !root.is_caller(comm))
    }

    /// The operands of a reduction that leaves `len` elements on this rank.
    ///
    /// # Safety
    /// The reduction must read no further than `data` reaches, and `len` must be at most its length.
    #[inline(always)]
    unsafe fn operands(self, len: usize, op: Handle<Op>) -> Result<Operands> {
        if !self.is_in_place {
            check_len("result", self.into, len)?;
        }
        // SAFETY: the caller vouches for the input. The result has `len` elements, or is the input.
        let (data, into) = unsafe { (self.data.place(), self.into.place()) };
        Ok(Operands {
            send: (!self.is_in_place).then_some(data),
            receive: Some(into),
            datatype: self.into.datatype,
            op,
        })
    }

    /// The operands of a reduction whose result is as long as its input, and that length.
    #[inline(always)]
    fn alike(self, op: Handle<Op>) -> Result<(Operands, i64)> {
        let len = self.data.count;
        // SAFETY: the length that is returned is the input's.
        Ok((unsafe { self.operands(len, op) }?, len as i64))
    }
}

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
pub fn broadcast(comm: &Comm, buffers: Buffers, root: impl Into<Root>) -> Described {
    root.into().role(comm)?.bcast(|| buffers.into.bytes())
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

pub fn gather<D: Division>(
    comm: &Comm,
    buffers: Buffers,
    parts: D,
    root: impl Into<Root>,
) -> Described {
    let root = root.into();
    let own = buffers.moves_own_block(comm, root)?.then_some(buffers.data);
    let all = |peers| parts.divide(buffers.into, peers);
    gathering(comm, root, own, D::IS_EVEN, all)
}

pub fn scatter<D: Division>(
    comm: &Comm,
    buffers: Buffers,
    parts: D,
    root: impl Into<Root>,
) -> Described {
    let root = root.into();
    let own = buffers.moves_own_block(comm, root)?.then_some(buffers.into);
    let all = |peers| parts.divide(buffers.data, peers);
    scattering(comm, root, own, D::IS_EVEN, all)
}

#[inline(always)]
pub fn to_all(comm: &Comm, data: Region, into: Blocks) -> Described {
    let data = data.bytes()?;
    let into = matching(comm, &data, into)?;
    plan::allgather(comm, Some(data), into)
}

#[inline]
pub fn allgather(comm: &Comm, buffers: Buffers, parts: impl Division) -> Described {
    let into = parts.divide(buffers.into, peers(comm))?;
    match buffers.is_in_place {
        true => plan::allgather(comm, None, into),
        false => to_all(comm, buffers.data, into),
    }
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
pub fn alltoall(
    comm: &Comm,
    buffers: Buffers,
    sent: impl Division,
    received: impl Division,
) -> Described {
    let data = sent.divide(buffers.data, peers(comm))?;
    match buffers.is_in_place {
        true => plan::alltoall(comm, None, data),
        false => among_all(comm, data, received.divide(buffers.into, peers(comm))?),
    }
}

pub fn reduce(comm: &Comm, buffers: Buffers, op: Handle<Op>, root: impl Into<Root>) -> Described {
    let root = root.into();
    buffers.check_in_place(comm)?;
    let role = root.role(comm)?;
    // Where this rank uses only one of the two buffers, that one is passed for both, so that the
    // check of their lengths passes.
    let buffers = match root {
        Root::Here => Buffers::new(buffers.into, buffers.into),
        _ if root.is_caller(comm) => buffers,
        _ => Buffers::new(buffers.data, buffers.data),
    };
    let (operands, count) = buffers.alike(op)?;
    role.reduce(count, || Ok(operands))
}

#[inline(always)]
pub fn allreduce(comm: &Comm, buffers: Buffers, op: Handle<Op>) -> Described {
    let (operands, count) = buffers.alike(op)?;
    operands.allreduce(comm, count)
}

pub fn scan(comm: &Comm, buffers: Buffers, op: Handle<Op>) -> Described {
    let (operands, count) = buffers.alike(op)?;
    operands.scan(comm, count, false)
}

pub fn exscan(comm: &Comm, buffers: Buffers, op: Handle<Op>) -> Described {
    let (operands, count) = buffers.alike(op)?;
    operands.scan(comm, count, true)
}

pub fn reduce_scatter_block(comm: &Comm, buffers: Buffers, op: Handle<Op>) -> Described {
    let share = buffers.data.share(comm.size())?;
    // SAFETY: the input has a share for each rank.
    unsafe { buffers.operands(share, op) }?.reduce_scatter_block(comm, share)
}

pub fn reduce_scatter(
    comm: &Comm,
    buffers: Buffers,
    op: Handle<Op>,
    counts: &[usize],
) -> Described {
    check_one_each(counts.len(), comm.size())?;
    let total = counts.iter().copied().fold(0, usize::saturating_add);
    check_len("input", buffers.data, total)?;
    // SAFETY: the counts add up to the input.
    let operands = unsafe { buffers.operands(counts[comm.rank()], op) }?;
    operands.reduce_scatter(comm, counts.iter().copied())
}

pub fn neighbor_allgather(comm: &Comm, buffers: Buffers, parts: impl Division) -> Described {
    let neighbours = comm.neighbours()?;
    let data = buffers.data.bytes()?;
    let into = parts.divide(buffers.into, neighbours.in_degree)?;
    Ok(neighbours.exchange(|_| data.clone(), |block| into.get(block)))
}

pub fn neighbor_alltoall(
    comm: &Comm,
    buffers: Buffers,
    sent: impl Division,
    received: impl Division,
) -> Described {
    let neighbours = comm.neighbours()?;
    let data = sent.divide(buffers.data, neighbours.out_degree)?;
    let into = received.divide(buffers.into, neighbours.in_degree)?;
    Ok(neighbours.exchange(|block| data.get(block), |block| into.get(block)))
}
