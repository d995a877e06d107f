//! Handles as C has them.
//!
//! A predefined handle has its ABI's value. Any other is its kind's tag plus its index, which is the
//! same 32 bits in both ABIs, and in Fortran.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::Arc;

use oxmpi_runtime::handle::INDEX_LIMIT;
use oxmpi_runtime::{Error, ErrorClass, Handle, Object, Result};

use crate::{Abi, IntoC};

/// How an ABI spells the handles of one kind of object.
pub trait Kind<A: Abi> {
    /// The type's name in C.
    const NAME: &'static str;
    /// The class of the error for a bad handle.
    const CLASS: ErrorClass;
    /// The bits above the index of a handle that is not predefined.
    const TAG: u32;
    /// The null handle.
    const NULL: u32;
    /// The value of each predefined handle, by index. One that the ABI lacks is `NULL`.
    const PREDEFINED: &'static [u32];
}

/// A handle of kind `K` as it crosses the ABI. It may be null, or anything at all.
#[repr(transparent)]
pub struct CHandle<A: Abi, K>(A::Word, PhantomData<fn() -> K>);

/// A perfect hash of the predefined handles of one kind, in either ABI.
const fn slot(value: u32) -> usize {
    (value ^ value >> 24) as u8 as usize
}

impl<A: Abi, K: Kind<A>> CHandle<A, K> {
    /// The value and index of the predefined handle in each slot.
    const SLOTS: &'static [(u32, u32); 256] = &{
        let mut slots = [(0, 0); 256];
        // An empty slot holds a value that belongs in another, and so never matches.
        slots[0].0 = 1;
        let mut index = 0;
        while index < K::PREDEFINED.len() {
            let value = K::PREDEFINED[index];
            if value != K::NULL {
                assert!(slots[slot(value)].0 <= 1, "two handles share a slot");
                slots[slot(value)] = (value, index as u32);
            }
            index += 1;
        }
        slots
    };

    /// The null handle.
    #[inline(always)]
    pub fn null() -> Self {
        Self::from_int(K::NULL as c_int)
    }

    /// Whether it is the null handle.
    #[inline(always)]
    pub fn is_null(self) -> bool {
        self == Self::null()
    }

    /// The handle for the object with this index.
    #[inline(always)]
    pub fn from_index(index: u32) -> Self {
        let predefined = K::PREDEFINED.get(index as usize);
        Self::from_int(predefined.copied().unwrap_or(K::TAG | index) as c_int)
    }

    /// Its index, if it is a predefined handle.
    #[inline(always)]
    pub fn predefined_index(self) -> Option<u32> {
        let value: u64 = self.0.into();
        let (predefined, index) = Self::SLOTS[slot(value as u32)];
        (!K::PREDEFINED.is_empty() && value == predefined.into()).then_some(index)
    }

    /// The index of its object, which may have been freed. Null and other kinds are refused.
    #[inline(always)]
    pub fn index(self) -> Result<u32> {
        if let Some(index) = self.predefined_index() {
            return Ok(index);
        }
        let value: u64 = self.0.into();
        let index = value ^ u64::from(K::TAG);
        if (K::PREDEFINED.len() as u64..INDEX_LIMIT.into()).contains(&index) {
            Ok(index as u32)
        } else {
            Err(invalid(K::CLASS, K::NAME, value, K::NULL))
        }
    }

    /// As [`Self::index`], but null is `None`.
    #[inline(always)]
    pub fn optional_index(self) -> Result<Option<u32>> {
        if self.is_null() {
            Ok(None)
        } else {
            self.index().map(Some)
        }
    }

    /// The handle that Fortran knows as `value`.
    #[inline(always)]
    pub fn from_int(value: c_int) -> Self {
        Self((value as u32).into(), PhantomData)
    }

    /// The handle as Fortran knows it.
    #[inline(always)]
    pub fn to_int(self) -> c_int {
        self.0.into() as c_int
    }
}

#[cold]
#[inline(never)]
fn invalid(class: ErrorClass, name: &str, value: u64, null: u32) -> Error {
    if value == null.into() {
        let null = name.to_uppercase();
        Error::new(class, format_args!("{null}_NULL cannot be used here"))
    } else if let Some(conflict) = oxmpi_runtime::job::rival::find() {
        Error::new(
            class,
            format_args!("{value:#x} is not an {name}: {conflict}"),
        )
    } else {
        Error::new(class, format_args!("{value:#x} is not an {name}"))
    }
}

impl<A: Abi, K: Kind<A> + Object> CHandle<A, K> {
    /// The runtime's handle. Null and other kinds are refused.
    #[inline(always)]
    pub fn handle(self) -> Result<Handle<K>> {
        self.index().map(Handle::from_index)
    }

    /// The object.
    #[inline]
    pub fn get(self) -> Result<Arc<K>> {
        self.handle()?.get()
    }

    /// The object, or `None` for the null handle.
    pub fn optional(self) -> Result<Option<Arc<K>>> {
        if self.is_null() {
            Ok(None)
        } else {
            self.get().map(Some)
        }
    }
}

impl<A: Abi, K: Kind<A>> IntoC<CHandle<A, K>> for Handle<K> {
    #[inline(always)]
    fn into_c(self) -> CHandle<A, K> {
        CHandle::from_index(self.index())
    }
}

impl<A: Abi, K: Kind<A>> IntoC<CHandle<A, K>> for Option<Handle<K>> {
    #[inline(always)]
    fn into_c(self) -> CHandle<A, K> {
        self.map_or_else(CHandle::null, IntoC::into_c)
    }
}

impl<A: Abi, K> Clone for CHandle<A, K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A: Abi, K> Copy for CHandle<A, K> {}

impl<A: Abi, K> PartialEq for CHandle<A, K> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}
