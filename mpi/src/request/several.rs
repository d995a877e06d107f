//! Waiting for several requests.

use oxmpi_runtime as runtime;
use oxmpi_runtime::request::{self as raw, Readiness, Survey};

use super::Request;
use crate::{Level, Result};

/// Waits for every request, and gives their results in order.
///
/// # Errors
/// The first failure, once all the requests are over.
#[inline]
pub fn wait_all<'scope, T, L: Level>(
    requests: impl IntoIterator<Item = Request<'scope, T, L>>,
) -> Result<Vec<T>> {
    // A lazy iterator must start all its operations before the first is waited for.
    let mut requests: Vec<_> = requests.into_iter().collect();
    call!("MPI_Waitall", {
        raw::await_last(listed(&requests))?;
        let (mut results, mut failure) = (Vec::with_capacity(requests.len()), None);
        for request in &mut requests {
            match request.complete() {
                Ok((result, _)) => results.push(result),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(results), Err)
    })
}

/// Waits for one request, and removes it. Gives the position that it had and its result, or `None`
/// if the list is empty.
pub fn wait_any<T, L: Level>(requests: &mut Vec<Request<'_, T, L>>) -> Result<Option<(usize, T)>> {
    call!(
        "MPI_Waitany",
        take(raw::wait_any(listed(requests))?, requests)
    )
}

/// As [`wait_any`], but also gives `None` if none is over after some progress.
pub fn test_any<T, L: Level>(requests: &mut Vec<Request<'_, T, L>>) -> Result<Option<(usize, T)>> {
    call!(
        "MPI_Testany",
        take(raw::test_any(listed(requests))?, requests)
    )
}

/// Waits until some request is over, and removes all that are. Gives the position that each had and
/// how it ended.
pub fn wait_some<T, L: Level>(
    requests: &mut Vec<Request<'_, T, L>>,
) -> Result<Vec<(usize, Result<T>)>> {
    call!("MPI_Waitsome", {
        raw::wait_any(listed(requests))?;
        let (mut over, mut positions) = (Vec::new(), 0..);
        requests.retain_mut(|request| {
            let position = positions.next();
            let readiness = request.raw().and_then(raw::Request::readiness);
            let is_pending = matches!(readiness, Ok(Readiness::Pending));
            if let (false, Some(position)) = (is_pending, position) {
                let result = request.complete().map(|(result, _)| result);
                over.push((
                    position,
                    result.map_err(|cause| crate::Error::new("MPI_Waitsome", cause)),
                ));
            }
            is_pending
        });
        Ok(over)
    })
}

fn listed<T, L: Level>(
    requests: &[Request<'_, T, L>],
) -> impl DoubleEndedIterator<Item = raw::Listed> + Clone {
    requests.iter().map(|request| request.raw().map(Some))
}

fn take<T, L: Level>(
    survey: Survey,
    requests: &mut Vec<Request<'_, T, L>>,
) -> runtime::Result<Option<(usize, T)>> {
    let Survey::Done(position) = survey else {
        return Ok(None);
    };
    Ok(Some((position, requests.remove(position).complete()?.0)))
}
