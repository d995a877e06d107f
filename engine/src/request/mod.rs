//! Requests: operations that finish after the call that starts them.

mod around;
mod destination;
mod follow;
mod generalized;
mod persistent;
mod source;
mod step;
pub mod task;
mod watched;

use oxmpi_ch3::Id;
use oxmpi_objects::handle::INDEX_LIMIT;
use oxmpi_objects::state;
use oxmpi_process::{Error, Result, ensure, error};

use crate::engine::{Device, Engine, HasEngine};
use crate::job;
use crate::operation::{Operation, Request, Scope};
use crate::status::{Completion, RequestState, Status, completion_of};

pub use source::{Source, is_any_left_to_user, leaks};

/// What a request's index says. A plain send or receive is the device's transfer and nothing more.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Transfer(Id),
    Operation(usize),
    Finished(Status),
}

/// How far a request has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// A persistent request that has not been started.
    Inactive,
    /// Still under way.
    Pending,
    /// Ready to be completed.
    Done,
}

impl Request {
    /// An operation that was over at once, such as a short send within the host.
    pub const FINISHED: Self = Self(1);
    /// A receive from `MPI_PROC_NULL`.
    pub const FROM_NOBODY: Self = Self(3);

    /// The request with this index.
    ///
    /// # Safety
    /// Only the request's owner may complete, free or start it, since its buffers last until then.
    ///
    /// ```compile_fail,E0133
    /// oxmpi_engine::operation::Request::from_index(0).free();
    /// ```
    #[inline(always)]
    pub const unsafe fn from_index(index: u32) -> Self {
        Self(index)
    }

    /// Its index, which is below [`INDEX_LIMIT`].
    #[inline(always)]
    pub const fn index(self) -> u32 {
        self.0
    }

    /// The request that is this one transfer.
    ///
    /// # Safety
    /// The caller must have started the transfer, and not yet retired it.
    #[inline(always)]
    pub unsafe fn of_transfer(id: Id) -> Self {
        Self(id.0 << 1)
    }

    const fn of_operation(key: usize) -> Self {
        Self(key as u32 * 2 + 5)
    }

    #[inline(always)]
    pub(crate) fn kind(self) -> Kind {
        match self {
            Self(index) if index.is_multiple_of(2) => Kind::Transfer(Id(index / 2)),
            Self::FINISHED => Kind::Finished(Status::EMPTY),
            Self::FROM_NOBODY => Kind::Finished(Status::FROM_NOBODY),
            _ if self.names_a_batch() => Kind::Finished(Status::EMPTY),
            Self(index) => Kind::Operation((index as usize - 5) / 2),
        }
    }

    /// Refuses a new request once `pending` of its kind have used up the indexes.
    #[inline(always)]
    pub fn check_room(pending: usize) -> Result<()> {
        const LIMIT: usize = INDEX_LIMIT as usize / 4;
        ensure!(
            pending < LIMIT,
            NoMem,
            "{LIMIT} requests are pending, which is the limit; complete or free some first"
        );
        Ok(())
    }

    fn add(operation: Operation) -> Result<Self> {
        let mut state = state::lock();
        let operations = &mut state.engine()?.operations;
        Self::check_room(operations.len())?;
        Ok(Self::of_operation(operations.insert(operation)))
    }

