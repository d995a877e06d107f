//! Collective communication. Each row of the two tables makes a blocking, a nonblocking and a
//! persistent call, out of the function of `describe` that the row ends with.
#![allow(unsafe_code)]

mod describe;
mod gathered;
mod parts;

use oxmpi_runtime::coll::Collective;

pub use parts::{Part, Root};

use crate::buffer::Region;
use crate::op::Op;
use crate::{
    Buffer, BufferMut, Comm, Contiguous, Hold, HoldMut, Level, Persistent, Request, Result, Scope,
    Selection,
};
use describe::Buffers;
use parts::Even;

/// The doc line of a call that has another form than `$blocking`.
macro_rules! form_of {
    ($verb:literal, $blocking:ident) => {
        concat!(
            $verb,
            " [`",
            stringify!($blocking),
            "`](Comm::",
            stringify!($blocking),
            ")."
        )
    };
}

/// As the call `$name`, describes a collective and does `$form` with it. It registers the operation,
/// which is unsafe.
macro_rules! perform {
    (
        $scope:ident, $name:expr, $describe:ident($buffers:ident) [$($op:ident)?] ($($given:expr),*),
        |$comm:ident, $collective:ident| $form:expr
    ) => {
        call!($name, $scope.collectively(
            #[inline(always)]
            |$comm| {
                $(let $op = $op.register()?;)?
                let $collective = describe::$describe($comm, $buffers, $($op.handle(),)? $($given),*)?;
                $form
            }
        ))
    };
}

