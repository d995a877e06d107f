//! Each communicator's rank and size, in a table that is read with no lock, as a signal handler must.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_objects::Handle;
use oxmpi_process::Result;

use super::Comm;

/// By handle, the size in the high half and the rank in the low one, or 0 for a handle not in use.
static TABLE: boxcar::Vec<AtomicU64> = boxcar::Vec::new();

/// Records what `handle` stands for from now on. The caller holds the library's lock.
pub(super) fn publish(handle: Handle<Comm>, comm: Option<&Comm>) {
    let index = handle.index() as usize;
    while TABLE.count() <= index {
        TABLE.push(AtomicU64::new(0));
    }
    let word = comm.map_or(0, |comm| (comm.size() as u64) << 32 | comm.rank() as u64);
    TABLE[index].store(word, Relaxed);
}

/// [`Comm::rank`] and [`Comm::size`]. A signal handler may ask.
#[inline(always)]
pub fn rank_and_size(handle: Handle<Comm>) -> Result<(usize, usize)> {
    match TABLE
        .get(handle.index() as usize)
        .map(|it| it.load(Relaxed))
    {
        Some(word @ 1..) => Ok((word as u32 as usize, (word >> 32) as usize)),
        _ => Err(handle.invalid()),
    }
}
