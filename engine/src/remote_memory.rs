//! Puts and gets by a network's adapter, for windows.
//!
//! A key starts with the name of its transport, since two hosts may not have opened the same one.

use oxmpi_datatype::Buffer;
use oxmpi_objects::group::Process;
use oxmpi_objects::state;
use oxmpi_process::{Result, error};
pub use oxmpi_transport::{Access, Direction, RegionId, RemoteId};
use oxmpi_transport::{Networks, Peer};

use crate::engine::HasEngine;
use crate::links;
use crate::operation::Request;

fn with_networks<R>(action: impl FnOnce(&mut Networks) -> Option<R>) -> Option<R> {
    action(state::lock().running_engine()?.device.link().networks()?)
}

/// Whether some network of this process has an adapter that reaches memory.
pub fn is_available() -> bool {
    links::has_networks() && with_networks(|it| it.remote_memory().map(drop)).is_some()
}

/// Lets whoever has the returned key access some bytes, if the adapter can.
///
/// # Safety
/// Until [`deregister`] or the end of MPI, the memory must stay valid, and may change at any time.
pub unsafe fn register(start: *mut u8, len: usize) -> Option<(RegionId, Vec<u8>)> {
    with_networks(|networks| {
        let (transport, memory) = networks.remote_memory().filter(|_| len > 0)?;
        // SAFETY: the caller guarantees the memory.
        let (region, key) = unsafe { memory.register(start, len) }?;
        Some((region, [transport.as_bytes(), b"\0", &key].concat()))
    })
}

/// Ends a region, which no peer accesses any more.
pub fn deregister(region: RegionId) {
    with_networks(|networks| {
        networks
            .remote_memory()
            .map(|(_, it)| it.deregister(region))
    });
}

/// Prepares to access a region of an inter-node process, if the network that reaches it can.
///
/// # Safety
/// The key must be one that [`register`] gave that process.
pub unsafe fn attach(process: Process, key: &[u8]) -> Option<RemoteId> {
    with_networks(|networks| {
        let (transport, memory) = networks.remote_memory_of(process as Peer)?;
        let key = key
            .strip_prefix(transport.as_bytes())?
            .strip_prefix(b"\0")?;
        // SAFETY: the same transport made the key.
        unsafe { memory.attach(process as Peer, key) }
    })
}

/// Undoes [`attach`].
///
/// # Safety
/// No access to the region may be under way.
pub unsafe fn detach(process: Process, remote: RemoteId) {
    with_networks(|it| {
        it.remote_memory_of(process as Peer)
            .map(|(_, it)| it.detach(remote))
    });
}

/// Starts an access of as many bytes as `own` has. The request ends once that is complete at both ends.
///
/// # Safety
/// The region must be attached for `process`, and hold the bytes.
pub unsafe fn start(process: Process, access: Access, own: &Buffer) -> Result<Request> {
    let mut state = state::lock();
    // SAFETY: the caller guarantees the region.
    let id = unsafe { state.engine()?.device.access(process as Peer, access, own) };
    let id = id.ok_or_else(|| error!(Intern, "the adapter cannot access that buffer"))?;
    // SAFETY: the transfer has just been started.
    Ok(unsafe { Request::of_transfer(id) })
}
