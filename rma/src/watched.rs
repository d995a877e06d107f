//! What a report of a hang says of a window.

use std::sync::Arc;

use oxmpi_runtime::comm::Comm;
use oxmpi_runtime::watch::Owner;

use crate::Window;

impl Owner for Window {
    fn comm(&self) -> &Arc<Comm> {
        &self.comm
    }

    fn label(&self) -> (&'static str, Vec<u8>) {
        ("window", self.name.lock().clone())
    }

    fn locks(&self) -> Vec<usize> {
        let is_held = |&rank: &usize| self.members[rank].pass.get().hold().is_some();
        (0..self.members.len()).filter(is_held).collect()
    }
}
