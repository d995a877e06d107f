//! The state of a task, which is a request that runs a future.

use super::allocation::Work;
use crate::status::Completion;

/// Whether a task is part of an operation that other ranks rely on.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// It concerns only this process.
    Local,
    /// It is part of a collective, so it cannot be cancelled.
    Collective,
    /// The same, and it calls no user's code, so the progress thread may run it.
    BackgroundCollective,
    /// Local, and safe to run on a thread of the library.
    Service,
}

#[repr(usize)]
pub(crate) enum Phase {
    Waiting(Work),
    /// A thread is polling it, and must poll it again if it was woken meanwhile.
    Running {
        woken: bool,
    },
    Done(Completion),
}

pub(crate) struct Task {
    pub(crate) phase: Phase,
    pub(crate) scope: Scope,
    pub(crate) is_abandoned: bool,
    /// Whether it is done, and its messages have been seen to have left this process.
    pub(crate) is_flushed: bool,
    /// The token to report once it is done.
    pub(crate) follower: Option<u32>,
}

impl Task {
    #[inline(always)]
    pub(crate) fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done(_))
    }

    #[inline(always)]
    pub(crate) fn completion(&self) -> Completion {
        let Phase::Done(completion) = &self.phase else {
            unreachable!("only a task that is done is completed");
        };
        completion.clone()
    }

    /// Gives its work to the caller to poll, unless it is done or another thread has that.
    #[inline]
    pub(crate) fn resume(&mut self) -> Option<Work> {
        if self.is_done() {
            return None;
        }
        let woken = matches!(self.phase, Phase::Running { .. });
        match std::mem::replace(&mut self.phase, Phase::Running { woken }) {
            Phase::Waiting(work) => Some(work),
            _ => None,
        }
    }

    /// Has `last` run when its work ends. It fails unless the task is waiting.
    pub(crate) fn append(&mut self, last: impl FnOnce() + Send + 'static) -> bool {
        let Phase::Waiting(work) = &mut self.phase else {
            return false;
        };
        let first = std::mem::replace(work, Box::pin(std::future::pending()));
        *work = Box::pin(async move {
            let completion = first.await;
            last();
            completion
        });
        true
    }
}
