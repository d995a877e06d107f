//! Tells the observer when this rank enters and leaves a blocking collective.

use oxmpi_engine::observer;

use super::Comm;

/// This rank's part in a collective, which lasts until this is dropped.
pub struct Observed<'a> {
    comm: &'a Comm,
    tag: u32,
    entry: u64,
}

impl<'a> Observed<'a> {
    /// It is `None` unless the observer is recording the collective that has this tag.
    pub fn begin(comm: &'a Comm, tag: u32) -> Option<Self> {
        let entry = observer::get().collective_begins(comm)?;
        Some(Self { comm, tag, entry })
    }
}

impl Drop for Observed<'_> {
    fn drop(&mut self) {
        observer::get().collective_ends(self.comm, self.tag, self.entry);
    }
}
