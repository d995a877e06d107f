//! Waiting for requests, and testing them.

use oxmpi_objects::state::{self, State};
use oxmpi_process::Result;

use crate::engine::HasEngine;
use crate::observer::Awaited;
use crate::operation::{Operation, Request};
use crate::request::{Kind, Readiness};
use crate::status::{Completion, RequestState, completion_of};
use crate::{flush, progress};

impl Request {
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
                flush::batches(move |batch| self.finished_destination().includes(batch))?;
                then(Completion::of(status))
            }
            Kind::Transfer(id) => {
                // SAFETY: the transfer is this request's.
                let outcome = unsafe { progress::finish(id) }?;
                if let Some(to) = outcome.unflushed_to {
                    flush::to(move |process| process == to)?;
                }
                then(completion_of(outcome))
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
            // It is cloned where it lies, because moving the whole task out first is slower.
            let (completion, is_flushed) = (task.completion(), task.is_flushed);
            operations.remove(key);
            drop(state);
            flush::batches(|_| !is_flushed)?;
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
