//! Makes sure that a send has left this process before the program sees it complete.
//!
//! A network batches short frames, and keeps those for a connection that is still being made. They
//! would be late if the rank then computed, and lost if it stopped or aborted. Nonblocking sends are
//! batched only until a call completes one.
//!
//! A call waits only for its own peers, since another's socket may stay full while that computes.

use oxmpi_objects::group::Process;
use oxmpi_objects::state::{self, State};
use oxmpi_process::Result;
use oxmpi_transport::{Batch, Networks, Peer};

use crate::engine::HasEngine;
use crate::{job, links, progress};

fn networks(state: &mut State) -> Option<&mut Networks> {
    state.running_engine()?.device.link().networks()
}

/// Flushes the networks, and says whether every complete send has left.
#[inline(always)]
pub fn try_all() -> bool {
    #[inline(never)]
    fn under_lock() -> bool {
        networks(&mut state::lock()).is_none_or(|networks| networks.try_flush(|_| true))
    }
    !links::has_networks() || under_lock()
}

#[cold]
#[inline(never)]
fn wait(chosen: &dyn Fn(Batch) -> bool) -> Result<()> {
    progress::wait_until(None, |state| {
        let is_done = networks(state).is_none_or(|networks| networks.try_flush(chosen));
        Ok(is_done.then_some(()))
    })
}

/// Returns once the `chosen` batches have left.
#[inline(always)]
pub(crate) fn batches(chosen: impl Fn(Batch) -> bool) -> Result<()> {
    match try_all() {
        true => Ok(()),
        false => wait(&chosen),
    }
}

/// Returns once the complete sends to the `chosen` processes have left.
#[inline(always)]
pub fn to(chosen: impl Fn(Process) -> bool) -> Result<()> {
    batches(move |batch| chosen(batch.peer as Process))
}

/// The same for a call such as `MPI_Bsend`, which must not wait for `process` to call MPI.
pub fn locally(process: Process) -> Result<()> {
    batches(|batch| batch.peer == process as Peer && !batch.is_blocked)
}

/// Waits until every send of this process is over.
pub fn all_sends() -> Result<()> {
    progress::wait_until(None, |state| {
        let device = &state.engine()?.device;
        Ok((!device.has_queued() && !device.is_sending(|_, _| true)).then_some(()))
    })
}

/// Waits for what the networks must send before they close. The last frames of a barrier may still
/// be queued, and other jobs may still be receiving from this one.
pub fn before_leaving() -> Result<()> {
    let size = job::running()?.size;
    progress::wait_until(None, |state| {
        let device = &mut state.engine()?.device;
        let is_busy = device.link().networks().is_some()
            && (device.has_queued() || device.is_sending(|peer, _| peer >= size));
        Ok((!is_busy).then_some(()))
    })
}