macro_rules! with_two_buffers {
    ($(
        $(#[$doc:meta])+
        $blocking:ident $name:literal, $start:ident $start_name:literal, $prepare:ident
            ($sent:ident -> $received:ident) [$($op:ident)?] ($($argument:ident: $type:ty),*)
            = $describe:ident($($given:expr),*);
    )+) => {
        impl<L: Level> Comm<L> {$(
            $(#[$doc])+
            #[inline]
            pub fn $blocking<S, R>(
                &self, data: &S, into: &mut R, $($op: impl Op<S::Item>,)? $($argument: $type),*
            ) -> Result<()>
            where
                S: $sent + ?Sized,
                R: BufferMut<Item = S::Item> + $received + ?Sized,
            {
                // SAFETY: the call blocks, only reads `data`, and drops the collective.
                unsafe {
                    let buffers = Buffers::new(Region::of(data), Region::of_mut(into));
                    perform!(
                        self, $name,
                        $describe(buffers) [$($op)?] ($($given),*),
                        |comm, it| comm.run(&it)
                    )
                }
            }
        )+}

        impl<'scope, L: Level> Scope<'scope, '_, L> {$(
            #[doc = form_of!("Starts", $blocking)]
            pub fn $start<S, R>(
                &self, data: S, mut into: R, $($op: impl Op<S::Item> + 'static,)? $($argument: $type),*
            ) -> Result<Request<'scope, (S, R), L>>
            where
                S: Hold<Buffer: $sent> + 'scope,
                R: HoldMut<Item = S::Item, Buffer: $received> + 'scope,
            {
                // SAFETY: the request keeps both, `data` is only read, and an operation borrows nothing.
                unsafe {
                    let buffers = Buffers::new(Region::of(data.buffer()), Region::of_mut(into.buffer_mut()));
                    let raw = perform!(
                        self, $start_name,
                        $describe(buffers) [$($op)?] ($($given),*),
                        |comm, it| comm.start(it)
                    )?;
                    Ok(self.request(raw, (data, into), None))
                }
            }

            #[doc = form_of!("Prepares", $blocking)]
            pub fn $prepare<S, R>(
                &self, data: S, mut into: R, $($op: impl Op<S::Item> + 'static,)? $($argument: $type),*
            ) -> Result<Persistent<'scope, (S, R), L>>
            where
                S: Hold<Buffer: $sent> + 'scope,
                R: HoldMut<Item = S::Item, Buffer: $received> + 'scope,
            {
                // SAFETY: the result keeps both, `data` is only read, and an operation borrows nothing.
                unsafe {
                    let buffers = Buffers::new(Region::of(data.buffer()), Region::of_mut(into.buffer_mut()));
                    let raw = perform!(
                        self, concat!($name, "_init"),
                        $describe(buffers) [$($op)?] ($($given),*),
                        |comm, it| comm.prepare(it)
                    )?;
                    Ok(self.persistent(raw, (data, into), None))
                }
            }
        )+}
    };
}

macro_rules! with_one_buffer {
    ($(
        $(#[$doc:meta])+
        $blocking:ident $name:literal, $start:ident $start_name:literal, $prepare:ident
            ($kind:ident) [$($op:ident)?] ($($argument:ident: $type:ty),*)
            = $describe:ident($($given:expr),*);
    )+) => {
        impl<L: Level> Comm<L> {$(
            $(#[$doc])+
            #[inline]
            pub fn $blocking<S: BufferMut + $kind + ?Sized>(
                &self, data: &mut S, $($op: impl Op<S::Item>,)? $($argument: $type),*
            ) -> Result<()> {
                // SAFETY: the call blocks, and drops the collective.
                unsafe {
                    let buffers = Buffers::in_place(Region::of_mut(data));
                    perform!(
                        self, $name,
                        $describe(buffers) [$($op)?] ($($given),*),
                        |comm, it| comm.run(&it)
                    )
                }
            }
        )+}

        impl<'scope, L: Level> Scope<'scope, '_, L> {$(
            #[doc = form_of!("Starts", $blocking)]
            pub fn $start<S: HoldMut<Buffer: $kind> + 'scope>(
                &self, mut data: S, $($op: impl Op<S::Item> + 'static,)? $($argument: $type),*
            ) -> Result<Request<'scope, S, L>> {
                // SAFETY: the request keeps `data`, and an operation borrows nothing.
                unsafe {
                    let buffers = Buffers::in_place(Region::of_mut(data.buffer_mut()));
                    let raw = perform!(
                        self, $start_name,
                        $describe(buffers) [$($op)?] ($($given),*),
                        |comm, it| comm.start(it)
                    )?;
                    Ok(self.request(raw, data, None))
                }
            }

            #[doc = form_of!("Prepares", $blocking)]
            pub fn $prepare<S: HoldMut<Buffer: $kind> + 'scope>(
                &self, mut data: S, $($op: impl Op<S::Item> + 'static,)? $($argument: $type),*
            ) -> Result<Persistent<'scope, S, L>> {
                // SAFETY: the result keeps `data`, and an operation borrows nothing.
                unsafe {
                    let buffers = Buffers::in_place(Region::of_mut(data.buffer_mut()));
                    let raw = perform!(
                        self, concat!($name, "_init"),
                        $describe(buffers) [$($op)?] ($($given),*),
                        |comm, it| comm.prepare(it)
                    )?;
                    Ok(self.persistent(raw, data, None))
                }
            }
        )+}
    };
}

