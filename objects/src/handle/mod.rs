//! Handles: small numbers that stand for shared objects.

mod reserved;

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

use oxmpi_process::{Error, ErrorClass, Result, ensure, phase};

use crate::state::{self, Guarded, State};
use crate::unfreed;

pub(crate) use reserved::Reservation;
pub use reserved::Reserved;

/// Every index is below this, so that it fits in an `int` handle beside its kind.
pub const INDEX_LIMIT: u32 = 1 << 26;

/// A kind of object that programs hold by handle.
pub trait Object: Stored + Send + Sync + 'static {
    /// What messages call it.
    const KIND: &'static str;
    /// The class of the error for a bad handle.
    const CLASS: ErrorClass;
    /// How many of the lowest indexes are predefined objects.
    const PREDEFINED: u32 = 0;

    /// Makes a predefined object on its first use. No lock is held.
    fn predefined(_index: u32) -> Option<Arc<Self>> {
        None
    }

    /// Is told, under the library's lock, each time that a handle gets or loses its object.
    #[doc(hidden)]
    fn publish(_slot: Slot<Self>) {}

    /// Where it records that its handle is [`Reserved`], if that can be.
    #[doc(hidden)]
    fn reservation(&self) -> Option<&Reservation> {
        None
    }
}

/// A handle and its object. Only a table can make one.
#[doc(hidden)]
pub struct Slot<'a, T>(Handle<T>, Option<&'a T>);

impl<'a, T> Slot<'a, T> {
    pub fn parts(self) -> (Handle<T>, Option<&'a T>) {
        (self.0, self.1)
    }
}

/// A kind of object that has a table of handles. Implement it with [`stored!`](crate::stored).
pub trait Stored: Sized + 'static {
    #[doc(hidden)]
    fn table() -> &'static Table<Self>;
}

/// Gives a kind of object its table of handles.
#[macro_export]
macro_rules! stored {
    ($kind:ty) => {
        impl $crate::handle::Stored for $kind {
            #[inline(always)]
            fn table() -> &'static $crate::handle::Table<Self> {
                static TABLE: $crate::handle::Table<$kind> = $crate::handle::Table::empty();
                &TABLE
            }
        }
    };
}

/// Stands for a `T`. It may be stale or made up: every use checks it.
pub struct Handle<T>(u32, PhantomData<fn() -> T>);

impl<T> Handle<T> {
    /// The handle with this index.
    #[inline(always)]
    pub const fn from_index(index: u32) -> Self {
        Self(index, PhantomData)
    }

    /// Its index.
    #[inline(always)]
    pub const fn index(self) -> u32 {
        self.0
    }
}

impl<T: Object> Handle<T> {
    /// Gives `object` a new handle. One object may have several.
    pub fn new(object: impl Into<Arc<T>>) -> Result<Self> {
        let object = object.into();
        let handle = T::table().0.get_mut(&mut state::lock()).insert(&object)?;
        unfreed::note(T::KIND, handle.0);
        Ok(handle)
    }

    /// Leaves the handle out of the report of leaks.
    #[inline]
    pub fn keep(self) {
        unfreed::forget(T::KIND, self.0);
    }

    /// Whether it names a predefined object.
    pub const fn is_predefined(self) -> bool {
        self.0 < T::PREDEFINED
    }

    /// The object.
    #[inline]
    pub fn get(self) -> Result<Arc<T>> {
        self.with(Arc::clone)
    }

    /// The object, without the cost of counting a reference.
    ///
    /// # Safety
    /// The handle must not be removed while the result is used.
    #[inline(always)]
    pub unsafe fn borrow(self) -> Result<impl Deref<Target = Arc<T>>> {
        // SAFETY: the copy is never dropped, and the table's own reference outlasts it.
        self.with(|object| ManuallyDrop::new(unsafe { std::ptr::read(object) }))
    }

    /// Reads the object without counting a reference. `read` runs under the library's lock, so it
    /// must not use a handle or call MPI.
    #[inline(always)]
    pub fn with<R>(self, read: impl FnOnce(&Arc<T>) -> R) -> Result<R> {
        loop {
            if let Some(object) = T::table().0.get(&state::lock()).find(self) {
                return Ok(read(object));
            }
            self.make_predefined()?;
        }
    }

    /// The object, for a caller that holds the lock. A predefined one must have been made already.
    #[inline(always)]
    pub fn get_in(self, state: &State) -> Result<&Arc<T>> {
        T::table().0.get(state).get(self)
    }

    /// Every object of this kind that has a handle.
    pub fn all_in(state: &State) -> impl Iterator<Item = &Arc<T>> {
        T::table().0.get(state).slots.iter().flatten()
    }

