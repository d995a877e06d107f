//! The device and the pending requests, which are behind the lock.

use std::time::{Duration, Instant};

use oxmpi_ch3::{Id, UnexpectedMessages};
use oxmpi_objects::state::{self, Guarded, State};
use oxmpi_process::{Result, abort, member, phase};
use oxmpi_sys::float_mode::FloatMode;
use oxmpi_transport::{Fault, Switch};
use oxmpi_transport_shm::{Pending, ShmLink};

use crate::operation::Operations;
use crate::operation::allocation::Allocation;
use crate::operation::followers::Followers;

/// Shared memory, with any networks beside it.
pub type Link = Switch<ShmLink>;
/// The CH3 device over that link.
pub type Device = oxmpi_ch3::Device<Link>;

/// Everything that is in flight in this process.
pub struct Engine {
    /// It matches messages and moves their bytes.
    pub device: Device,
    /// The requests that are more than one transfer.
    pub(crate) operations: Operations,
    /// Tasks that were woken by something other than a transfer.
    pub(crate) woken: Vec<u32>,
    /// The memory of the last task that ended, for the next to reuse.
    pub(crate) allocation: Option<Allocation>,
    /// The futures and buffers that wait for requests.
    pub(crate) followers: Followers,
    /// When the pool for unexpected messages grows next.
    pub(crate) stall: Stall,
    /// What the host's other ranks have been told is pending.
    pub(crate) published: Pending,
    /// Whether a long receive has been posted since the progress thread last took over the networks.
    pub(crate) expects_long_message: bool,
    /// How many unfinished collectives the progress thread may run.
    pub(crate) background_collectives: usize,
    /// How many services are unfinished.
    pub(crate) services: usize,
    /// The floating-point controls of the thread that last started a collective or a part of one.
    pub(crate) float_mode: Option<FloatMode>,
    pub(crate) has_asked_for_thread: bool,
}

impl Engine {
    pub(crate) fn new(device: Device) -> Self {
        Self {
            device,
            operations: Operations::default(),
            woken: Vec::new(),
            allocation: None,
            followers: Followers::default(),
            stall: Stall::default(),
            published: Pending::default(),
            expects_long_message: false,
            background_collectives: 0,
            services: 0,
            float_mode: None,
            has_asked_for_thread: false,
        }
    }

    /// One step of the device. Says whether anything moved.
    #[inline(always)]
    pub(crate) fn step(&mut self, awaited: Option<Id>, unexpected: UnexpectedMessages) -> bool {
        (self.device.progress(awaited, unexpected)).unwrap_or_else(|fault| fail(&fault))
    }

    /// Makes sure that the next step looks at the networks, which a spinning wait does only now and then.
    #[inline(always)]
    pub(crate) fn poll_networks_next(&mut self) {
        if let Some(networks) = self.device.link().networks() {
            networks.hurry();
        }
    }

    /// Sends what the networks have held back for batching.
    #[inline(always)]
    pub(crate) fn flush(&mut self) {
        if let Some(networks) = self.device.link().networks() {
            networks.flush();
        }
    }

    /// Has the progress thread round its part of reductions as the calling thread would.
    #[inline(always)]
    pub fn note_float_mode(&mut self) {
        self.float_mode = Some(FloatMode::current());
    }

    /// Whether a task is waiting to be run, having been woken by something other than a transfer.
    pub fn has_woken_tasks(&self) -> bool {
        !self.woken.is_empty()
    }

    /// A task that can go on.
    #[inline(always)]
    pub(crate) fn next_task(&mut self) -> Option<u32> {
        self.device.next_report().or_else(|| self.woken.pop())
    }
}

/// Runs a part of the program's reductions on the progress thread, under the program's `mode`.
pub(crate) fn with_float_mode<R>(mode: Option<FloatMode>, reduce: impl FnOnce() -> R) -> R {
    match mode {
        // SAFETY: the same code runs under these controls on the program's own thread.
        Some(mode) => unsafe { mode.apply_to(reduce) },
        None => reduce(),
    }
}

/// Present while the process is in its job.
static ENGINE: Guarded<Option<Engine>> = Guarded::new(None);

/// Reaches the engine from the lock.
pub(crate) trait HasEngine {
    /// The engine, or `None` if MPI is not running.
    fn running_engine(&mut self) -> Option<&mut Engine>;

    /// The engine, or an error that says why there is none.
    #[inline(always)]
    fn engine(&mut self) -> Result<&mut Engine> {
        self.running_engine().ok_or_else(phase::not_running)
    }
}

impl HasEngine for State {
    #[inline(always)]
    fn running_engine(&mut self) -> Option<&mut Engine> {
        ENGINE.get_mut(self).as_mut()
    }
}

/// The engine, for reading, or `None` if MPI is not running.
#[inline(always)]
pub fn get(state: &State) -> Option<&Engine> {
    ENGINE.get(state).as_ref()
}

/// Installs or removes the engine, and gives the one that was there.
pub(crate) fn replace(state: &mut State, engine: Option<Engine>) -> Option<Engine> {
    std::mem::replace(ENGINE.get_mut(state), engine)
}

/// A time in which senders have waited for the pool, and this rank has received nothing.
#[derive(Default)]
pub(crate) struct Stall {
    pub(crate) received: u64,
    pub(crate) next_growth: Option<Instant>,
}

/// Ends the job over a link's fault.
#[cold]
pub(crate) fn fail(fault: &Fault) -> ! {
    // If the peer has died, the launcher knows why, and its message should be the first.
    std::thread::sleep(Duration::from_millis(500));
    abort::fail(fault)
}

/// The engine, for changing, or `None` if MPI is not running.
///
/// # Safety
/// The caller must not retire or abandon a transfer that it did not start. The owner of a transfer
/// relies on its request to know when the buffer is free.
#[inline(always)]
pub unsafe fn get_mut(state: &mut State) -> Option<&mut Engine> {
    state.running_engine()
}

/// Reads the link under the lock, if MPI is running.
pub fn inspect_link<R>(read: impl FnOnce(&Link) -> R) -> Option<R> {
    Some(read(state::lock().running_engine()?.device.link()))
}

/// Prefetches the cache line that the next send writes, while the caller works out what to send.
#[inline(always)]
pub fn expect_send() {
    if let Some(engine) = state::lock().running_engine() {
        engine.device.link().intra_node().expect_send();
    }
}

/// Leaves a child with no engine, so that it can still ask its rank but cannot communicate.
pub fn disown_if_child() {
    if member::is_child() {
        // Closing the links would tell the peers that the rank has gone.
        std::mem::forget(replace(&mut state::lock(), None));
    }
}
