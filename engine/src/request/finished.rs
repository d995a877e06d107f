//! The request of an operation that was over before its call returned.

use oxmpi_process::Result;

use super::task;
use crate::operation::{Request, Scope};
use crate::status::{Completion, Status};

impl Request {
    /// A request that is done, and reports `status`.
    pub fn finished(status: Status) -> Result<Self> {
        task::spawn(Scope::Local, std::future::ready(Completion::of(status)))
    }
}
