//! Under `mpiexec --check`, the handles that the program has made and not freed.

use std::collections::BTreeMap;

use oxmpi_process::{check, phase};
use oxmpi_sys::mutex::Mutex;

/// The call that made each handle, by kind and index.
static MAKERS: Mutex<BTreeMap<(&str, u32), &str>> = Mutex::new(BTreeMap::new());

/// Records a new handle. Those that `MPI_Init` makes are not the program's to free.
#[inline]
pub(crate) fn note(kind: &'static str, index: u32) {
    if check::is_on() && phase::is_initialized() {
        MAKERS.lock().insert((kind, index), check::call());
    }
}

#[inline]
pub(crate) fn forget(kind: &'static str, index: u32) {
    if check::is_on() {
        MAKERS.lock().remove(&(kind, index));
    }
}

/// The kind of each such handle, and the call that made it.
pub fn all() -> Vec<(&'static str, &'static str)> {
    Vec::from_iter((MAKERS.lock().iter()).map(|(&(kind, _), &call)| (kind, call)))
}