with_two_buffers! {
    /// Collects every rank's `data` in the root's `into`, in rank order. Elsewhere `into` is not used.
    gather "MPI_Gather", igather "MPI_Igather", gather_init
        (Buffer -> Contiguous) [] (root: impl Into<Root>) = gather(Even, root);
    /// As [`gather`](Self::gather), with a [`Part`] of `into` for each rank.
    gatherv "MPI_Gatherv", igatherv "MPI_Igatherv", gatherv_init
        (Buffer -> Contiguous) [] (parts: &[impl Part], root: impl Into<Root>)
        = gather(parts, root);
    /// Deals the root's `data` out in equal blocks, one to each rank's `into`. Elsewhere `data` is not used.
    scatter "MPI_Scatter", iscatter "MPI_Iscatter", scatter_init
        (Contiguous -> Buffer) [] (root: impl Into<Root>) = scatter(Even, root);
    /// As [`scatter`](Self::scatter), with a [`Part`] of `data` for each rank.
    scatterv "MPI_Scatterv", iscatterv "MPI_Iscatterv", scatterv_init
        (Contiguous -> Buffer) [] (parts: &[impl Part], root: impl Into<Root>)
        = scatter(parts, root);
    /// Collects every rank's `data` in every rank's `into`, in rank order.
    allgather "MPI_Allgather", iallgather "MPI_Iallgather", allgather_init
        (Buffer -> Contiguous) [] () = allgather(Even);
    /// As [`allgather`](Self::allgather), with a [`Part`] of `into` for each rank.
    allgatherv "MPI_Allgatherv", iallgatherv "MPI_Iallgatherv", allgatherv_init
        (Buffer -> Contiguous) [] (parts: &[impl Part]) = allgather(parts);
    /// Sends block `i` of `data` to rank `i`, and receives block `i` of `into` from it.
    alltoall "MPI_Alltoall", ialltoall "MPI_Ialltoall", alltoall_init
        (Contiguous -> Contiguous) [] () = alltoall(Even, Even);
    /// As [`alltoall`](Self::alltoall), with a [`Part`] of each buffer for each rank.
    alltoallv "MPI_Alltoallv", ialltoallv "MPI_Ialltoallv", alltoallv_init
        (Contiguous -> Contiguous) [] (sent: &[impl Part], received: &[impl Part])
        = alltoall(sent, received);
    /// As [`alltoall`](Self::alltoall), with a [`Selection`] of each buffer for each rank.
    alltoallw "MPI_Alltoallw", ialltoallw "MPI_Ialltoallw", alltoallw_init
        (Contiguous -> Contiguous) [] (sent: &[Selection<S::Item>], received: &[Selection<S::Item>])
        = alltoall(sent, received);

    /// Combines the ranks' `data`, element by element, in the root's `into`. Elsewhere `into` is not used.
    reduce "MPI_Reduce", ireduce "MPI_Ireduce", reduce_init
        (Contiguous -> Contiguous) [op] (root: impl Into<Root>) = reduce(root);
    /// Combines the ranks' `data`, element by element, in every rank's `into`.
    allreduce "MPI_Allreduce", iallreduce "MPI_Iallreduce", allreduce_init
        (Contiguous -> Contiguous) [op] () = allreduce();
    /// Combines the ranks' `data`, and deals the result out in equal blocks.
    reduce_scatter_block "MPI_Reduce_scatter_block",
    ireduce_scatter_block "MPI_Ireduce_scatter_block", reduce_scatter_block_init
        (Contiguous -> Contiguous) [op] () = reduce_scatter_block();
    /// Combines the ranks' `data`, and deals the result out, `counts[i]` elements to rank `i`.
    reduce_scatter "MPI_Reduce_scatter", ireduce_scatter "MPI_Ireduce_scatter", reduce_scatter_init
        (Contiguous -> Contiguous) [op] (counts: &[usize]) = reduce_scatter(counts);
    /// Combines the `data` of this rank and all lower ones.
    scan "MPI_Scan", iscan "MPI_Iscan", scan_init
        (Contiguous -> Contiguous) [op] () = scan();
    /// Combines the `data` of all lower ranks. Rank 0's `into` stays as it is.
    exscan "MPI_Exscan", iexscan "MPI_Iexscan", exscan_init
        (Contiguous -> Contiguous) [op] () = exscan();

    /// Sends `data` to each neighbour in the topology, and receives a block of `into` from each. A
    /// grid has two for each axis, the lower first; blocks from beyond its edge stay as they are.
    neighbor_allgather "MPI_Neighbor_allgather",
    ineighbor_allgather "MPI_Ineighbor_allgather", neighbor_allgather_init
        (Buffer -> Contiguous) [] () = neighbor_allgather(Even);
    /// As [`neighbor_allgather`](Self::neighbor_allgather), with a [`Part`] of `into` for each neighbour.
    neighbor_allgatherv "MPI_Neighbor_allgatherv",
    ineighbor_allgatherv "MPI_Ineighbor_allgatherv", neighbor_allgatherv_init
        (Buffer -> Contiguous) [] (parts: &[impl Part]) = neighbor_allgather(parts);
    /// As [`neighbor_allgather`](Self::neighbor_allgather), but each neighbour gets its own block of `data`.
    neighbor_alltoall "MPI_Neighbor_alltoall",
    ineighbor_alltoall "MPI_Ineighbor_alltoall", neighbor_alltoall_init
        (Contiguous -> Contiguous) [] () = neighbor_alltoall(Even, Even);
    /// As [`neighbor_alltoall`](Self::neighbor_alltoall), with a [`Part`] of each buffer for each neighbour.
    neighbor_alltoallv "MPI_Neighbor_alltoallv",
    ineighbor_alltoallv "MPI_Ineighbor_alltoallv", neighbor_alltoallv_init
        (Contiguous -> Contiguous) [] (sent: &[impl Part], received: &[impl Part])
        = neighbor_alltoall(sent, received);
    /// As [`neighbor_alltoall`](Self::neighbor_alltoall), with a [`Selection`] of each buffer for each
    /// neighbour.
    neighbor_alltoallw "MPI_Neighbor_alltoallw",
    ineighbor_alltoallw "MPI_Ineighbor_alltoallw", neighbor_alltoallw_init
        (Contiguous -> Contiguous) [] (sent: &[Selection<S::Item>], received: &[Selection<S::Item>])
        = neighbor_alltoall(sent, received);
}

