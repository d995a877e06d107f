//! A send-receive that has begun.

use oxmpi_ch3::{Id, Outcome};
use oxmpi_comm::comm::errors;
use oxmpi_engine::operation::{Request, Scope};
use oxmpi_engine::request::task;
use oxmpi_engine::status::{Completion, Status, completion_of};
use oxmpi_engine::{service, start};
use oxmpi_process::{Error, Result};

use crate::access;
use crate::buffered::Packed;

pub struct Begun {
    pub send: Request,
    /// `None` for a receive from `MPI_PROC_NULL`.
    pub receive: Option<Id>,
    /// The bytes being sent, when the receive replaces them.
    pub copy: Option<Packed>,
}

impl Begun {
    /// One request for both halves. `check` may find an error in the message that was received.
    pub fn into_request(
        self,
        check: impl FnOnce(&Outcome) -> Option<Error> + Send + 'static,
    ) -> Result<Request> {
        start::publish_pending();
        task::spawn(Scope::Local, async move {
            service::finish(self.send).await;
            drop(self.copy);
            let Some(receive) = self.receive else {
                return Completion::of(Status::FROM_NOBODY);
            };
            let outcome = access::finish(receive).await;
            let mut completion = completion_of(outcome);
            completion.error = completion.error.map(errors::resolve).or(check(&outcome));
            completion
        })
    }
}
