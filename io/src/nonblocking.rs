//! Nonblocking accesses, which the progress thread does while the program computes.
//!
//! A rank's independent accesses to a file still take effect in the order of its calls: a later one is
//! queued behind the earlier, or finishes those first.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use oxmpi_runtime::p2p::{Data, Status};
use oxmpi_runtime::request::service::{self, work};
use oxmpi_runtime::request::{Completion, Request};
use oxmpi_runtime::{Result, ensure};

use crate::access::{Access, Position};
use crate::independent::Share;
use crate::team::Team;
use crate::{Direction, File};

/// The progress thread moves this much of a local file between its other duties. Less than this is
/// over before that thread would have woken.
const LOCAL_STEP: usize = 256 << 10;
/// A network file system needs long requests.
const NETWORK_STEP: usize = 4 << 20;

impl File {
    fn has_queued(&self) -> bool {
        self.queued.load(Acquire) > 0
    }

    /// Does what is left of the accesses that have been queued.
    pub(crate) fn finish_queued(&self) {
        while self.has_queued() && work::step() {}
    }

    fn is_worth_queueing(&self, access: &Access) -> bool {
        let least = if self.spread.is_local { LOCAL_STEP } else { 1 };
        // A lock must cover the whole access, and may be held by another rank for long.
        !access.is_atomic && (access.stream.len() >= least || self.has_queued())
    }

    /// Moves this rank's bytes on the progress thread.
    fn queue(self: &Arc<Self>, access: Access) -> impl Future<Output = Result<Status>> + use<> {
        let step = match self.spread.is_local {
            true => LOCAL_STEP,
            false => NETWORK_STEP,
        };
        let (file, mut unfinished, mut moved) = (self.clone(), Some(access), 0);
        self.queued.fetch_add(1, Relaxed);
        work::queue(move || {
            let access = unfinished.as_ref()?;
            let (whole, start) = (access.share(), access.stream.start + moved);
            let stream = start..access.stream.end.min(start.saturating_add(step));
            let bytes = &whole.memory(stream.clone());
            let part = Share {
                stream,
                bytes,
                ..whole
            };
            let outcome = part.access(&file.disk, access.hints.sieving);
            moved += outcome.as_ref().unwrap_or(&0);
            if outcome.as_ref().is_ok_and(|&more| more == step) && moved < access.stream.len() {
                return None;
            }
            let access = unfinished.take()?;
            let status = outcome.and_then(|_| access.finish(moved));
            file.queued.fetch_sub(1, Release);
            Some(status)
        })
    }

    /// Whether an access may leave its pointer short of where it has been put, as a read at the end of
    /// the file does. The next call needs to know.
    fn may_stop_short(&self, access: &Access, position: Position) -> bool {
        (access.direction, position) == (Direction::Read, Position::Individual)
            && !(self.disk.size()).is_ok_and(|size| access.reach.span.end <= size)
    }

    /// Starts a [`Self::access`].
    pub fn start(
        self: &Arc<Self>,
        direction: Direction,
        position: Position,
        data: Data,
    ) -> Result<Request> {
        let access = self.prepare(direction, position, data)?;
        if !self.is_worth_queueing(&access)
            || access.view.representation.is_users()
            || self.may_stop_short(&access, position)
        {
            return Request::finished(self.complete_alone(access, position)?);
        }
        let file = self.clone();
        // The work is queued only once its request exists, since it uses the program's buffer.
        service::spawn_request(async move {
            let outcome = file.queue(access).await;
            outcome.map_or_else(
                |error| Completion {
                    error: Some(error.on(file.comm.clone())),
                    ..Completion::of(Status::EMPTY)
                },
                Completion::of,
            )
        })
    }

    /// Starts a [`Self::access_all`]. MPI has no such call for the shared pointer.
    pub fn start_all(
        self: &Arc<Self>,
        direction: Direction,
        position: Position,
        data: Result<Data>,
    ) -> Result<Request> {
        self.check_open()?;
        ensure!(
            position != Position::Shared,
            UnsupportedOperation,
            "an ordered access cannot be nonblocking"
        );
        // The user's functions are given the datatype's handle, which may be freed after this call.
        if self.view().representation.is_users() {
            return self.start(direction, position, data?);
        }
        let prepared = data.and_then(|data| self.prepare(direction, position, data));
        let refusal = prepared.as_ref().err().cloned();
        let access = prepared.unwrap_or_else(|_| self.nothing(direction));
        let (file, is_long) = (self.clone(), self.is_worth_queueing(&access));
        let counted = self.collectives.add();
        let request = self
            .comm
            .start_steps(direction.kind(), |steps| async move {
                let _counted = counted;
                if is_long {
                    // This leaves the call, and waits for the accesses that were queued before.
                    work::queue(|| Some(())).await;
                }
                match file.jointly(&Team(steps), &access).await? {
                    Some(moved) => access.finish(moved),
                    None if is_long => file.queue(access).await,
                    None => file.alone(&access).and_then(|moved| access.finish(moved)),
                }
            })?;
        if is_long {
            service::advance_collectives();
        }
        match refusal {
            Some(refusal) => request.free().and(Err(refusal)),
            None => Ok(request),
        }
    }
}
