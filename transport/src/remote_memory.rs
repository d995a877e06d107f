//! Access to another process's memory by the network's adapter, with no help from that process.

use crate::{BodyId, Peer};

/// Names memory of this process that a network has registered.
pub type RegionId = u32;

/// Names a peer's region that a network can reach.
pub type RemoteId = u32;

/// Which way an [`Access`] moves its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To the peer.
    Put,
    /// From the peer.
    Get,
}

/// A put or a get.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// Which of the two it is.
    pub direction: Direction,
    /// The peer's region.
    pub remote: RemoteId,
    /// Where in that region the bytes start.
    pub offset: usize,
}

/// Remote direct memory access (RDMA). The owner of some memory registers it, and gives its key to the
/// peers, which attach it. Accesses are not ordered, among themselves or with frames.
#[expect(unsafe_code, reason = "it only declares what callers promise")]
pub trait RemoteMemory {
    /// Lets whoever has the returned key access `len` bytes, which must be above 0. `None` means that the
    /// adapter cannot, as when too much memory is pinned.
    ///
    /// # Safety
    /// Until the region is deregistered or the network is dropped, the memory must stay valid, and may
    /// change at any time.
    unsafe fn register(&mut self, start: *mut u8, len: usize) -> Option<(RegionId, Vec<u8>)>;

    /// Ends a region, which no peer accesses any more.
    fn deregister(&mut self, region: RegionId);

    /// Prepares to access a region of `peer`. `None` means that this network cannot.
    ///
    /// # Safety
    /// The key must be one that this kind of network gave that peer.
    unsafe fn attach(&mut self, peer: Peer, key: &[u8]) -> Option<RemoteId>;

    /// Undoes [`Self::attach`], once the accesses have ended.
    fn detach(&mut self, remote: RemoteId);

    /// Starts an access of `len` bytes, which must be above 0. [`Sink::moved`](crate::Sink::moved) returns
    /// `body_id` once it is complete at both ends. The next poll reports any failure.
    ///
    /// # Safety
    /// The region must be attached for `peer`, and hold the bytes. The memory at `own` is the network's
    /// until the body id comes back or the network is dropped.
    unsafe fn access(
        &mut self,
        peer: Peer,
        access: Access,
        own: *mut u8,
        len: usize,
        body_id: BodyId,
    );
}
