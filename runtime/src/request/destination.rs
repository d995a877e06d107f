//! Where a request's messages go, which tells the call that completes it what to
//! [flush](crate::flush).

use oxmpi_objects::group::Process;
use oxmpi_objects::handle::INDEX_LIMIT;
use oxmpi_process::Result;

use super::{Kind, Operation, Readiness, Request};
use crate::engine::{Device, Engine};
use crate::links;

/// The odd indexes from this one on, which no operation reaches, each stand for a process.
const FIRST_SENT: u32 = Request::of_operation(INDEX_LIMIT as usize / 4).0;
/// The last of them stands for that process and all higher ones.
const LAST_PROCESS: Process = (INDEX_LIMIT - 1 - FIRST_SENT) / 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Destination {
    Nobody,
    One(Process),
    Any,
}

impl Destination {
    #[inline(always)]
    pub(super) fn includes(self, process: Process) -> bool {
        match self {
            Self::Nobody => false,
            Self::One(only) => process == only,
            Self::Any => true,
        }
    }

    /// Flushes the networks, and says whether the complete sends to this destination have left.
    pub(super) fn try_flush(self, device: &mut Device) -> bool {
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

    /// Whether [`Self::sent_to`] made this request, whose index is odd.
    #[inline(always)]
    pub(super) fn names_a_process(self) -> bool {
        self.0 >= FIRST_SENT && links::has_networks()
    }

    /// The destination of a request that was over at once.
    #[inline(always)]
    pub(super) fn finished_destination(self) -> Destination {
        match self.0.checked_sub(FIRST_SENT).map(|code| code / 2) {
            None => Destination::Nobody,
            Some(LAST_PROCESS) => Destination::Any,
            Some(process) => Destination::One(process),
        }
    }

    pub(super) fn destination(self, engine: &mut Engine) -> Destination {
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
    pub(super) fn visible_readiness(self, engine: &mut Engine) -> Result<Readiness> {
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