with_one_buffer! {
    /// Copies the root's `data` to every rank's.
    broadcast "MPI_Bcast", ibroadcast "MPI_Ibcast", broadcast_init
        (Buffer) [] (root: impl Into<Root>) = broadcast(root);

    /// A [`gather`](Self::gather) in which the root's `data` has every rank's block, its own in place
    /// already. Elsewhere `data` is the rank's own block.
    gather_in_place "MPI_Gather", igather_in_place "MPI_Igather", gather_in_place_init
        (Contiguous) [] (root: usize) = gather(Even, root);
    /// As [`gather_in_place`](Self::gather_in_place), with a [`Part`] of the root's `data` for each rank.
    gatherv_in_place "MPI_Gatherv", igatherv_in_place "MPI_Igatherv", gatherv_in_place_init
        (Contiguous) [] (parts: &[impl Part], root: usize) = gather(parts, root);
    /// A [`scatter`](Self::scatter) in which the root keeps its block where it is. Elsewhere `data`
    /// receives the rank's own block.
    scatter_in_place "MPI_Scatter", iscatter_in_place "MPI_Iscatter", scatter_in_place_init
        (Contiguous) [] (root: usize) = scatter(Even, root);
    /// As [`scatter_in_place`](Self::scatter_in_place), with a [`Part`] of the root's `data` for each rank.
    scatterv_in_place "MPI_Scatterv", iscatterv_in_place "MPI_Iscatterv", scatterv_in_place_init
        (Contiguous) [] (parts: &[impl Part], root: usize) = scatter(parts, root);
    /// An [`allgather`](Self::allgather) in which each rank's own block is in place already.
    allgather_in_place "MPI_Allgather", iallgather_in_place "MPI_Iallgather", allgather_in_place_init
        (Contiguous) [] () = allgather(Even);
    /// As [`allgather_in_place`](Self::allgather_in_place), with a [`Part`] for each rank.
    allgatherv_in_place "MPI_Allgatherv", iallgatherv_in_place "MPI_Iallgatherv", allgatherv_in_place_init
        (Contiguous) [] (parts: &[impl Part]) = allgather(parts);
    /// An [`alltoall`](Self::alltoall) in which the block from each rank replaces the one for it.
    alltoall_in_place "MPI_Alltoall", ialltoall_in_place "MPI_Ialltoall", alltoall_in_place_init
        (Contiguous) [] () = alltoall(Even, Even);
    /// As [`alltoall_in_place`](Self::alltoall_in_place), with a [`Part`] for each rank.
    alltoallv_in_place "MPI_Alltoallv", ialltoallv_in_place "MPI_Ialltoallv", alltoallv_in_place_init
        (Contiguous) [] (parts: &[impl Part]) = alltoall(parts, parts);
    /// As [`alltoall_in_place`](Self::alltoall_in_place), with a [`Selection`] for each rank.
    alltoallw_in_place "MPI_Alltoallw", ialltoallw_in_place "MPI_Ialltoallw", alltoallw_in_place_init
        (Contiguous) [] (parts: &[Selection<S::Item>]) = alltoall(parts, parts);

    /// A [`reduce`](Self::reduce) whose result replaces the root's `data`.
    reduce_in_place "MPI_Reduce", ireduce_in_place "MPI_Ireduce", reduce_in_place_init
        (Contiguous) [op] (root: usize) = reduce(root);
    /// An [`allreduce`](Self::allreduce) whose result replaces `data`.
    allreduce_in_place "MPI_Allreduce", iallreduce_in_place "MPI_Iallreduce", allreduce_in_place_init
        (Contiguous) [op] () = allreduce();
    /// A [`reduce_scatter_block`](Self::reduce_scatter_block) that leaves the rank's block at the
    /// start of `data`.
    reduce_scatter_block_in_place "MPI_Reduce_scatter_block",
    ireduce_scatter_block_in_place "MPI_Ireduce_scatter_block", reduce_scatter_block_in_place_init
        (Contiguous) [op] () = reduce_scatter_block();
    /// A [`reduce_scatter`](Self::reduce_scatter) that leaves the rank's share at the start of `data`.
    reduce_scatter_in_place "MPI_Reduce_scatter",
    ireduce_scatter_in_place "MPI_Ireduce_scatter", reduce_scatter_in_place_init
        (Contiguous) [op] (counts: &[usize]) = reduce_scatter(counts);
    /// A [`scan`](Self::scan) whose result replaces `data`.
    scan_in_place "MPI_Scan", iscan_in_place "MPI_Iscan", scan_in_place_init
        (Contiguous) [op] () = scan();
    /// An [`exscan`](Self::exscan) whose result replaces `data`, except on rank 0.
    exscan_in_place "MPI_Exscan", iexscan_in_place "MPI_Iexscan", exscan_in_place_init
        (Contiguous) [op] () = exscan();
}

impl<L: Level> Comm<L> {
    /// Returns once every rank has called it.
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        call!(
            "MPI_Barrier",
            self.collectively(|comm| comm.run(&Collective::Barrier))
        )
    }
}

impl<'scope, L: Level> Scope<'scope, '_, L> {
    #[doc = form_of!("Starts", barrier)]
    pub fn ibarrier(&self) -> Result<Request<'scope, (), L>> {
        let raw = call!(
            "MPI_Ibarrier",
            self.collectively(|comm| comm.start(Collective::Barrier))
        )?;
        // SAFETY: a barrier uses no memory.
        Ok(unsafe { self.request(raw, (), None) })
    }

    #[doc = form_of!("Prepares", barrier)]
    pub fn barrier_init(&self) -> Result<Persistent<'scope, (), L>> {
        let raw = call!(
            "MPI_Barrier_init",
            self.collectively(|comm| comm.prepare(Collective::Barrier))
        )?;
        // SAFETY: a barrier uses no memory.
        Ok(unsafe { self.persistent(raw, (), None) })
    }
}
