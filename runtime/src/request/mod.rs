//! Requests: operations that finish after the call that starts them.

mod around;
mod destination;
mod finished;
pub(crate) mod follow;
mod generalized;
mod persistent;
mod room;
pub mod service;
mod source;
pub(crate) mod task;
mod watched;

use oxmpi_ch3::Id;
use oxmpi_objects::handle::INDEX_LIMIT;
use oxmpi_objects::state::{self, State};
use oxmpi_process::{Error, Result, ensure, error};
use slab::Slab;

use crate::engine::{Device, Engine, HasEngine};
use crate::p2p::{self, Status};
use crate::watch::Awaited;
use crate::{flush, progress};

pub use follow::Arrival;
pub use generalized::Callbacks;
pub(crate) use persistent::{Plan, Start};
pub(crate) use room::Room;
pub(crate) use source::{Source, is_any_left_to_user};
pub(crate) use watched::Watched;

/// Stands for an operation until it is completed or freed. It may be stale: every use checks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request(u32);

/// What a request's index says. A plain send or receive is the device's transfer and nothing more.
#[derive(Clone, Copy)]
enum Kind {
    Transfer(Id),
    Operation(usize),
    Finished(Status),
}

/// A request that is more than one transfer.
pub(crate) enum Operation {
    Task(task::Task),
    Persistent(persistent::Persistent),
    Generalized(generalized::Generalized),
    Watched(Box<Watched>),
}

pub(crate) type Operations = Slab<Operation>;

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

/// How a request ended.
#[derive(Clone)]
pub struct Completion {
    /// What it reports.
    pub status: Status,
    /// Its failure, if it failed.
    pub error: Option<Error>,
    /// What became of the request.
    pub request_state: RequestState,
}

/// What completing did to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestState {
    /// It is no longer valid.
    Retired,
    /// It is still valid.
    Kept,
    /// There was nothing to complete.
    WasInactive,
}

impl Completion {
    /// What a null or inactive request gives.
    pub const INACTIVE: Self = Self {
        status: Status::EMPTY,
        error: None,
        request_state: RequestState::WasInactive,
    };

    fn kept(self) -> Self {
        Self {
            request_state: RequestState::Kept,
            ..self
        }
    }

    #[inline(always)]
    pub(crate) fn of(status: Status) -> Self {
        Self {
            status,
            error: None,
            request_state: RequestState::Retired,
        }
    }
}

impl Request {
    /// An operation that was over at once, such as a short send within the host.
    pub(crate) const FINISHED: Self = Self(1);
    /// A receive from `MPI_PROC_NULL`.
    pub(crate) const FROM_NOBODY: Self = Self(3);

    /// The request with this index.
    ///
    /// # Safety
    /// Only the request's owner may complete, free or start it, since its buffers last until then.
    ///
    /// ```compile_fail,E0133
    /// oxmpi_runtime::request::Request::from_index(0).free();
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

    #[inline(always)]
    pub(crate) fn of_transfer(id: Id) -> Self {
        Self(id.0 << 1)
    }

    const fn of_operation(key: usize) -> Self {
        Self(key as u32 * 2 + 5)
    }

    #[inline(always)]
    fn kind(self) -> Kind {
        match self {
            Self(index) if index.is_multiple_of(2) => Kind::Transfer(Id(index / 2)),
            Self::FINISHED => Kind::Finished(Status::EMPTY),
            Self::FROM_NOBODY => Kind::Finished(Status::FROM_NOBODY),
            _ if self.names_a_process() => Kind::Finished(Status::EMPTY),
            Self(index) => Kind::Operation((index as usize - 5) / 2),
        }
    }

    /// Refuses a new request once `pending` of its kind have used up the indexes.
    #[inline(always)]
    pub(crate) fn check_room(pending: usize) -> Result<()> {
        const LIMIT: usize = INDEX_LIMIT as usize / 4;
        ensure!(
            pending < LIMIT,
            NoMem,
            "{LIMIT} requests are pending, which is the limit; complete or free some first"
        );
        Ok(())
    }