    #[cold]
    fn make_predefined(self) -> Result<()> {
        let made = self.is_predefined().then(|| T::predefined(self.0));
        let object = made.flatten().ok_or_else(|| self.invalid())?;
        // SAFETY: `T` has made the object for this index.
        unsafe { self.define(&object) };
        Ok(())
    }

    /// Makes every predefined object now, for callers that read the table under the lock.
    pub fn make_all_predefined() {
        for index in 0..T::PREDEFINED {
            if let Some(object) = T::predefined(index) {
                // SAFETY: `T` has made the object for this index.
                unsafe { Self::from_index(index).define(&object) };
            }
        }
    }

    /// Gives a predefined handle its object, unless it has one.
    ///
    /// # Safety
    /// Only the crate that defines `T` may decide what its predefined handles stand for.
    pub unsafe fn define(self, object: &Arc<T>) {
        let mut state = state::lock();
        let table = T::table().0.get_mut(&mut state);
        table.reserve_predefined();
        if table.find(self).is_none() {
            table.replace(self, Some(object.clone()));
        }
    }

    /// Takes a predefined handle's object away.
    ///
    /// # Safety
    /// Only the crate that defines `T` may decide what its predefined handles stand for.
    pub unsafe fn undefine(self) -> Option<Arc<T>> {
        T::table().0.get_mut(&mut state::lock()).replace(self, None)
    }

    /// Ends the handle. The object lives while anything else refers to it.
    pub fn remove(self) -> Result<Arc<T>> {
        if self.is_predefined() {
            let message = format_args!("a predefined {} cannot be freed", T::KIND);
            return Err(Error::new(T::CLASS, message));
        }
        self.keep();
        let mut state = state::lock();
        let table = T::table().0.get_mut(&mut state);
        table.get(self).and_then(|it| self.check_unreserved(it))?;
        table.vacant.push(self.0);
        table.replace(self, None).ok_or_else(|| self.invalid())
    }

    pub(crate) fn check_unreserved(self, object: &T) -> Result<()> {
        if object.reservation().is_some_and(Reservation::is_held) {
            let kind = T::KIND;
            let message =
                format_args!("the {kind} belongs to the Rust API, which alone can free it");
            return Err(Error::new(T::CLASS, message));
        }
        Ok(())
    }

    /// The error for a handle that stands for nothing.
    #[cold]
    pub fn invalid(self) -> Error {
        if self.is_predefined() {
            phase::not_running()
        } else {
            let message = format_args!("the {} has been freed, or was never made", T::KIND);
            Error::new(T::CLASS, message)
        }
    }
}

/// The objects of one kind, by index.
#[doc(hidden)]
pub struct Table<T>(Guarded<Slots<T>>);

impl<T> Table<T> {
    pub const fn empty() -> Self {
        Self(Guarded::new(Slots {
            slots: Vec::new(),
            vacant: Vec::new(),
        }))
    }
}

struct Slots<T> {
    slots: Vec<Option<Arc<T>>>,
    /// The last one freed is used first, as in MPICH.
    vacant: Vec<u32>,
}

impl<T: Object> Slots<T> {
    #[inline(always)]
    fn find(&self, handle: Handle<T>) -> Option<&Arc<T>> {
        self.slots.get(handle.0 as usize)?.as_ref()
    }

    #[inline(always)]
    fn get(&self, handle: Handle<T>) -> Result<&Arc<T>> {
        self.find(handle).ok_or_else(|| handle.invalid())
    }

    fn reserve_predefined(&mut self) {
        if self.slots.is_empty() {
            self.slots.resize(T::PREDEFINED as usize, None);
        }
    }

    /// Borrows `object`, so that a refusal does not drop it under the lock.
    fn insert(&mut self, object: &Arc<T>) -> Result<Handle<T>> {
        self.reserve_predefined();
        let index = self.vacant.pop().unwrap_or(self.slots.len() as u32);
        ensure!(
            index < INDEX_LIMIT,
            NoMem,
            "{INDEX_LIMIT} {} handles are in use, which is the limit",
            T::KIND
        );
        if index as usize == self.slots.len() {
            self.slots.push(None);
        }
        let handle = Handle::from_index(index);
        self.replace(handle, Some(object.clone()));
        Ok(handle)
    }

    fn replace(&mut self, handle: Handle<T>, object: Option<Arc<T>>) -> Option<Arc<T>> {
        T::publish(Slot(handle, object.as_deref()));
        std::mem::replace(&mut self.slots[handle.0 as usize], object)
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Handle<T> {}

impl<T: Object> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", T::KIND, self.0)
    }
}
