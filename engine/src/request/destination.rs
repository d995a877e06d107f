//! Where a request's messages go. The call that completes the request flushes the sends to there.

use oxmpi_objects::group::Process;
use oxmpi_objects::handle::INDEX_LIMIT;
use oxmpi_process::Result;

use super::{Kind, Readiness};
use crate::engine::{Device, Engine};
use crate::links;
use crate::operation::followers::Destination;
use crate::operation::{Operation, Request};

/// The odd indexes from this one on, which no operation reaches, each stand for a process.
const FIRST_SENT: u32 = Request::of_operation(INDEX_LIMIT as usize / 4).0;
/// The last of them stands for that process and all higher ones.
const LAST_PROCESS: Process = (INDEX_LIMIT - 1 - FIRST_SENT) / 2;

impl Destination {
    #[inline(always)]
    pub(crate) fn includes(self, process: Process) -> bool {
        match self {
            Self::Nobody => false,
            Self::One(only) => process == only,
            Self::Any => true,
        }
    }

    /// Flushes the networks, and says whether the complete sends to this destination have left.
    pub(crate) fn try_flush(self, device: &mut Device) -> bool {
        let chosen = |peer, _| self.includes(peer as Process);
        (device.link().networks()).is_none_or(|networks| networks.try_flush(chosen))
    }
}

impl Request {
    /// A send to `process` that was over at once. If a network may still have its message, the
    /// request remembers the process.
    #[inline(always)]
    pub(crate) fn sent_to(engine: &mut Engine, process: Process) -> Self {
        match engine.device.link().networks() {
            Some(networks) if networks.is_unflushed(process as usize) => {
                Self(FIRST_SENT + 2 * process.min(LAST_PROCESS))
            }
            _ => Self::FINISHED,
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
    pub(crate) fn names_a_process(self) -> bool {
        self.0 >= FIRST_SENT && links::has_networks()
    }

    /// The destination of a request that was over at once.
    #[inline(always)]
    pub(crate) fn finished_destination(self) -> Destination {
        match self.0.checked_sub(FIRST_SENT).map(|code| code / 2) {
            None => Destination::Nobody,
            Some(LAST_PROCESS) => Destination::Any,
            Some(process) => Destination::One(process),
        }
    }

    pub(crate) fn destination(self, engine: &mut Engine) -> Destination {
        match (self.kind(), self.operation(engine)) {
            (Kind::Finished(_), _) => self.finished_destination(),
            (Kind::Transfer(id), _) => {
                let device = &engine.device;
                let to = device.knows(id).then(|| device.outcome(id).to).flatten();
                to.map_or(Destination::Nobody, Destination::One)
            }
            (_, Some(Operation::Task(_))) => Destination::Any,
            (_, Some(Operation::Watched(watched))) => watched.inner.destination(engine),
            (_, Some(Operation::Persistent(persistent))) => {
                (persistent.active).map_or(Destination::Nobody, |it| it.destination(engine))
            }
            (_, Some(Operation::Generalized(_)) | None) => Destination::Nobody,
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
        self.destination(engine).try_flush(&mut engine.device)
    }
}
