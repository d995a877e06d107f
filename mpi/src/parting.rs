//! Dropping objects that their ranks must free together.
//!
//! A destructor must not wait for other ranks: one that `?` or a panic runs would hang, and hide the
//! failure. So it only starts to free the object. Making or dropping the next one finishes that.

use oxmpi_runtime::request::Request;
use oxmpi_runtime::{Handle, Object, Result};
use parking_lot::Mutex;

use crate::request::success;

type End = Box<dyn FnOnce() -> Result<()> + Send>;

/// The last steps of objects that every rank has given up.
static DUE: Mutex<Vec<End>> = Mutex::new(Vec::new());

/// The runtime drops it when a request ends, and cannot be called from there.
struct Reminder(Option<End>);

impl Drop for Reminder {
    fn drop(&mut self) {
        DUE.lock().extend(self.0.take());
    }
}

/// An object that this rank has given up. Once all have, `request` ends, and `end` is local.
pub(crate) struct Parting<T> {
    pub handle: Handle<T>,
    pub request: Request,
    pub end: fn(Handle<T>) -> Result<()>,
}

impl<T: Object> Parting<T> {
    pub fn wait(self) -> Result<()> {
        let agreed = success(self.request.wait()?);
        agreed.and((self.end)(self.handle))
    }

    pub fn detach(self) -> Result<()> {
        let end: End = Box::new(move || (self.end)(self.handle));
        self.request.free_with(Box::new(Reminder(Some(end))))?;
        sweep()
    }
}

/// Frees the objects that every rank has dropped.
pub(crate) fn sweep() -> Result<()> {
    let due = std::mem::take(&mut *DUE.lock());
    due.into_iter().map(|end| end()).fold(Ok(()), Result::and)
}
