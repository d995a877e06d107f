//! What a crate above the runtime needs in order to run a protocol of its own over a communicator.
//!
//! Its tasks are *services*: they call no user's code, so a thread of the library may run them.

mod failure;
mod memory;

use std::sync::OnceLock;

use bytemuck::Pod;
use oxmpi_ch3::{SendUntil, UnexpectedMessages};
use oxmpi_datatype::Buffer;
use oxmpi_objects::group::Process;
use oxmpi_objects::state;
use oxmpi_process::Result;

use super::task::{self, Scope};
use super::{Completion, Kind, Request};
use crate::comm::{self, Comm};
use crate::engine::HasEngine;
use crate::p2p::{self, Dest, Source, Status, Step, Tag};
use crate::{job, progress, watch};

pub use failure::error_of;
pub use memory::share_memory;
pub use oxmpi_objects::state::{favour_again, favourite};

/// The request of an operation that was over at once.
pub const FINISHED: Request = Request::FINISHED;

static ON_IDLE: OnceLock<fn()> = OnceLock::new();
static ON_END: OnceLock<fn()> = OnceLock::new();

/// Starts a send to a rank. It gives [`FINISHED`] if `data` may be reused already, and the
/// caller must then [flush](crate::flush) if it needs the message to have left.
#[inline]
pub fn send(comm: &Comm, to: usize, tag: i32, data: Buffer) -> Result<Request> {
    let step = Step::send(comm, Dest::Rank(to as i32), tag, SendUntil::Buffered)?;
    let request = step.start(state::lock().engine()?, data)?;
    Ok(match request.kind() {
        Kind::Finished(_) => FINISHED,
        _ => request,
    })
}

/// Starts a receive from a rank, or from any.
#[inline]
pub fn receive(comm: &Comm, from: Option<usize>, tag: i32, into: Buffer) -> Result<Request> {
    let source = from.map_or(Source::Any, |rank| Source::Rank(rank as i32));
    Step::receive(comm, source, Tag::Is(tag))?.start(state::lock().engine()?, into)
}

/// Waits, inside a service, for a request that [`send`] or [`receive`] gave.
#[inline]
pub async fn finish(request: Request) -> Status {
    match request.kind() {
        Kind::Transfer(id) => p2p::completion_of(task::finish(id).await).status,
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

/// A value from each rank of an intracommunicator, in a call of this kind.
pub fn allgather<T: Pod>(comm: &Comm, call: comm::Kind, mine: T) -> Result<Vec<T>> {
    comm.gather_from(comm.group(), mine, |gather| comm.run_for(call, gather))
}

/// Makes progress until `holds` does. It runs under the runtime's lock, so it may only read atomics.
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
        idle();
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
    progress::wake_other_threads();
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
    watch::help(serve_once, |&served| served != Served::Nothing)
}

fn serve_once() -> Result<Served> {
    let moved = {
        let mut state = state::lock();
        let engine = state.engine()?;
        engine.hurry();
        engine.step(None, UnexpectedMessages::Take)
    };
    let served = match (task::run_services(), moved) {
        (true, _) => Served::Service,
        (false, true) => Served::Bytes,
        (false, false) => return Ok(Served::Nothing),
    };
    flush()?;
    progress::wake_other_threads();
    Ok(served)
}

/// Has `hook` called, with no lock held, now and then while a wait or a loop of tests brings
/// nothing. There is one hook, and the first stays.
pub fn on_idle(hook: fn()) {
    ON_IDLE.get_or_init(|| hook);
}

#[inline]
pub(crate) fn idle() {
    if let Some(hook) = ON_IDLE.get() {
        hook();
    }
}

/// Has `hook` called, with no lock held, before the engine stops. There is one, and the first stays.
pub fn on_end(hook: fn()) {
    ON_END.get_or_init(|| hook);
}

pub(crate) fn end() {
    if let Some(hook) = ON_END.get() {
        hook();
    }
}
