//! Waiting for, testing, starting and freeing requests.
//!
//! A wait, a test and a `Request_get_status` differ only in whether they block and free, so each
//! family of calls has one body.

use oxmpi_runtime::request::{self, Completion, Readiness, RequestState, Survey};

use crate::prelude::*;

/// The caller's requests, and what it wants done with them.
enum Action<'a, A: Abi> {
    Wait(&'a mut [CRequest<A>]),
    Test(&'a mut [CRequest<A>]),
    Preview(&'a [CRequest<A>]),
}

impl<A: Abi> Action<'_, A> {
    #[inline(always)]
    fn handles(&self) -> &[CRequest<A>] {
        match self {
            Self::Wait(handles) | Self::Test(handles) => handles,
            Self::Preview(handles) => handles,
        }
    }

    #[inline(always)]
    fn requests(&self) -> impl DoubleEndedIterator<Item = Result<Option<Request>>> + Clone {
        self.handles()
            .iter()
            .map(|handle| handle.optional_request())
    }

    fn survey(&self) -> Result<Survey> {
        match self {
            Self::Wait(_) => request::wait_any(self.requests()),
            _ => request::test_any(self.requests()),
        }
    }

    /// Completes one request, for `then`. Unless this is a wait, it must not be pending.
    #[inline(always)]
    fn complete(&mut self, at: usize, then: impl FnOnce(Completion) -> Result<()>) -> Result<()> {
        let Some(request) = self.handles()[at].optional_request()? else {
            return then(Completion::INACTIVE);
        };
        let (Self::Wait(handles) | Self::Test(handles)) = self else {
            return then(request.preview()?);
        };
        request.wait_then(
            #[inline(always)]
            |completion| {
                if completion.request_state == RequestState::Retired {
                    handles[at] = CHandle::null();
                }
                then(completion)
            },
        )
    }

    /// The same for a call that completes one request.
    #[inline(always)]
    fn report(&mut self, at: usize, status: OutStatus<A>) -> Result<()> {
        self.complete(
            at,
            #[inline(always)]
            |completion| report(completion, status),
        )
    }
}

/// Fills the status of a call that completes one request.
#[inline(always)]
pub(super) fn report<A: Abi>(completion: Completion, status: OutStatus<A>) -> Result<()> {
    status.set(completion.status);
    if completion.request_state == RequestState::WasInactive {
        status.set_error(A::SUCCESS);
    }
    completion.error.map_or(Ok(()), Err)
}

/// Fills the statuses of a call that completes several. Each gets its error even if none fails, as
/// programs written for MPICH or Open MPI expect.
struct Reports<'a, A: Abi> {
    call: &'static str,
    statuses: Option<&'a mut [CStatus<A>]>,
    count: usize,
    first_failure: Option<Error>,
}

impl<'a, A: Abi> Reports<'a, A> {
    #[inline(always)]
    fn new(call: &'static str, statuses: &'a mut OutStatuses<A>, len: usize) -> Result<Self> {
        Ok(Self {
            call,
            statuses: statuses.get_mut(len)?,
            count: 0,
            first_failure: None,
        })
    }

    #[inline(always)]
    fn add(&mut self, action: &mut Action<'_, A>, at: usize) -> Result<()> {
        action.complete(
            at,
            #[inline(always)]
            |completion| {
                if let Some(statuses) = &mut self.statuses {
                    statuses[self.count].set(completion.status);
                    *statuses[self.count].error() = A::SUCCESS;
                }
                if let Some(error) = completion.error {
                    self.add_failure(at, &error);
                }
                self.count += 1;
                Ok(())
            },
        )
    }

    #[cold]
    fn add_failure(&mut self, at: usize, error: &Error) {
        if let Some(statuses) = &mut self.statuses {
            *statuses[self.count].error() = error_code::<A>(self.call, error);
        }
        self.first_failure.get_or_insert_with(|| {
            let failure = error!(InStatus, "request {at} of the array failed: {error}");
            match error.target() {
                Some(target) => failure.with_target(target.clone()),
                None => failure,
            }
        });
    }

    #[inline(always)]
    fn finish(self) -> Result<()> {
        self.first_failure.map_or(Ok(()), Err)
    }
}

#[inline(always)]
fn one<A: Abi>(mut action: Action<'_, A>, flag: Out<c_int>, status: OutStatus<A>) -> Result<()> {
    let is_done = request::test_all(action.requests())?;
    flag.set(is_done);
    if is_done {
        action.report(0, status)
    } else {
        Ok(())
    }
}

#[inline(always)]
pub fn wait<A: Abi>(request: Out<CRequest<A>>, status: OutStatus<A>) -> Result<()> {
    request.update(
        #[inline(always)]
        |handle| Action::Wait(std::slice::from_mut(handle)).report(0, status),
    )
}

#[inline(always)]
pub fn test<A: Abi>(
    request: Out<CRequest<A>>,
    flag: Out<c_int>,
    status: OutStatus<A>,
) -> Result<()> {
    request.update(|handle| one(Action::Test(std::slice::from_mut(handle)), flag, status))
}

pub fn request_get_status<A: Abi>(
    request: CRequest<A>,
    flag: Out<c_int>,
    status: OutStatus<A>,
) -> Result<()> {
    one(Action::Preview(&[request]), flag, status)
}

#[inline(always)]
fn all<A: Abi>(
    call: &'static str,
    mut action: Action<'_, A>,
    flag: Option<Out<c_int>>,
    mut statuses: OutStatuses<A>,
) -> Result<()> {
    let len = action.handles().len();
    let mut reports = Reports::new(call, &mut statuses, len)?;
    if let Some(flag) = flag {
        let are_done = request::test_all(action.requests())?;
        flag.set(are_done);
        if !are_done {
            return Ok(());
        }
    } else {
        request::await_last(action.requests())?;
    }
    for at in 0..len {
        reports.add(&mut action, at)?;
    }
    reports.finish()
}