    fn add(engine: &mut Engine, operation: Operation) -> Self {
        Self::of_operation(engine.operations.insert(operation))
    }

    #[cold]
    pub(crate) fn invalid(self) -> Error {
        error!(
            Request,
            "the request has been completed or freed, or was never made"
        )
    }

    fn operation(self, engine: &mut Engine) -> Option<&mut Operation> {
        match self.kind() {
            Kind::Operation(key) => engine.operations.get_mut(key),
            _ => None,
        }
    }

    #[inline(always)]
    fn readiness_in(self, engine: &mut Engine) -> Result<Readiness> {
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
        let is_done = match self.operation(engine).ok_or_else(|| self.invalid())? {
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

    /// How far it has got. It is done only once a wait would return at once. This makes no progress.
    #[inline]
    pub fn readiness(self) -> Result<Readiness> {
        self.visible_readiness(state::lock().engine()?)
    }

    /// Waits until it is not pending, and completes it. A persistent one becomes inactive.
    #[inline(always)]
    pub fn wait(self) -> Result<Completion> {
        self.wait_then(Ok)
    }

    /// The same, and hands the completion to `then`. An inlined closure gets a transfer's in registers.
    #[inline(always)]
    pub fn wait_then<R>(self, then: impl FnOnce(Completion) -> Result<R>) -> Result<R> {
        match self.kind() {
            Kind::Finished(status) => {
                flush::to(move |process| self.finished_destination().includes(process))?;
                then(Completion::of(status))
            }
            Kind::Transfer(id) => {
                let outcome = progress::finish(id)?;
                if let Some(to) = outcome.to {
                    flush::to(move |process| process == to)?;
                }
                then(p2p::completion_of(outcome))
            }
            Kind::Operation(key) => then(self.wait_for_operation(key)?),
        }
    }

    fn wait_for_operation(self, key: usize) -> Result<Completion> {
        let Some(active) = self.with_active(|active| *active)? else {
            return self.retire_operation(key);
        };
        let mut completion = match active.kind() {
            Kind::Operation(key) => active.retire_operation(key),
            _ => active.wait(),
        };
        if let Ok(completion) = &mut completion {
            self.with_active(Option::take)?;
            completion.request_state = RequestState::Kept;
        }
        completion
    }

    /// Waits for an operation that is not an active persistent one.
    #[inline(never)]
    fn retire_operation(self, key: usize) -> Result<Completion> {
        let (mut state, readiness) = progress::wait_locked(
            state::lock(),
            Awaited::Requests(&|| vec![self]),
            #[inline(always)]
            |state| {
                let readiness = self.readiness_in(state.engine()?)?;
                Ok((readiness != Readiness::Pending).then_some(readiness))
            },
        )?;
        let operations = &mut state.engine()?.operations;
        if readiness == Readiness::Inactive {
            return Ok(Completion::INACTIVE);
        }
        if let Operation::Task(task) = &operations[key] {
            // Read in its place: moving it out first stalls the processor.
            let completion = task.completion();
            operations.remove(key);
            drop(state);
            flush::to(|_| true)?;
            return Ok(completion);
        }
        let operation = operations.remove(key);
        drop(state);
        match operation {
            Operation::Generalized(generalized) => Ok(generalized.retire()),
            Operation::Watched(watched) => watched.completion(Self::wait),
            Operation::Task(_) | Operation::Persistent(_) => Ok(Completion::INACTIVE),
        }
    }

    /// What [`Self::wait`] would give for a request that is not pending, which is left as it is.
    pub fn preview(self) -> Result<Completion> {
        let mut state = state::lock();
        let engine = state.engine()?;
        let is_pending = self.readiness_in(engine)? == Readiness::Pending;
        ensure!(!is_pending, Request, "the request is still pending");
        let completion = match self.kind() {
            Kind::Finished(status) => Completion::of(status),
            Kind::Transfer(id) => {
                let outcome = engine.device.outcome(id);
                drop(state);
                p2p::completion_of(outcome)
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
        Ok(completion.kept())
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
            progress::wake_other_threads();
        }
        match self.operation(engine) {
            None => Ok(()),
            Some(Operation::Task(task)) => task.check_not_collective("cancelled"),
            Some(Operation::Generalized(generalized)) => {
                let (callbacks, is_complete) =
                    (generalized.callbacks.clone(), generalized.is_complete);
                drop(state);
                callbacks.cancel(is_complete)
            }
            Some(Operation::Watched(watched)) => {
                let inner = watched.inner;
                drop(state);
                inner.cancel_by(cancel)
            }
            Some(Operation::Persistent(persistent)) => {
                let active = persistent.active;
                drop(state);
                active
                    .ok_or_else(|| error!(Request, "the persistent request has not been started, so there is nothing to cancel"))?
                    .cancel_by(cancel)
            }
        }
    }

    /// Gives up the request. An operation under way goes on.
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
                task.abandon();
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
            Operation::Task(_) => Ok(()),
            Operation::Watched(watched) => watched.inner.free(),
            Operation::Generalized(generalized) => generalized.callbacks.free(),
            Operation::Persistent(persistent) => persistent.active.map_or(Ok(()), Self::free),
        }
    }
}

/// An entry of a list of requests: null, a request, or a handle that could not be decoded.
pub type Listed = Result<Option<Request>>;

/// What a list of requests holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Survey {
    /// The request at this position is the first that is done.
    Done(usize),
    /// None is done, and some are pending.
    Pending,
    /// Every one is null or inactive.
    Idle,
}

