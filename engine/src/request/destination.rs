//! Where a request's messages go. The call that completes the request flushes the sends to there.
//!
//! A request that has been seen to be done stays so, though later sends may fill the same socket.

use oxmpi_objects::group::Process;
use oxmpi_objects::handle::INDEX_LIMIT;
use oxmpi_process::Result;
use oxmpi_transport::Batch;

use super::{Kind, Readiness};
use crate::engine::{Device, Engine};
use crate::links;
use crate::operation::followers::Destination;
use crate::operation::{Operation, Request};

/// The odd indexes from this one on, which no operation reaches, each stand for a [`Batch`].
const FIRST_SENT: u32 = Request::of_operation(INDEX_LIMIT as usize / 4).0;

/// Batches that share a code only make a request wait for more than it need.
#[inline(always)]
fn code_of(batch_number: u32) -> u32 {
    batch_number % ((INDEX_LIMIT - FIRST_SENT) / 2)
}

impl Destination {
    #[inline(always)]
    pub(crate) fn includes(self, batch: Batch) -> bool {
        match self {
            Self::Nobody => false,
            Self::One(only) => batch.peer == only as usize,
            Self::Batch(code) => code_of(batch.number) == code,
            Self::Any => true,
        }
    }

    /// Flushes the networks, and says whether the complete sends to this destination have left.
    pub(crate) fn try_flush(self, device: &mut Device) -> bool {
        let chosen = |batch| self.includes(batch);
        (device.link().networks()).is_none_or(|networks| networks.try_flush(chosen))
    }
}

impl Request {
    /// A send to `process` that was over at once. If a network may still have its message, the
    /// request remembers the batch.
    #[inline(always)]
    pub(crate) fn sent_to(engine: &mut Engine, process: Process) -> Self {
        let networks = engine.device.link().networks();
        match networks.and_then(|networks| networks.batch(process as usize)) {
            Some(number) => Self(FIRST_SENT + 2 * code_of(number)),
            None => Self::FINISHED,
        }
    }

    /// The same request, or [`Self::FINISHED`] if it was over at once. Completing that flushes nothing.
    #[inline(always)]
    pub fn without_destination(self) -> Self {
        match self.kind() {
            Kind::Finished(_) => Self::FINISHED,
            _ => self,
        }
    }

    /// Whether [`Self::sent_to`] made this request, whose index is odd.
    #[inline(always)]
    pub(crate) fn names_a_batch(self) -> bool {
        self.0 >= FIRST_SENT && links::has_networks()
    }

    /// The destination of a request that was over at once.
    #[inline(always)]
    pub(crate) fn finished_destination(self) -> Destination {
        (self.0.checked_sub(FIRST_SENT))
            .map_or(Destination::Nobody, |it| Destination::Batch(it / 2))
    }

    /// The request that does the work of a persistent or checked one.
    fn innermost(self, engine: &mut Engine) -> Self {
        let inner = match self.operation(engine) {
            Some(Operation::Watched(watched)) => Some(watched.inner),
            Some(Operation::Persistent(persistent)) => persistent.active,
            _ => None,
        };
        inner.map_or(self, |inner| inner.innermost(engine))
    }

    pub(crate) fn destination(self, engine: &mut Engine) -> Destination {
        let request = self.innermost(engine);
        match (request.kind(), request.operation(engine)) {
            (Kind::Finished(_), _) => request.finished_destination(),
            (Kind::Transfer(id), _) => {
                let outcome = engine.device.knows(id).then(|| engine.device.outcome(id));
                (outcome.and_then(|it| it.unflushed_to))
                    .map_or(Destination::Nobody, Destination::One)
            }
            (_, Some(Operation::Task(task))) if !task.is_flushed => Destination::Any,
            _ => Destination::Nobody,
        }
    }

    /// As [`Self::readiness_in`], but it is pending until its messages have left this process.
    #[inline(always)]
    pub(crate) fn visible_readiness(self, engine: &mut Engine) -> Result<Readiness> {
        Ok(match self.readiness_in(engine)? {
            Readiness::Done if links::has_networks() && !self.try_flush(engine) => {
                Readiness::Pending
            }
            readiness => readiness,
        })
    }

    #[inline(never)]
    fn try_flush(self, engine: &mut Engine) -> bool {
        if !self.destination(engine).try_flush(&mut engine.device) {
            return false;
        }
        let request = self.innermost(engine);
        match (request.kind(), request.operation(engine)) {
            (Kind::Transfer(id), _) => engine.device.note_flushed(id),
            (_, Some(Operation::Task(task))) => task.is_flushed = true,
            _ => {}
        }
        true
    }
}
