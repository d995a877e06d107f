//! Handles: small numbers that stand for shared objects.

mod reserved;

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

pub(crate) use reserved::Reservation;
pub use reserved::Reserved;

use crate::state;
#[doc(hidden)]
pub use crate::state::Tables;
use crate::{Error, ErrorClass, Result, ensure};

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

    /// Hears, under the runtime's lock, what a handle stands for from now on.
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
pub struct Slot<'a, T>(pub(crate) Handle<T>, pub(crate) Option<&'a T>);

/// Says which table holds a kind. The list is in `state.rs`; other crates use
/// [`stored_outside`](crate::stored_outside).
pub trait Stored: Sized {
    #[doc(hidden)]
    fn table(tables: &mut Tables) -> &mut Table<Self>;
}

/// Gives a table to a kind of object that another crate defines.
#[macro_export]
macro_rules! stored_outside {
    ($kind:ty) => {
        impl $crate::handle::Stored for $kind {
            #[inline(always)]
            fn table(tables: &mut $crate::handle::Tables) -> &mut $crate::handle::Table<Self> {
                static TABLE: $crate::handle::Annex<$kind> = $crate::handle::Annex::new();
                TABLE.open(tables)
            }
        }
    };
}

/// A table that lies outside the runtime's state, under the same lock.
#[doc(hidden)]
pub struct Annex<T>(UnsafeCell<Table<T>>);

// SAFETY: `open` lends the table to one thread at a time.
unsafe impl<T: Object> Sync for Annex<T> {}

impl<T: Object> Annex<T> {
    #[expect(clippy::new_without_default, reason = "it is only for statics")]
    pub const fn new() -> Self {
        Self(UnsafeCell::new(Table::new()))
    }

    #[inline(always)]
    pub fn open<'a>(&'a self, _: &'a mut Tables) -> &'a mut Table<T> {
        // SAFETY: there is one `Tables`, and the result keeps it borrowed.
        unsafe { &mut *self.0.get() }
    }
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
        let handle = T::table(&mut state::lock().tables).insert(&object)?;
        crate::check::leaks::note(handle);
        Ok(handle)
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

    /// Reads the object without counting a reference. `read` runs under the runtime's lock, so it
    /// must not use a handle or call MPI.
    #[inline(always)]
    pub fn with<R>(self, read: impl FnOnce(&Arc<T>) -> R) -> Result<R> {
        loop {
            if let Some(object) = T::table(&mut state::lock().tables).find(self) {
                return Ok(read(object));
            }
            self.make_predefined()?;
        }
    }

    #[cold]
    fn make_predefined(self) -> Result<()> {
        let made = self.is_predefined().then(|| T::predefined(self.0));
        let object = made.flatten().ok_or_else(|| self.invalid())?;
        self.define(&object);
        Ok(())
    }

    /// Makes every predefined object now, for callers that read the table under the lock.
    pub(crate) fn make_all_predefined() {
        for index in 0..T::PREDEFINED {
            if let Some(object) = T::predefined(index) {
                Self::from_index(index).define(&object);
            }
        }
    }

    /// Gives a predefined handle its object, unless it has one.
    pub(crate) fn define(self, object: &Arc<T>) {
        let mut state = state::lock();
        let table = T::table(&mut state.tables);
        table.reserve_predefined();
        if table.find(self).is_none() {
            table.replace(self, Some(object.clone()));
        }
    }

    /// Takes a predefined handle's object away.
    pub(crate) fn undefine(self) -> Option<Arc<T>> {
        T::table(&mut state::lock().tables).replace(self, None)
    }

    /// Ends the handle. The object lives while anything else refers to it.
    pub fn remove(self) -> Result<Arc<T>> {
        if self.is_predefined() {
            let message = format_args!("a predefined {} cannot be freed", T::KIND);
            return Err(Error::new(T::CLASS, message));
        }
        crate::check::leaks::forget(self);
        let mut state = state::lock();
        let table = T::table(&mut state.tables);
        table.get(self).and_then(|it| self.check_unreserved(it))?;
        table.remove(self).ok_or_else(|| self.invalid())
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

    #[cold]
    pub(crate) fn invalid(self) -> Error {
        if self.is_predefined() {
            crate::job::not_running()
        } else {
            let message = format_args!("the {} has been freed, or was never made", T::KIND);
            Error::new(T::CLASS, message)
        }
    }
}

/// The objects of one kind, by index.
#[doc(hidden)]
pub struct Table<T> {
    slots: Vec<Option<Arc<T>>>,
    /// The last one freed is used first, as in MPICH.
    vacant: Vec<u32>,
}

impl<T: Object> Table<T> {
    pub(crate) const fn new() -> Self {
        Self {
            slots: Vec::new(),
            vacant: Vec::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn find(&self, handle: Handle<T>) -> Option<&Arc<T>> {
        self.slots.get(handle.0 as usize)?.as_ref()
    }

    #[inline(always)]
    pub(crate) fn get(&self, handle: Handle<T>) -> Result<&Arc<T>> {
        self.find(handle).ok_or_else(|| handle.invalid())
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &Arc<T>> {
        self.slots.iter().flatten()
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

    fn remove(&mut self, handle: Handle<T>) -> Option<Arc<T>> {
        self.find(handle)?;
        self.vacant.push(handle.0);
        self.replace(handle, None)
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
