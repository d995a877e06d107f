//! A global value that is read with no lock, and replaced only a few times.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering};

/// The value that was set last. Values are never dropped, so references to older ones stay valid.
pub struct Latest<T: 'static>(AtomicPtr<Version<T>>, PhantomData<&'static T>);

#[repr(C)]
struct Version<T: 'static> {
    value: T,
    /// Keeps the older value reachable, so that leak checkers do not report it.
    _earlier: Option<&'static T>,
}

impl<T> Latest<T> {
    /// One with no value yet.
    pub const fn unset() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()), PhantomData)
    }

    /// The value, if one has been set.
    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: it is null, or points to a version that is never dropped or changed.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }.map(|version| &version.value)
    }

    /// Replaces the value.
    pub fn set(&self, value: T) -> &'static T {
        let _earlier = self.get();
        let version = &*Box::leak(Box::new(Version { value, _earlier }));
        (self.0).store(std::ptr::from_ref(version).cast_mut(), Ordering::Release);
        &version.value
    }
}