#[inline(always)]
pub fn waitall<A: Abi>(
    count: Count,
    mut requests: OutArray<CRequest<A>>,
    statuses: OutStatuses<A>,
) -> Result<()> {
    let action = Action::Wait(requests.get_mut(count.get()?)?);
    all("MPI_Waitall", action, None, statuses)
}

pub fn testall<A: Abi>(
    count: Count,
    mut requests: OutArray<CRequest<A>>,
    flag: Out<c_int>,
    statuses: OutStatuses<A>,
) -> Result<()> {
    let action = Action::Test(requests.get_mut(count.get()?)?);
    all("MPI_Testall", action, Some(flag), statuses)
}

pub fn request_get_status_all<A: Abi>(
    count: Count,
    requests: Array<CRequest<A>>,
    flag: Out<c_int>,
    statuses: OutStatuses<A>,
) -> Result<()> {
    let action = Action::Preview(requests.get(count.get()?)?);
    all("MPI_Request_get_status_all", action, Some(flag), statuses)
}

fn any<A: Abi>(
    mut action: Action<'_, A>,
    index: Out<c_int>,
    flag: Option<Out<c_int>>,
    status: OutStatus<A>,
) -> Result<()> {
    let survey = action.survey()?;
    index.set(A::UNDEFINED);
    flag.inspect(|flag| flag.set(survey != Survey::Pending));
    match survey {
        Survey::Pending => Ok(()),
        Survey::Idle => report(Completion::INACTIVE, status),
        Survey::Done(at) => {
            index.set(at);
            action.report(at, status)
        }
    }
}

pub fn waitany<A: Abi>(
    count: Count,
    mut requests: OutArray<CRequest<A>>,
    index: Out<c_int>,
    status: OutStatus<A>,
) -> Result<()> {
    let action = Action::Wait(requests.get_mut(count.get()?)?);
    any(action, index, None, status)
}

pub fn testany<A: Abi>(
    count: Count,
    mut requests: OutArray<CRequest<A>>,
    index: Out<c_int>,
    flag: Out<c_int>,
    status: OutStatus<A>,
) -> Result<()> {
    let action = Action::Test(requests.get_mut(count.get()?)?);
    any(action, index, Some(flag), status)
}

pub fn request_get_status_any<A: Abi>(
    count: Count,
    requests: Array<CRequest<A>>,
    index: Out<c_int>,
    flag: Out<c_int>,
    status: OutStatus<A>,
) -> Result<()> {
    let action = Action::Preview(requests.get(count.get()?)?);
    any(action, index, Some(flag), status)
}

fn some<A: Abi>(
    call: &'static str,
    mut action: Action<'_, A>,
    outcount: Out<c_int>,
    mut indices: OutArray<c_int>,
    mut statuses: OutStatuses<A>,
) -> Result<()> {
    let len = action.handles().len();
    let (indices, mut reports) = (
        indices.get_mut(len)?,
        Reports::new(call, &mut statuses, len)?,
    );
    // Take in what has arrived even if one is done already, so that no sender is starved.
    oxmpi_runtime::progress::catch_up()?;
    let first = match action.survey()? {
        Survey::Done(first) => first,
        Survey::Pending => len,
        Survey::Idle => {
            outcount.set(A::UNDEFINED);
            return Ok(());
        }
    };
    for at in first..len {
        if let Some(request) = action.handles()[at].optional_request()?
            && request.readiness()? == Readiness::Done
        {
            indices[reports.count] = at as c_int;
            reports.add(&mut action, at)?;
        }
    }
    outcount.set(reports.count);
    reports.finish()
}

pub fn waitsome<A: Abi>(
    count: Count,
    mut requests: OutArray<CRequest<A>>,
    outcount: Out<c_int>,
    indices: OutArray<c_int>,
    statuses: OutStatuses<A>,
) -> Result<()> {
    let action = Action::Wait(requests.get_mut(count.get()?)?);
    some("MPI_Waitsome", action, outcount, indices, statuses)
}

pub fn testsome<A: Abi>(
    count: Count,
    mut requests: OutArray<CRequest<A>>,
    outcount: Out<c_int>,
    indices: OutArray<c_int>,
    statuses: OutStatuses<A>,
) -> Result<()> {
    let action = Action::Test(requests.get_mut(count.get()?)?);
    some("MPI_Testsome", action, outcount, indices, statuses)
}

pub fn request_get_status_some<A: Abi>(
    count: Count,
    requests: Array<CRequest<A>>,
    outcount: Out<c_int>,
    indices: OutArray<c_int>,
    statuses: OutStatuses<A>,
) -> Result<()> {
    let action = Action::Preview(requests.get(count.get()?)?);
    some(
        "MPI_Request_get_status_some",
        action,
        outcount,
        indices,
        statuses,
    )
}

pub fn start<A: Abi>(request: Out<CRequest<A>>) -> Result<()> {
    request.get().request()?.start()
}

pub fn startall<A: Abi>(count: Count, requests: OutArray<CRequest<A>>) -> Result<()> {
    requests
        .get(count.get()?)?
        .iter()
        .try_for_each(|handle| handle.request()?.start())
}

pub fn cancel<A: Abi>(request: Out<CRequest<A>>) -> Result<()> {
    request.get().request()?.cancel()
}

pub fn request_free<A: Abi>(request: Out<CRequest<A>>) -> Result<()> {
    // The request is gone even if it reports its operation's failure.
    let freed = request.get().request()?.free();
    request.set(CHandle::null());
    freed
}
