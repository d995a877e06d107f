//! One process's way to update one member's part atomically.

use oxmpi_sys::update_lock::Held;

use crate::Window;
use crate::element::{Change, Element};
use crate::memory::Control;

#[derive(Clone, Copy)]
pub(crate) struct Updater<'a> {
    window: &'a Window,
    rank: u32,
    target: &'a Control,
}

impl Window {
    /// `None` if the member is not reached directly.
    #[inline(always)]
    pub(crate) fn updater(&self, rank: usize) -> Option<Updater<'_>> {
        Some(Updater {
            window: self,
            rank: rank as u32,
            target: self.members[rank].control?,
        })
    }
}

impl<'a> Updater<'a> {
    /// Keeps every other update out of the part.
    #[inline(always)]
    pub fn exclude(self) -> Held<'a> {
        let everyone = self.window.controls.iter().map(|it| &it.presence);
        self.target.updating.exclude(self.rank, everyone)
    }

    /// Changes one element of the part, beside any number of other such changes.
    ///
    /// # Safety
    /// All the pointers must be valid for an element.
    #[inline(always)]
    pub unsafe fn change(self, element: Element, change: Change, result: Option<*mut u8>) {
        let own = self.window.visitor;
        // SAFETY: the lock keeps plain updates out, and the caller guarantees the pointers.
        (self.target.updating).share(
            self.rank,
            own,
            #[inline(always)]
            || unsafe { element.apply(change, result) },
        );
    }
}
