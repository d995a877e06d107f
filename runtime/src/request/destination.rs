//! Where a request's messages go, which tells the call that completes it what to [`flush`].

use super::{Kind, Listed, Operation, Request};
use crate::engine::Engine;
use crate::group::Process;
use crate::handle::INDEX_LIMIT;
use crate::{Result, flush, links, progress, state};

/// The odd indexes from this one on, which no operation reaches, each stand for a process.
const FIRST_SENT: u32 = Request::of_operation(INDEX_LIMIT as usize / 4).0;
/// The last of them stands for that process and all higher ones.
const LAST_PROCESS: Process = (INDEX_LIMIT - 1 - FIRST_SENT) / 2;

#[derive(Clone, Copy)]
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

    fn destination(self, engine: &mut Engine) -> Destination {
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

    /// Waits until the messages of a request that is done have left this process.
    pub(super) fn flush(self) -> Result<()> {
        if flush::try_all() {
            return Ok(());
        }
        let destination = self.destination(state::lock().engine()?);
        flush::to(|process| destination.includes(process))
    }
}

/// For a test, which must not wait: whether the messages of requests that are done have left.
#[inline(always)]
pub(super) fn have_left(requests: impl Iterator<Item = Listed>) -> Result<bool> {
    #[cold]
    fn slowly(requests: impl Iterator<Item = Listed>) -> Result<bool> {
        for request in requests.flatten().flatten() {
            let destination = request.destination(state::lock().engine()?);
            if !flush::try_to(|process| destination.includes(process)) {
                return progress::poll().map(|()| false);
            }
        }
        Ok(true)
    }
    Ok(flush::try_all() || slowly(requests)?)
}
