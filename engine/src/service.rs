//! Progress for a crate that runs a protocol of its own, such as windows or files.
//!
//! Its tasks are *services*. They call no user's code, so a progress thread may run them.

use oxmpi_ch3::UnexpectedMessages;
use oxmpi_objects::group::Process;
use oxmpi_objects::state;
use oxmpi_process::Result;

use crate::engine::HasEngine;
use crate::operation::{Request, Scope};
use crate::request::{Kind, task};
use crate::status::{Completion, Status, completion_of};
use crate::{callbacks, job, observer, progress};

pub use oxmpi_objects::state::{favour_again, favourite};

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
    task::spawn(Scope::Service, async {
        work.await;
        Completion::of(Status::EMPTY)
    })
}

/// Makes progress until `holds` does. It runs under the library's lock, so it may only read atomics.
/// Whoever makes it hold must then [`wake`] this process.
#[inline]
pub fn wait_until(mut holds: impl FnMut() -> bool) -> Result<()> {
    progress::wait_until(None, |_| Ok(holds().then_some(())))
}

/// Makes progress for a test whose answer is "not yet".
pub fn poll() -> Result<()> {
    progress::poll()
}

/// Makes progress for a call whose loop may well be doing useful work. It yields only in an oversubscribed job.
#[inline(never)]
pub fn keep_up() -> Result<()> {
    if !progress::catch_up()? {
        callbacks::IDLE.run();
        if job::is_oversubscribed() {
            std::thread::yield_now();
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

/// Has the waiting threads of an intra-node process look again.
pub fn wake(process: Process) {
    if let Some(job) = job::current()
        && let Some(place) = job.place_of(process)
    {
        job.links.bell.segment.doorbell(place).ring();
    }
}

/// Has this process's waiting threads look again.
#[inline]
pub fn wake_own_threads() {
    job::wake_other_threads();
}

/// What [`serve`] got done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Served {
    /// Nothing.
    Nothing,
    /// Bytes moved, perhaps for the program's own messages.
    Bytes,
    /// A service ran.
    Service,
}

/// One step of progress for a thread of the library. It leaves other tasks to the program's threads.
pub fn serve() -> Result<Served> {
    observer::background_step(serve_once, |&served| served != Served::Nothing)
}

fn serve_once() -> Result<Served> {
    let moved = {
        let mut state = state::lock();
        let engine = state.engine()?;
        engine.poll_networks_next();
        engine.step(None, UnexpectedMessages::Take)
    };
    let served = match (task::run_services(), moved) {
        (true, _) => Served::Service,
        (false, true) => Served::Bytes,
        (false, false) => return Ok(Served::Nothing),
    };
    flush()?;
    job::wake_other_threads();
    Ok(served)
}
