//! The windows and files that have a private communicator. Messages name them in its place.

use std::sync::{Arc, Weak};

use oxmpi_sys::mutex::Mutex;

use super::Comm;

static OWNERS: Mutex<Vec<Weak<dyn Owner>>> = Mutex::new(Vec::new());

/// A window or a file, which reports name in place of its private communicator.
pub trait Owner: Send + Sync {
    /// That communicator.
    fn comm(&self) -> &Arc<Comm>;

    /// What kind of thing it is, and the user's name for it.
    fn label(&self) -> (&'static str, Vec<u8>);

    /// The ranks whose locks this process holds.
    fn locks(&self) -> Vec<usize> {
        Vec::new()
    }
}

/// Makes `owner` known to reports, for as long as it lives.
pub fn list_owner(owner: &Arc<impl Owner + 'static>) {
    let mut owners = OWNERS.lock();
    if owners.len() == owners.capacity() {
        owners.retain(|owner| owner.strong_count() > 0);
    }
    owners.push(Arc::downgrade(owner) as _);
}

/// The windows and files that are open.
pub fn owners() -> Vec<Arc<dyn Owner>> {
    OWNERS.lock().iter().filter_map(Weak::upgrade).collect()
}

/// The [label](Owner::label) of the window or file whose private communicator this is, if any.
pub(super) fn owner_label(comm: &Comm) -> Option<(&'static str, Vec<u8>)> {
    let is_owner = |owner: &Arc<dyn Owner>| std::ptr::eq(&**owner.comm(), comm);
    owners().into_iter().find(is_owner).map(|it| it.label())
}

/// Frees the list.
pub(super) fn forget_all() {
    *OWNERS.lock() = Vec::new();
}