fn survey(state: &mut State, requests: impl Iterator<Item = Listed>) -> Result<Survey> {
    let engine = state.engine()?;
    let mut found = Survey::Idle;
    for (position, request) in requests.enumerate() {
        match request?.map_or(Ok(Readiness::Inactive), |request| {
            request.visible_readiness(engine)
        })? {
            Readiness::Done => return Ok(Survey::Done(position)),
            Readiness::Pending => found = Survey::Pending,
            Readiness::Inactive => {}
        }
    }
    Ok(found)
}

/// Looks for a request that is done, making progress if none is.
pub fn test_any(requests: impl Iterator<Item = Listed> + Clone) -> Result<Survey> {
    let found = survey(&mut state::lock(), requests.clone())?;
    if found != Survey::Pending {
        return Ok(found);
    }
    progress::poll()?;
    survey(&mut state::lock(), requests)
}

/// Waits until the answer is not [`Survey::Pending`].
pub fn wait_any(requests: impl Iterator<Item = Listed> + Clone) -> Result<Survey> {
    let list = || requests.clone().flatten().flatten().collect();
    progress::wait_for(Awaited::Requests(&list), |state| {
        Ok(Some(survey(state, requests.clone())?).filter(|&found| found != Survey::Pending))
    })
}

/// Begins a wait for all of a list with its last transfer. The messages of the others then come
/// in one run, instead of one for each wait.
#[inline(always)]
pub fn await_last(requests: impl DoubleEndedIterator<Item = Listed>) -> Result<()> {
    for request in requests.rev() {
        if let Some(Kind::Transfer(id)) = request?.map(Request::kind) {
            return progress::await_end(state::lock(), id).map(drop);
        }
    }
    Ok(())
}

/// Whether no request is pending, after making progress if one was.
#[inline]
pub fn test_all(requests: impl Iterator<Item = Listed>) -> Result<bool> {
    let (mut has_polled, is_alone) = (false, requests.size_hint().1 == Some(1));
    for request in requests {
        let Some(request) = request? else { continue };
        while request.readiness()? == Readiness::Pending {
            if std::mem::replace(&mut has_polled, true) {
                return Ok(false);
            }
            match request.kind() {
                Kind::Transfer(id) if is_alone => {
                    progress::poll_until(Some(id), |device| progress::has_ended(device, id))?;
                }
                _ => progress::poll()?,
            }
        }
    }
    Ok(true)
}
