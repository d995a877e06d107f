//! Calls that are made of several collectives, written once for their blocking and nonblocking forms.

use std::ops::Deref;
use std::sync::Arc;

use oxmpi_check::{Kind, Label};
use oxmpi_coll::Collective;
use oxmpi_engine::operation::{Request, Scope};
use oxmpi_engine::request::task;
use oxmpi_engine::start;
use oxmpi_engine::status::{Completion, Status};
use oxmpi_process::Result;

use super::Comm;
use super::channel::block_on;
use super::collective::Among;
use oxmpi_process::check;

/// One call that is made of several collectives. All members run the same collectives in it, in order.
pub struct Steps<const BLOCKING: bool, C = Arc<Comm>> {
    pub(super) comm: C,
    pub(super) tag: u32,
    pub(super) label: Label,
}

impl<const BLOCKING: bool> Steps<BLOCKING> {
    fn new(comm: &Arc<Comm>, kind: Kind) -> Self {
        let label = Label::bare(kind);
        Self {
            comm: comm.clone(),
            tag: comm.next_tag(label),
            label,
        }
    }
}

impl<const BLOCKING: bool, C: Deref<Target = Comm>> Steps<BLOCKING, C> {
    /// The communicator.
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// Performs the next collective. Poll the future to its end.
    pub async fn run(&self, collective: &Collective) -> Result<()> {
        // Boxed, so that each step does not add the size of every algorithm to its caller.
        Box::pin((self.comm).perform::<BLOCKING>(Among::All, self.tag, self.label, collective))
            .await
    }
}

impl Comm {
    /// Makes a blocking call of this kind. Its future may await nothing but its steps.
    pub fn run_steps<T>(
        self: &Arc<Self>,
        kind: Kind,
        call: impl AsyncFnOnce(Steps<true>) -> T,
    ) -> T {
        block_on(call(Steps::new(self, kind)))
    }

    /// Starts a nonblocking call, whose failure goes to this communicator's handler. The progress thread
    /// may run its future, which must therefore call no user's code.
    pub fn start_steps<F>(
        self: &Arc<Self>,
        kind: Kind,
        call: impl FnOnce(Steps<false>) -> F,
    ) -> Result<Request>
    where
        F: Future<Output = Result<Status>> + Send + 'static,
    {
        let (comm, work) = (self.clone(), call(Steps::new(self, kind)));
        let scope = match check::is_on() {
            true => Scope::Collective,
            false => Scope::BackgroundCollective,
        };
        let request = task::spawn(scope, async move {
            match work.await {
                Ok(status) => Completion::of(status),
                Err(error) => comm.completion(Err(error)),
            }
        });
        start::publish_pending();
        request
    }
}
