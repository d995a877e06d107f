//! The keys with which an adapter reaches the members' parts.

use std::sync::Arc;

use oxmpi_runtime::Result;
use oxmpi_runtime::coll::Collective;
use oxmpi_runtime::comm::{self, Comm, Kind};
use oxmpi_runtime::request::service::{self, remote_memory};
use remote_memory::RegionId;

/// A window's registered part, and the keys of all the members' parts.
pub(crate) struct Keys {
    pub own: Option<RegionId>,
    /// It is 0 for a member with no key.
    lengths: Vec<usize>,
    /// Each key has the room of the longest.
    bytes: Vec<u8>,
}

impl Keys {
    /// Every member calls this. One whose adapter cannot register its part is reached by messages.
    ///
    /// # Safety
    /// The part must stay valid until it is deregistered, or the end of MPI.
    pub unsafe fn exchange(comm: &Arc<Comm>, base: *mut u8, size: usize) -> Result<Self> {
        // SAFETY: the caller guarantees the memory, and epochs keep the program's accesses apart from others'.
        let (own, key) = unsafe { remote_memory::register(base, size) }.unzip();
        let mut key = key.unwrap_or_default();
        let mut exchange = || {
            let lengths = service::allgather(comm, Kind::Window, key.len())?;
            key.resize(lengths.iter().copied().max().unwrap_or(0), 0);
            let mut bytes = vec![0; key.len() * lengths.len()];
            // SAFETY: the call blocks until the collective is over.
            let gather =
                unsafe { Collective::allgather(comm::lend(&mut key), comm::lend(&mut bytes)) };
            comm.run_for(Kind::Window, &gather)?;
            Ok(Self {
                own,
                lengths,
                bytes,
            })
        };
        exchange().inspect_err(|_| own.into_iter().for_each(remote_memory::deregister))
    }

    pub fn of(&self, rank: usize) -> &[u8] {
        &self.bytes[rank * (self.bytes.len() / self.lengths.len())..][..self.lengths[rank]]
    }
}
