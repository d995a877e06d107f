//! What the algorithms need from the layer below.
#![allow(unsafe_code)]

use std::ops::Range;

use oxmpi_datatype::{Buffer, ReduceOnReceive};
use smallvec::SmallVec;

use crate::inlined;
use crate::tuning::{ByMedium, USUAL_CORE_CACHE, WINDOW};

/// One rank's messages for one collective call. They are ordered for each pair of ranks.
///
/// The exchange records errors itself, so algorithms cannot fail.
///
/// # Safety
/// The memory behind a buffer is valid only until its transfer has been awaited, and must not be
/// touched after that. The rank, the size and the shared area must not change, and the rank must be
/// below the size.
pub unsafe trait Exchange {
    /// A send or receive in flight. All of them progress while any one is awaited.
    type Transfer;
    /// The type of its shared area, or [`NoArea`]. Naming it lets the compiler see that futures are `Send`.
    type Area: SharedArea;

    /// This process's rank in its own group.
    fn rank(&self) -> usize;
    /// How many ranks the exchange reaches.
    fn size(&self) -> usize;
    /// Whether ranks outnumber cores. Equal on all ranks of a host.
    fn oversubscribed(&self) -> bool;
    /// The bytes in a core's own cache. Ranks may differ.
    fn core_cache(&self) -> usize {
        USUAL_CORE_CACHE
    }
    /// Whether the order of a reduction must be the one that it would have on one host. Equal on all ranks.
    fn is_reproducible(&self) -> bool {
        false
    }
    /// Whether the ranks are on several hosts. It is true only of the subgroups that
    /// [`run_across`](crate::run_across) makes.
    #[inline(always)]
    fn networked(&self) -> bool {
        false
    }
    /// Starts a send.
    fn send(&self, to: usize, data: &Buffer) -> Self::Transfer;
    /// Starts a receive.
    fn receive(&self, from: usize, into: &Buffer) -> Self::Transfer;
    /// Starts a receive that reduces the arriving data with the operand of `reduction`, into
    /// `into`. That must be contiguous, and may be the operand itself.
    fn receive_reducing(
        &self,
        from: usize,
        into: &Buffer,
        reduction: ReduceOnReceive,
    ) -> Self::Transfer;
    /// Waits for a transfer to end.
    fn wait(&self, transfer: Self::Transfer) -> impl Future<Output = ()>;
    /// Waits for a receive whose message may be empty, and gives the length of the message.
    fn wait_for_length(&self, receive: Self::Transfer) -> impl Future<Output = usize>;
    /// Records that data which did not come by `receive`, such as through the shared area, had an
    /// unexpected length.
    fn misfit(&self, from: usize, arrived: usize, room: usize);
    /// The shared-memory collective area of [some ranks of this host](crate::Hosts::area_ranks), with their
    /// slots in rank order. For a given call, either all of them have it or none does. Likewise all or none
    /// ask for it, and only in a call that would use it, so an exchange may wait until then to make
    /// one.
    fn area(&self) -> Option<&Self::Area>;
}

/// Shared memory with one slot for each rank, double-buffered by round.
///
/// # Safety
/// Each pointer must be valid for `capacity` bytes, for as long as its method says. No other rank
/// may touch this rank's slot for the coming round, or write to a slot of the last completed round.
pub unsafe trait SharedArea {
    /// Bytes in a slot: at least 48, and 64 more for each rank. The first 48 share the cache
    /// line of the slot's flag, and the next byte is 64-aligned.
    fn capacity(&self) -> usize;
    /// This rank's slot for the coming round.
    fn mine(&self) -> *mut u8;
    /// Copies `data` to offset `at` of that slot.
    fn fill(&self, at: usize, data: &Buffer);
    /// Runs one round: publishes this rank's slot, and waits until every rank has published its
    /// own.
    fn meet(&self) -> impl Future<Output = ()>;
    /// Some bytes of a rank's slot of the last completed round. They are valid until this rank
    /// starts the next.
    fn theirs(&self, rank: usize, bytes: Range<usize>) -> *const u8;
}

/// The area type of an exchange that never has a shared area.
#[derive(Debug)]
pub enum NoArea {}

// SAFETY: there is no such value.
unsafe impl SharedArea for NoArea {
    fn capacity(&self) -> usize {
        match *self {}
    }
    fn mine(&self) -> *mut u8 {
        match *self {}
    }
    fn fill(&self, _: usize, _: &Buffer) {
        match *self {}
    }
    async fn meet(&self) {
        match *self {}
    }
    fn theirs(&self, _: usize, _: Range<usize>) -> *const u8 {
        match *self {}
    }
}

impl ByMedium {
    #[inline(always)]
    pub fn on(self, x: &impl Exchange) -> usize {
        if x.networked() {
            self.network
        } else {
            self.memory
        }
    }
}

/// Transfers in flight. Up to one window of them is held without allocating.
pub(crate) type Pending<T> = SmallVec<[T; 2 * WINDOW.memory]>;

#[inline(always)]
pub(crate) fn wait_all<X: Exchange>(
    x: &X,
    pending: &mut Pending<X::Transfer>,
) -> impl Future<Output = ()> {
    inlined(
        #[inline(always)]
        async move {
            while let Some(transfer) = pending.pop() {
                x.wait(transfer).await;
            }
        },
    )
}

#[inline]
pub(crate) fn send(x: &impl Exchange, to: usize, data: &Buffer) -> impl Future<Output = ()> {
    x.wait(x.send(to, data))
}

#[inline]
pub(crate) fn receive(x: &impl Exchange, from: usize, into: &Buffer) -> impl Future<Output = ()> {
    x.wait(x.receive(from, into))
}

#[inline]
pub(crate) async fn send_receive(
    x: &impl Exchange,
    to: usize,
    data: &Buffer,
    from: usize,
    into: &Buffer,
) {
    let receiving = x.receive(from, into);
    send(x, to, data).await;
    x.wait(receiving).await;
}

/// Copies as a message would be received: what does not fit is dropped, and a difference in length
/// is reported.
#[inline]
pub(crate) fn deliver(x: &impl Exchange, from: usize, data: &Buffer, into: &Buffer) {
    if data.len() != into.len() {
        x.misfit(from, data.len(), into.len());
    }
    into.copy_from(data);
}
