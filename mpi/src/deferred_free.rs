//! Dropping objects that their ranks must free together.
//!
//! Freeing a window or a file is collective, but a destructor must not wait for other ranks: after
//! a `?` or a panic it would hang, and hide the failure. So a drop only starts a nonblocking free.
//! The local clean-up follows when the rank next makes or drops such an object.

use oxmpi_runtime::request::Request;
use oxmpi_runtime::{Handle, Object, Result};
use parking_lot::Mutex;

use crate::request::success;

type End = Box<dyn FnOnce() -> Result<()> + Send>;

/// The local clean-up still to be done for objects that every rank has dropped.
static DUE: Mutex<Vec<End>> = Mutex::new(Vec::new());

/// Queues a clean-up when the runtime drops it, as its request completes. The clean-up cannot run
/// there, because it would call back into the runtime.
struct QueueOnDrop(Option<End>);

impl Drop for QueueOnDrop {
    fn drop(&mut self) {
        DUE.lock().extend(self.0.take());
    }
}

/// An object that this rank has begun to free. `request` completes once every rank has begun, and
/// `end` then frees it with no communication.
pub(crate) struct DeferredFree<T> {
    pub handle: Handle<T>,
    pub request: Request,
    pub end: fn(Handle<T>) -> Result<()>,
}

impl<T: Object> DeferredFree<T> {
    pub fn wait(self) -> Result<()> {
        let agreed = success(self.request.wait()?);
        agreed.and((self.end)(self.handle))
    }

    pub fn detach(self) -> Result<()> {
        let end: End = Box::new(move || (self.end)(self.handle));
        self.request.free_with(Box::new(QueueOnDrop(Some(end))))?;
        sweep()
    }
}

/// Frees the objects that every rank has dropped.
pub(crate) fn sweep() -> Result<()> {
    let due = std::mem::take(&mut *DUE.lock());
    due.into_iter().map(|end| end()).fold(Ok(()), Result::and)
}
