//! What a running job keeps under the lock.

use oxmpi_ch3::{Id, UnexpectedMessages};
use oxmpi_objects::state::{Guarded, State};
use oxmpi_process::{Result, phase};

use crate::links::{self, Link};
use crate::p2p::buffering::Stall;
use crate::request::follow::Followers;
use crate::request::{Operations, Room};

pub type Device = oxmpi_ch3::Device<Link>;

pub struct Engine {
    pub device: Device,
    /// The requests that are more than one transfer.
    pub operations: Operations,
    /// Tasks that were woken by something other than a transfer.
    pub woken: Vec<u32>,
    /// What the last task to end has left for the next.
    pub room: Option<Room>,
    /// What waits for requests without a call that does.
    pub followers: Followers,
    /// When the pool for unexpected messages grows next.
    pub stall: Stall,
}

impl Engine {
    pub fn new(device: Device) -> Self {
        Self {
            device,
            operations: Operations::default(),
            woken: Vec::new(),
            room: None,
            followers: Followers::default(),
            stall: Stall::default(),
        }
    }

    /// One step of the device. Says whether anything moved.
    #[inline(always)]
    pub fn step(&mut self, awaited: Option<Id>, unexpected: UnexpectedMessages) -> bool {
        (self.device.progress(awaited, unexpected)).unwrap_or_else(|fault| links::fail(&fault))
    }

    /// Makes sure that the next step looks at the networks, which a spinning wait does only now and then.
    #[inline(always)]
    pub fn hurry(&mut self) {
        if let Some(networks) = self.device.link().networks() {
            networks.hurry();
        }
    }

    /// Sends what the networks have held back for batching.
    #[inline(always)]
    pub fn flush(&mut self) {
        if let Some(networks) = self.device.link().networks() {
            networks.flush();
        }
    }

    /// A task that can go on.
    #[inline(always)]
    pub fn next_task(&mut self) -> Option<u32> {
        self.device.next_report().or_else(|| self.woken.pop())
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
