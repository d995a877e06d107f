//! How diagnostics learn what the library is doing.
//!
//! The profile, the deadlock detector, `--check` and MPI_T sit above the code that they observe, and
//! attach here. No method is called on the fast path of a send, a wait or a collective.

use std::any::Any;
use std::sync::OnceLock;

use oxmpi_ch3::{Envelope, Id, TraceEvent};
use oxmpi_objects::group::Process;
use oxmpi_objects::state;
use oxmpi_process::Result;
use oxmpi_sys::doorbell::Armed;

use crate::engine::HasEngine;
use crate::operation::Request;

/// Is told what happens. The default methods do nothing.
pub trait Observer: Sync {
    /// A wait on this thread has stopped spinning, and is about to yield its core.
    fn wait_yields(&self) {}

    /// A wait on this thread has found nothing to do for long enough to start sleeping.
    fn wait_starts_sleeping(&self) {}

    /// Must call `sleep` once. The sleep is short, unless it is given a doorbell that can end it.
    fn around_sleep(&self, _awaited: Awaited, sleep: &mut dyn FnMut(Option<Armed<'_>>)) {
        sleep(None);
    }

    /// Whether the deadlock detector has found, since the last call, that no rank can go on.
    fn is_job_stuck(&self) -> bool {
        false
    }

    /// The library starts a step of progress that no call of the program is waiting for, or queues work for
    /// its progress thread.
    fn background_step_begins(&self) {}

    /// That step is over. `has_acted` says whether it changed anything.
    fn background_step_ends(&self, _has_acted: bool) {}

    /// Under `mpiexec --check`, the program is sending a message to this process. The lock is held.
    fn checked_send(&self, _to: Process) {}

    /// What to keep in a new communicator.
    fn data_for_comm(&self) -> Option<Box<dyn Any + Send + Sync>> {
        None
    }

    /// A communicator has got its handle. Its type belongs to a crate above this one.
    fn comm_created(&self, _comm: &dyn Any) {}

    /// A communicator is about to lose its handle.
    fn comm_freed(&self, _comm: &dyn Any) {}

    /// Whether blocking collectives must stay on their slow path, which calls the next two methods.
    fn watches_collectives(&self) -> bool {
        false
    }

    /// This rank enters a blocking collective. It gives a time if it wants to hear of the end.
    fn collective_begins(&self, _comm: &dyn Any) -> Option<u64> {
        None
    }

    /// This rank leaves the collective with this tag, which it entered at the time `entry`.
    fn collective_ends(&self, _comm: &dyn Any, _tag: u32, _entry: u64) {}
}

/// What would end a wait.
#[derive(Clone, Copy)]
pub enum Awaited<'a> {
    /// The caller has not said.
    Unknown,
    /// The end of this transfer.
    Transfer(Id),
    /// The end of any of these requests.
    Requests(&'a dyn Fn() -> Vec<Request>),
    /// A message that fits this pattern.
    Message(&'a Envelope),
    /// The other members of a collective in shared memory.
    Round(&'a dyn Round),
    /// A socket to another job.
    OtherJob,
}

/// One round of a collective in shared memory.
pub trait Round {
    /// The context of the collective.
    fn context(&self) -> u64;
    /// The members that have not arrived.
    fn absent(&self) -> Vec<Process>;
}

static OBSERVER: OnceLock<&dyn Observer> = OnceLock::new();

/// Attaches the observer. There is one, and the first stays.
pub fn attach(observer: &'static dyn Observer) {
    OBSERVER.get_or_init(|| observer);
}

/// The observer, or one that does nothing.
#[inline]
pub fn get() -> &'static dyn Observer {
    struct Nobody;
    impl Observer for Nobody {}
    OBSERVER.get().copied().unwrap_or(&Nobody)
}

/// Has the device call `hook`, under the lock, for each message that it sends and each that ends a wait.
pub fn trace_messages(hook: fn(TraceEvent)) -> Result<()> {
    state::lock().engine()?.device.set_trace_hook(hook);
    Ok(())
}

/// Runs `sleep` through [`Observer::around_sleep`], and gives its result.
pub(crate) fn around_sleep<R>(
    awaited: Awaited,
    mut sleep: impl FnMut(Option<Armed<'_>>) -> R,
) -> R {
    let mut result = None;
    get().around_sleep(awaited, &mut |bell| result = Some(sleep(bell)));
    result.expect("an observer lets the thread sleep")
}

/// Runs a `step` of progress that no call of the program is waiting for, and tells the observer.
pub(crate) fn background_step<R>(
    step: impl FnOnce() -> Result<R>,
    has_acted: impl FnOnce(&R) -> bool,
) -> Result<R> {
    let observer = get();
    observer.background_step_begins();
    let result = step();
    observer.background_step_ends(result.as_ref().is_ok_and(has_acted));
    result
}
