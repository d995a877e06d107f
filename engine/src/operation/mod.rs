//! The data of pending requests. The code that acts on it is in [`request`](crate::request).

pub(crate) mod allocation;
pub(crate) mod followers;
pub(crate) mod task;

pub use task::Scope;

use std::any::Any;
use std::sync::Arc;

use oxmpi_ch3::{Envelope, Outcome, SendUntil};
use oxmpi_datatype::Buffer;
use oxmpi_process::{Error, Result};
use slab::Slab;

use self::task::Task;
use crate::status::Status;

/// Stands for an operation until it is completed or freed. It may be stale: every use checks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request(pub(crate) u32);

/// A request that is more than one transfer.
pub(crate) enum Operation {
    Task(Task),
    Persistent(Persistent),
    Generalized(Generalized),
    Watched(Watched),
}

pub(crate) type Operations = Slab<Operation>;

/// A send or a receive whose rank and tag have been checked.
#[derive(Clone, Copy)]
pub enum Step {
    /// A send.
    Send {
        /// The process that it goes to.
        to: u32,
        /// What the receive matches.
        envelope: Envelope,
        /// When it is done.
        until: SendUntil,
    },
    /// A receive of a message that fits this pattern.
    Receive(Envelope),
    /// A send to `MPI_PROC_NULL`.
    ToNobody,
    /// A receive from `MPI_PROC_NULL`.
    FromNobody,
}

/// What each start of a persistent request does.
pub enum Plan {
    /// One send or receive, which starts under the lock.
    Transfer(Step, Buffer),

    /// Anything else, which runs with no lock held.
    Call(Arc<dyn Start>),
}

pub(crate) struct Persistent {
    pub(crate) plan: Plan,
    /// The request of the current start.
    pub(crate) active: Option<Request>,
    /// The call that prepared it, under `mpiexec --check`.
    pub made_by: &'static str,
}

/// An operation that can be started many times.
pub trait Start: Any + Send + Sync {
    /// Starts it. It is given the reference, since cloning an `Arc` takes as long as a short send.
    fn start(self: Arc<Self>) -> Result<Request>;
}

impl<F: Fn() -> Result<Request> + Send + Sync + 'static> Start for F {
    fn start(self: Arc<Self>) -> Result<Request> {
        self()
    }
}

/// The user's side of a generalized request. No lock is held during these calls.
pub trait Callbacks: Send + Sync {
    /// Gives the status of the finished operation, and its failure if any.
    fn query(&self) -> (Status, Result<()>);
    /// Releases what the operation holds.
    fn free(&self) -> Result<()>;
    /// Tries to cancel the operation.
    fn cancel(&self, is_complete: bool) -> Result<()>;
}

pub(crate) struct Generalized {
    pub(crate) callbacks: Arc<dyn Callbacks>,
    pub(crate) is_complete: bool,
    pub(crate) is_freed: bool,
}

/// A request that stands for another, and checks its buffers when the program completes it.
#[derive(Clone)]
pub(crate) struct Watched {
    pub inner: Request,
    pub check: Arc<dyn Check>,
}

/// What `mpiexec --check` verifies at the end of an operation. It is called with no lock held, except
/// for [`Self::description`].
pub trait Check: Send + Sync {
    /// The call that started the operation, until [`Self::finish`] has run.
    fn description(&self) -> Option<String>;

    /// Checks the operation, which is done. Later calls give the same finding. A send or a receive
    /// has an `outcome`.
    fn finish(&self, outcome: Option<Outcome>) -> Option<Error>;
}
