//! Values that users cache on objects (MPI 5.0, section 7.7).
//!
//! Any kind of object can own an [`Attributes`]. Callbacks run with no lock held, so they may call
//! MPI, even on the attributes that they were called for.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};

use oxmpi_process::{ErrorClass, Result, ensure};
use oxmpi_sys::mutex::Mutex;

use crate::ordered::OrderedMap;
use crate::{Handle, Object};

/// What a user caches. Each language can read what the other stored (MPI 5.0, section 19.3.7).
#[derive(Clone)]
pub enum Value {
    /// As C stores it.
    Address(usize),
    /// As Fortran stores it. C is given its address, which lasts as long as the attribute.
    Integer(Arc<AtomicIsize>),
}

impl Value {
    /// An integer with an address of its own.
    pub fn of_integer(integer: isize) -> Self {
        Self::Integer(Arc::new(integer.into()))
    }

    /// What C gets.
    pub fn address(&self) -> usize {
        match self {
            Self::Address(address) => *address,
            Self::Integer(cell) => cell.as_ptr().expose_provenance(),
        }
    }

    /// What Fortran gets.
    pub fn integer(&self) -> isize {
        match self {
            Self::Address(address) => *address as isize,
            Self::Integer(cell) => cell.load(Relaxed),
        }
    }
}

/// Takes the index of the owner's handle, the key and the value.
type Callback<R> = Box<dyn Fn(u32, Handle<Keyval>, Value) -> Result<R> + Send + Sync>;

/// The key of an attribute, with its callbacks.
pub struct Keyval {
    /// The [`Object::KIND`] that it may be used on.
    owner_kind: &'static str,
    copy: Callback<Option<Value>>,
    delete: Callback<()>,
    /// The [`Key`]s, plus one until the program frees it. The handle ends when none is left.
    uses: AtomicUsize,
    freed: AtomicBool,
}

crate::stored!(Keyval);

impl Object for Keyval {
    const KIND: &'static str = "attribute key";
    const CLASS: ErrorClass = ErrorClass::Keyval;
}

impl Keyval {
    /// Makes a key for objects of kind `T`. `copy` gives the value for an object's duplicate, if
    /// it is to have one.
    pub fn create<T: Object>(
        copy: impl Fn(Handle<T>, Handle<Self>, Value) -> Result<Option<Value>> + Send + Sync + 'static,
        delete: impl Fn(Handle<T>, Handle<Self>, Value) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Handle<Self>> {
        Handle::new(Self {
            owner_kind: T::KIND,
            copy: Box::new(move |owner, key, value| copy(Handle::from_index(owner), key, value)),
            delete: Box::new(move |owner, key, value| {
                delete(Handle::from_index(owner), key, value)
            }),
            uses: AtomicUsize::new(1),
            freed: AtomicBool::new(false),
        })
    }

    /// Gives up the program's hold on a key. It stays valid while any attribute has it, and may be
    /// freed again until then: libraries do so from their delete callbacks.
    pub fn free<T: Object>(handle: Handle<Self>) -> Result<()> {
        let key = Key::claim::<T>(handle)?;
        if !key.keyval.freed.swap(true, Relaxed) {
            key.keyval.uses.fetch_sub(1, AcqRel);
        }
        Ok(())
    }
}

/// Keeps a key's handle valid. Dropping one may take the library's lock.
struct Key {
    handle: Handle<Keyval>,
    keyval: Arc<Keyval>,
}

impl Key {
    fn claim<T: Object>(handle: Handle<Keyval>) -> Result<Self> {
        let keyval = handle.get()?;
        ensure!(
            keyval.owner_kind == T::KIND,
            Keyval,
            "the key was created for a {}, not a {}",
            keyval.owner_kind,
            T::KIND
        );
        let add_one = |uses| (uses > 0).then_some(uses + 1);
        (keyval.uses.fetch_update(AcqRel, Acquire, add_one)).map_err(|_| handle.invalid())?;
        Ok(Self { handle, keyval })
    }
}

impl Clone for Key {
    fn clone(&self) -> Self {
        self.keyval.uses.fetch_add(1, Relaxed);
        Self {
            handle: self.handle,
            keyval: self.keyval.clone(),
        }
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        if self.keyval.uses.fetch_sub(1, AcqRel) == 1 {
            let removed = self.handle.remove();
            debug_assert!(removed.is_ok(), "only the last use ends a key");
        }
    }
}

struct Attribute {
    key: Key,
    value: Value,
    /// Its delete callback is running, and must not be started again from within.
    deleting: bool,
}

/// The values cached on one object. `owner` is always that object's handle, for the callbacks.
#[derive(Default)]
pub struct Attributes(Mutex<OrderedMap<u32, Attribute>>);

impl Attributes {
    /// The value under `key`, which must be a key for objects of kind `T`.
    pub fn get<T: Object>(&self, key: Handle<Keyval>) -> Result<Option<Value>> {
        Ok(self.value(&Key::claim::<T>(key)?))
    }

    /// Deletes the old value, if any, then stores `value` as the newest attribute.
    pub fn set<T: Object>(
        &self,
        owner: Handle<T>,
        key: Handle<Keyval>,
        value: Value,
    ) -> Result<()> {
        let key = Key::claim::<T>(key)?;
        self.run_delete(owner.index(), &key)?;
        self.insert(key, value);
        Ok(())
    }

