//! Handles that only their owner can free.
//!
//! Anyone can make up a handle, or keep a copy of one whose index is later reused. Code whose memory
//! safety rests on what a handle stands for therefore reserves it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_process::Result;

use crate::{Handle, Object};

/// The part of an object that says whether its handle is reserved.
#[derive(Default)]
pub struct Reservation(AtomicBool);

impl Reservation {
    pub(crate) fn is_held(&self) -> bool {
        self.0.load(Relaxed)
    }

    fn set<T: Object>(object: &T, is_held: bool) {
        let reservation = object.reservation().expect("this kind can be reserved");
        reservation.0.store(is_held, Relaxed);
    }
}

/// A handle that stands for the same object until this is dropped, which frees it.
pub struct Reserved<T: Object>(Handle<T>);

impl<T: Object> Reserved<T> {
    pub(crate) fn new(object: T) -> Result<Self> {
        Reservation::set(&object, true);
        Handle::new(object).map(Self)
    }

    /// A predefined handle, which nobody can free.
    #[inline(always)]
    pub(crate) const fn predefined(handle: Handle<T>) -> Self {
        Self(handle)
    }

    /// The handle.
    #[inline(always)]
    pub fn handle(&self) -> Handle<T> {
        self.0
    }

    /// Keeps the handle for as long as the process lasts.
    pub fn keep(self) -> Handle<T> {
        let handle = std::mem::ManuallyDrop::new(self).0;
        handle.keep();
        handle
    }

    #[inline(never)]
    fn free(handle: Handle<T>) {
        if let Ok(object) = handle.get() {
            Reservation::set(&*object, false);
            drop(handle.remove());
        }
    }
}

impl<T: Object> Drop for Reserved<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.0.is_predefined() {
            Self::free(self.0);
        }
    }
}
