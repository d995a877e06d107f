//! Collectives that return their results: single elements, and vectors of any length.
#![allow(unsafe_code)]

use oxmpi_runtime as runtime;
use oxmpi_runtime::coll::Blocks;

use super::describe;
use super::parts::check_one_each;
use crate::buffer::Region;
use crate::element::{zero, zeros};
use crate::op::{Max, Op};
use crate::{Comm, Element, Error, Level, Result, Root};

/// A vector of each of these lengths, and the blocks that receive into them.
fn rooms<T: Element>(lens: &[usize]) -> runtime::Result<(Vec<Vec<T>>, Blocks)> {
    let mut rooms = (lens.iter().map(|&len| zeros(len))).collect::<runtime::Result<Vec<_>>>()?;
    // SAFETY: each caller leaves the vectors alone until its blocking call is over.
    let blocks = rooms
        .iter_mut()
        .map(|room| unsafe { Region::of_mut(room) }.bytes());
    let blocks = Blocks::Uneven(blocks.collect::<runtime::Result<_>>()?);
    Ok((rooms, blocks))
}

/// The blocks that send these slices, in a blocking call.
fn blocks<T: Element>(slices: &[&[T]]) -> runtime::Result<Blocks> {
    // SAFETY: each caller borrows the slices until its call is over, and only sends them.
    let blocks = slices
        .iter()
        .map(|&slice| unsafe { Region::of(slice) }.bytes());
    blocks.collect::<runtime::Result<_>>().map(Blocks::Uneven)
}

fn slices_and_lens<T>(parts: &[impl AsRef<[T]>]) -> (Vec<&[T]>, Vec<usize>) {
    let slices = parts.iter().map(AsRef::as_ref);
    slices.map(|slice| (slice, slice.len())).unzip()
}

impl<L: Level> Comm<L> {
    pub(crate) fn is_root(&self, root: Root) -> bool {
        root.is_caller(self.object())
    }

    /// Refuses a list that does not have a part for each rank.
    fn check_parts(&self, call: &'static str, parts: usize) -> Result<()> {
        check_one_each(parts, self.remote_size()).map_err(|cause| Error::new(call, cause))
    }

    /// Every rank's `value`, combined.
    #[inline]
    pub fn allreduce_one<T: Element>(&self, value: T, op: impl Op<T>) -> Result<T> {
        let mut result = [zero()];
        self.allreduce(&[value], &mut result, op)?;
        Ok(result[0])
    }

    /// On the root, every rank's `value`, combined.
    pub fn reduce_one<T: Element>(
        &self,
        value: T,
        op: impl Op<T>,
        root: impl Into<Root>,
    ) -> Result<Option<T>> {
        let (mut result, root) = ([zero()], root.into());
        self.reduce(&[value], &mut result, op, root)?;
        Ok(self.is_root(root).then_some(result[0]))
    }

    /// The `value`s of this rank and all lower ones, combined.
    pub fn scan_one<T: Element>(&self, value: T, op: impl Op<T>) -> Result<T> {
        let mut result = [zero()];
        self.scan(&[value], &mut result, op)?;
        Ok(result[0])
    }

    /// The `value`s of all lower ranks, combined. Rank 0 gets none.
    pub fn exscan_one<T: Element>(&self, value: T, op: impl Op<T>) -> Result<Option<T>> {
        let mut result = [zero()];
        self.exscan(&[value], &mut result, op)?;
        Ok((self.rank() > 0).then_some(result[0]))
    }

    /// Whether it `holds` on some rank.
    pub fn any(&self, holds: bool) -> Result<bool> {
        Ok(self.allreduce_one(u8::from(holds), Max)? != 0)
    }

    /// Whether it `holds` on every rank.
    pub fn all(&self, holds: bool) -> Result<bool> {
        Ok(!self.any(!holds)?)
    }

    /// Every rank's `value`, in rank order.
    pub fn allgather_one<T: Element>(&self, value: T) -> Result<Vec<T>> {
        let mut all = vec![zero(); self.remote_size()];
        self.allgather(&[value], &mut all)?;
        Ok(all)
    }