    /// Deletes the value under `key`, if any. It stays if the callback fails.
    pub fn delete<T: Object>(&self, owner: Handle<T>, key: Handle<Keyval>) -> Result<()> {
        self.run_delete(owner.index(), &Key::claim::<T>(key)?)
    }

    /// Deletes every value, newest first. Call it before the owner's handle ends.
    ///
    /// It stops at a callback that fails, and the owner should then stay alive.
    pub fn clear<T>(&self, owner: Handle<T>) -> Result<()> {
        while let Some(key) = self.newest() {
            self.run_delete(owner.index(), &key)?;
        }
        Ok(())
    }

    /// Like [`Self::clear`], for an owner that ends regardless: every callback runs and every
    /// value goes. Returns the first failure.
    pub fn discard<T>(&self, owner: Handle<T>) -> Result<()> {
        let mut outcome = Ok(());
        while let Some(key) = self.newest() {
            outcome = outcome.and(self.run_delete(owner.index(), &key));
            self.remove(&key);
        }
        outcome
    }

    /// Runs the copy callbacks, oldest first, to fill the attributes of the owner's duplicate.
    ///
    /// It stops at a callback that fails. The caller should then [`Self::discard`] the copies.
    pub fn copy_into<T>(&self, owner: Handle<T>, duplicate: &Self) -> Result<()> {
        let keys: Vec<_> = self.0.lock().iter().map(|(_, a)| a.key.clone()).collect();
        for key in keys {
            // An earlier callback may have changed or deleted it.
            if let Some(value) = self.value(&key)
                && let Some(copy) = (key.keyval.copy)(owner.index(), key.handle, value)?
            {
                duplicate.insert(key, copy);
            }
        }
        Ok(())
    }

    /// The callback can still read the attribute.
    fn run_delete(&self, owner: u32, key: &Key) -> Result<()> {
        let found = self.with(key, |a| {
            (a.value.clone(), std::mem::replace(&mut a.deleting, true))
        });
        if let Some((value, false)) = found {
            (key.keyval.delete)(owner, key.handle, value).inspect_err(|_| {
                self.with(key, |attribute| attribute.deleting = false);
            })?;
        }
        self.remove(key);
        Ok(())
    }

    fn with<R>(&self, key: &Key, action: impl FnOnce(&mut Attribute) -> R) -> Option<R> {
        self.0.lock().get_mut(&key.handle.index()).map(action)
    }

    fn value(&self, key: &Key) -> Option<Value> {
        self.with(key, |attribute| attribute.value.clone())
    }

    fn newest(&self) -> Option<Key> {
        let attributes = self.0.lock();
        attributes.iter().next_back().map(|(_, a)| a.key.clone())
    }

    fn insert(&self, key: Key, value: Value) {
        let index = key.handle.index();
        let attribute = Attribute {
            key,
            value,
            deleting: false,
        };
        self.0.lock().insert(index, attribute);
    }

    fn remove(&self, key: &Key) {
        self.0.lock().remove(&key.handle.index());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::group::Group;
    use crate::info::Info;
    use oxmpi_process::Error;

    const OWNER: Handle<Info> = Handle::from_index(7);

    type Log = Arc<Mutex<Vec<isize>>>;

    /// A key that copies by adding 100, logs deletions, and fails both for the value 13.
    fn key(log: &Log) -> Handle<Keyval> {
        let log = log.clone();
        let unless_13 = |value| match value {
            13 => Err(Error::from_callback("test", 5)),
            _ => Ok(()),
        };
        Keyval::create(
            move |_, _, value| {
                unless_13(value.integer()).map(|()| Some(Value::of_integer(value.integer() + 100)))
            },
            move |owner, _, value| {
                assert_eq!(owner, OWNER);
                log.lock().push(value.integer());
                unless_13(value.integer())
            },
        )
        .unwrap()
    }

    fn filled(log: &Log, values: &[usize]) -> Attributes {
        let attributes = Attributes::default();
        for &value in values {
            attributes
                .set(OWNER, key(log), Value::Address(value))
                .unwrap();
        }
        attributes
    }

    #[test]
    fn copies_are_deleted_newest_first() {
        let (log, duplicate) = (Log::default(), Attributes::default());
        let copied = filled(&log, &[1, 2, 13, 4]).copy_into(OWNER, &duplicate);
        assert_eq!(copied.unwrap_err().callback_code(), Some(5));
        duplicate.clear(OWNER).unwrap();
        assert_eq!(*log.lock(), [102, 101]);
    }

    #[test]
    fn a_failed_deletion_stops_clear_but_not_discard() {
        let log = Log::default();
        let attributes = filled(&log, &[1, 13, 3]);
        assert!(attributes.clear(OWNER).is_err());
        assert!(attributes.discard(OWNER).is_err());
        attributes.clear(OWNER).unwrap();
        assert_eq!(*log.lock(), [3, 13, 13, 1]);
    }

    #[test]
    fn a_freed_key_lasts_as_long_as_its_attributes() {
        let (key, attributes) = (key(&Log::default()), Attributes::default());
        let keyval = Arc::downgrade(&key.get().unwrap());
        attributes.set(OWNER, key, Value::Address(1)).unwrap();
        assert!(Keyval::free::<Group>(key).is_err());
        Keyval::free::<Info>(key).unwrap();
        Keyval::free::<Info>(key).unwrap();
        assert_eq!(attributes.get::<Info>(key).unwrap().unwrap().address(), 1);
        attributes.delete(OWNER, key).unwrap();
        assert!(keyval.upgrade().is_none());
    }
}