    pub(crate) fn operation(self, engine: &mut Engine) -> Option<&mut Operation> {
        match self.kind() {
            Kind::Operation(key) => engine.operations.get_mut(key),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn readiness_in(self, engine: &mut Engine) -> Result<Readiness> {
        let is_done = match self.kind() {
            Kind::Transfer(id) if engine.device.knows(id) => engine.device.is_done(id),
            Kind::Finished(_) => true,
            Kind::Operation(key)
                if let Some(Operation::Task(task)) = engine.operations.get(key) =>
            {
                task.is_done()
            }
            _ => return self.operation_readiness(engine),
        };
        Ok(if is_done {
            Readiness::Done
        } else {
            Readiness::Pending
        })
    }

    #[inline(never)]
    fn operation_readiness(self, engine: &mut Engine) -> Result<Readiness> {
        let is_done = match self.operation(engine).ok_or_else(invalid)? {
            Operation::Task(task) => task.is_done(),
            Operation::Generalized(generalized) => generalized.is_complete,
            Operation::Watched(watched) => return watched.inner.readiness_in(engine),
            Operation::Persistent(persistent) => match persistent.active {
                Some(active) => return active.readiness_in(engine),
                None => return Ok(Readiness::Inactive),
            },
        };
        Ok(if is_done {
            Readiness::Done
        } else {
            Readiness::Pending
        })
    }

    /// Whether the operation itself is still under way. Unlike [`Self::readiness`], this ignores sends
    /// that have yet to leave the process.
    pub fn is_under_way(self) -> Result<bool> {
        Ok(self.readiness_in(state::lock().engine()?)? == Readiness::Pending)
    }

    /// How far it has got. It is done only once a wait would return at once. This makes no progress.
    #[inline]
    pub fn readiness(self) -> Result<Readiness> {
        self.visible_readiness(state::lock().engine()?)
    }

    /// What [`Self::wait`] would give for a request that is not pending, which is left as it is.
    pub fn preview(self) -> Result<Completion> {
        let mut state = state::lock();
        let engine = state.engine()?;
        let is_pending = self.readiness_in(engine)? == Readiness::Pending;
        ensure!(!is_pending, Request, "the request is still pending");
        let mut completion = match self.kind() {
            Kind::Finished(status) => Completion::of(status),
            Kind::Transfer(id) => {
                let outcome = engine.device.outcome(id);
                drop(state);
                completion_of(outcome)
            }
            Kind::Operation(key) => match &engine.operations[key] {
                Operation::Task(task) => task.completion(),
                Operation::Generalized(generalized) => {
                    let callbacks = generalized.callbacks.clone();
                    drop(state);
                    generalized::query(&*callbacks)
                }
                Operation::Watched(watched) => {
                    let watched = watched.clone();
                    drop(state);
                    watched.completion(Self::preview)?
                }
                Operation::Persistent(persistent) => {
                    let active = persistent.active;
                    drop(state);
                    return active.map_or(Ok(Completion::INACTIVE), Self::preview);
                }
            },
        };
        completion.request_state = RequestState::Kept;
        Ok(completion)
    }

    /// Cancels the operation if that is still possible. The request must be completed either way.
    pub fn cancel(self) -> Result<()> {
        self.cancel_by(Device::cancel)
    }

    /// As [`Self::cancel`], but a receive is cancelled even if it has matched. Its message then goes
    /// to the next receive that fits, ahead of later ones. Its buffer may have been written.
    pub fn withdraw(self) -> Result<()> {
        self.cancel_by(Device::withdraw)
    }

    fn cancel_by(self, cancel: fn(&mut Device, Id)) -> Result<()> {
        let mut state = state::lock();
        let engine = state.engine()?;
        self.readiness_in(engine)?;
        if let Kind::Transfer(id) = self.kind() {
            cancel(&mut engine.device, id);
            job::wake_other_threads();
        }
        let inner = match self.operation(engine) {
            Some(Operation::Task(task))
                if matches!(task.scope, Scope::Collective | Scope::BackgroundCollective) =>
            {
                return Err(error!(Request, "a collective cannot be cancelled"));
            }
            Some(Operation::Task(_)) | None => return Ok(()),
            Some(Operation::Generalized(generalized)) => {
                let (callbacks, is_complete) =
                    (generalized.callbacks.clone(), generalized.is_complete);
                drop(state);
                return callbacks.cancel(is_complete);
            }
            Some(Operation::Watched(watched)) => Some(watched.inner),
            Some(Operation::Persistent(persistent)) => persistent.active,
        };
        drop(state);
        let idle = "the persistent request has not been started, so there is nothing to cancel";
        inner
            .ok_or_else(|| error!(Request, "{idle}"))?
            .cancel_by(cancel)
    }

    /// Gives up the request. An operation under way goes on. A local one that has failed already, such
    /// as a file write, reports that here.
    pub fn free(self) -> Result<()> {
        let mut state = state::lock();
        let engine = state.engine()?;
        let is_pending = self.readiness_in(engine)? == Readiness::Pending;
        let key = match self.kind() {
            Kind::Finished(_) => return Ok(()),
            Kind::Transfer(id) => {
                engine.device.abandon(id);
                return Ok(());
            }
            Kind::Operation(key) => key,
        };
        match &mut engine.operations[key] {
            Operation::Task(task) if is_pending => {
                task.is_abandoned = true;
                return Ok(());
            }
            Operation::Generalized(generalized) if is_pending => {
                generalized.is_freed = true;
                return Ok(());
            }
            _ => {}
        }
        let operation = engine.operations.remove(key);
        drop(state);
        match operation {
            Operation::Task(task) if task.scope == Scope::Service => {
                task.completion().error.map_or(Ok(()), Err)
            }
            Operation::Task(_) => Ok(()),
            Operation::Watched(watched) => watched.inner.free(),
            Operation::Generalized(generalized) => generalized.callbacks.free(),
            Operation::Persistent(persistent) => persistent.active.map_or(Ok(()), Self::free),
        }
    }
}

/// The error for a request that stands for nothing.
#[cold]
pub(crate) fn invalid() -> Error {
    error!(
        Request,
        "the request has been completed or freed, or was never made"
    )
}