    /// On the root, every rank's `value`, in rank order.
    pub fn gather_one<T: Element>(
        &self,
        value: T,
        root: impl Into<Root>,
    ) -> Result<Option<Vec<T>>> {
        let root = root.into();
        let mut all = self.is_root(root).then(|| vec![zero(); self.remote_size()]);
        self.gather(&[value], all.as_deref_mut().unwrap_or_default(), root)?;
        Ok(all)
    }

    /// Makes every rank's vector equal to the root's, whatever its length was.
    pub fn broadcast_vec<T: Element>(
        &self,
        data: &mut Vec<T>,
        root: impl Into<Root>,
    ) -> Result<()> {
        let (mut len, root) = (data.len(), root.into());
        self.broadcast(&mut len, root)?;
        if len != data.len() {
            *data = zeros(len).map_err(|cause| Error::new("MPI_Bcast", cause))?;
        }
        self.broadcast(data, root)
    }

    /// On the root, every rank's `data`. The lengths may differ.
    pub fn gather_vec<T: Element>(
        &self,
        data: &[T],
        root: impl Into<Root>,
    ) -> Result<Option<Vec<Vec<T>>>> {
        let root = root.into();
        let lens = self.gather_one(data.len(), root)?;
        // SAFETY: the call blocks, and only reads it.
        let data = unsafe { Region::of(data) };
        call!(
            "MPI_Gatherv",
            self.collectively(|comm| {
                let (all, into) = rooms(lens.as_deref().unwrap_or_default())?;
                let gather = describe::gathering(comm, root, Some(data), false, |_| Ok(into))?;
                comm.run(&gather)?;
                Ok(lens.map(|_| all))
            })
        )
    }

    /// Every rank's `data`. The lengths may differ.
    pub fn allgather_vec<T: Element>(&self, data: &[T]) -> Result<Vec<Vec<T>>> {
        let lens = self.allgather_one(data.len())?;
        // SAFETY: the call blocks, and only reads it.
        let data = unsafe { Region::of(data) };
        call!(
            "MPI_Allgatherv",
            self.collectively(|comm| {
                let (all, into) = rooms(&lens)?;
                comm.run(&describe::to_all(comm, data, into)?).map(|()| all)
            })
        )
    }

    /// Gives rank `i` the root's `parts[i]`. Elsewhere `parts` is not used.
    pub fn scatter_vec<T: Element>(
        &self,
        parts: &[impl AsRef<[T]>],
        root: impl Into<Root>,
    ) -> Result<Vec<T>> {
        let (root, mut len) = (root.into(), 0);
        let (slices, lens) = slices_and_lens(parts);
        if self.is_root(root) {
            self.check_parts("MPI_Scatterv", parts.len())?;
        }
        self.scatter(&lens, &mut len, root)?;
        call!(
            "MPI_Scatterv",
            self.collectively(|comm| {
                let mut own = zeros(len)?;
                // SAFETY: the call blocks.
                let into = unsafe { Region::of_mut(&mut own) };
                let all = |_| blocks(&slices);
                comm.run(&describe::scattering(comm, root, Some(into), false, all)?)?;
                Ok(own)
            })
        )
    }

    /// Sends `parts[i]` to rank `i`, and gives what each rank sent to this one.
    pub fn alltoall_vec<T: Element>(&self, parts: &[impl AsRef<[T]>]) -> Result<Vec<Vec<T>>> {
        self.check_parts("MPI_Alltoallv", parts.len())?;
        let (slices, lens) = slices_and_lens(parts);
        let mut arriving = vec![0; lens.len()];
        self.alltoall(&lens, &mut arriving)?;
        call!(
            "MPI_Alltoallv",
            self.collectively(|comm| {
                let (all, into) = rooms(&arriving)?;
                comm.run(&describe::among_all(comm, blocks(&slices)?, into)?)
                    .map(|()| all)
            })
        )
    }
}
