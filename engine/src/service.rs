//! Progress for a crate that runs a protocol of its own, such as windows or files.
//!
//! Its tasks are *services*. They call no user's code, so the progress thread may run them.

use oxmpi_objects::group::Process;
use oxmpi_objects::state;
use oxmpi_process::Result;
use oxmpi_sys::doorbell::Doorbell;

use crate::engine::HasEngine;
use crate::operation::{Request, Scope};
use crate::request::{Kind, task};
use crate::status::{Completion, Status, completion_of};
use crate::{callbacks, idle, job, progress};

pub use crate::background::services::Polling;
pub use crate::background::start as start_progress_thread;
pub use crate::background::{advance_collectives, work};
pub use crate::job::wake_other_threads as wake_own_threads;
pub use crate::progress::poll;
pub use crate::start::publish_pending;

/// The request of an operation that was over at once.
pub const FINISHED: Request = Request::FINISHED;

/// Waits, inside a service, for a request that is one send or receive.
#[inline]
pub async fn finish(request: Request) -> Status {
    match request.kind() {
        // SAFETY: the transfer is this request's.
        Kind::Transfer(id) => completion_of(unsafe { task::finish(id) }.await).status,
        Kind::Finished(status) => status,
        Kind::Operation(_) => unreachable!("a send or a receive is one transfer"),
    }
}

/// Starts a service, which runs until it first has to wait.
pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Result<Request> {
    spawn_request(async {
        work.await;
        Completion::of(Status::EMPTY)
    })
}

/// The same, for a request that is given to the program, and so reports a status or an error.
pub fn spawn_request(work: impl Future<Output = Completion> + Send + 'static) -> Result<Request> {
    task::spawn(Scope::Service, work)
}

/// Makes progress until `holds` does. It runs under the library's lock, so it may only read atomics.
/// Whoever makes it hold must then [`wake`] this process.
#[inline]
pub fn wait_until(mut holds: impl FnMut() -> bool) -> Result<()> {
    progress::wait_until(None, |_| Ok(holds().then_some(())))
}

/// Makes progress for a call whose loop may well be doing useful work. It yields only in an oversubscribed job.
#[inline(never)]
pub fn keep_up() -> Result<()> {
    if !progress::catch_up()? {
        callbacks::IDLE.run();
        if job::is_oversubscribed() {
            idle::rest_between_tests();
        }
    }
    Ok(())
}

/// Sends what the networks have held back for batching, for a call that may not go on to wait.
#[inline]
pub fn flush() -> Result<()> {
    state::lock().engine()?.flush();
    Ok(())
}

fn doorbell_of(process: Process) -> Option<&'static Doorbell> {
    let job = job::current()?;
    Some(job.links.bell.segment.doorbell(job.place_of(process)?))
}

/// Has the waiting threads of an intra-node process look again.
pub fn wake(process: Process) {
    if let Some(doorbell) = doorbell_of(process) {
        doorbell.ring();
    }
}

/// Has the progress thread of an intra-node process run its services. Nothing happens if that process
/// has not started the thread, or is in another network namespace.
pub fn wake_progress_thread(process: Process) {
    doorbell_of(process).map(Doorbell::wake_listener);
}
