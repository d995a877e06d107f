//! Out-pointers and arrays.

use std::ffi::c_int;
use std::ptr::NonNull;
use std::slice;

use oxmpi_runtime::{Error, Result, error};

use crate::{Abi, sentinel};

/// A value that can be stored in a C variable of type `T`.
pub trait IntoC<T> {
    /// The value as C has it.
    fn into_c(self) -> T;
}

impl<T> IntoC<T> for T {
    #[inline(always)]
    fn into_c(self) -> T {
        self
    }
}

impl IntoC<c_int> for bool {
    #[inline(always)]
    fn into_c(self) -> c_int {
        self.into()
    }
}

/// For ranks, sizes and indexes, which come from `int`s. A count that may not fit is an `OutCount`.
impl IntoC<c_int> for usize {
    #[inline(always)]
    fn into_c(self) -> c_int {
        debug_assert!(c_int::try_from(self).is_ok());
        self as c_int
    }
}

#[cold]
#[inline(never)]
pub(super) fn null(name: &str) -> Error {
    error!(Arg, "{name} is a null pointer")
}

/// The start of an array, which may be null only if it is empty.
#[inline(always)]
pub(super) fn start<T>(pointer: *const T, len: usize, name: &str) -> Result<NonNull<T>> {
    match NonNull::new(pointer.cast_mut()) {
        _ if len == 0 => Ok(NonNull::dangling()),
        Some(start) => Ok(start),
        None => Err(null(name)),
    }
}

/// A caller's variable, known not to be null.
#[derive(Clone, Copy)]
pub struct Out<T>(NonNull<T>);

impl<T: Copy> Out<T> {
    /// # Safety
    /// `pointer` must be null, or valid while the result is used.
    #[inline(always)]
    pub unsafe fn new(pointer: *mut T, name: &str) -> Result<Self> {
        NonNull::new(pointer).map(Self).ok_or_else(|| null(name))
    }

    /// Stores a value.
    #[inline(always)]
    pub fn set(self, value: impl IntoC<T>) {
        // SAFETY: `new`'s caller guaranteed the pointer.
        unsafe { self.0.write(value.into_c()) }
    }

    /// The value of an `inout` argument.
    #[inline(always)]
    pub fn get(self) -> T {
        // SAFETY: as in `set`.
        unsafe { self.0.read() }
    }

    /// Changes the value of an `inout` argument.
    #[inline(always)]
    pub fn update<R>(self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut value = self.get();
        let result = change(&mut value);
        self.set(value);
        result
    }
}

/// A caller's array to read. It is checked when its length is known.
#[derive(Clone, Copy)]
pub struct Array<T> {
    pointer: *const T,
    name: &'static str,
}

impl<T> Array<T> {
    /// # Safety
    /// `pointer` must be null, or hold as many elements as the result is asked for.
    #[inline(always)]
    pub unsafe fn new(pointer: *const T, name: &'static str) -> Self {
        Self { pointer, name }
    }

    /// Its first `len` elements.
    #[inline(always)]
    pub fn get(&self, len: usize) -> Result<&[T]> {
        let start = start(self.pointer, len, self.name)?;
        // SAFETY: `new`'s caller guaranteed the length.
        Ok(unsafe { slice::from_raw_parts(start.as_ptr(), len) })
    }

    /// Whether it is a null pointer.
    pub fn is_null(&self) -> bool {
        self.pointer.is_null()
    }

    /// Fails if it is `MPI_F_STATUS_IGNORE` or its like.
    pub fn refuse_ignored_status(&self) -> Result<()> {
        sentinel::refuse_ignored_status(self.pointer.cast(), self.name)
    }

    /// Whether it is `MPI_UNWEIGHTED`.
    pub fn is_unweighted<A: Abi>(&self) -> bool {
        self.pointer as isize == sentinel::address(A::UNWEIGHTED, &sentinel::UNWEIGHTED)
    }

    /// Whether it is `MPI_WEIGHTS_EMPTY`.
    pub fn is_weights_empty<A: Abi>(&self) -> bool {
        self.pointer as isize == sentinel::address(A::WEIGHTS_EMPTY, &sentinel::WEIGHTS_EMPTY)
    }
}

/// A caller's array to write. It is checked when its length is known.
pub struct OutArray<T>(Array<T>);

impl<T> OutArray<T> {
    /// # Safety
    /// As [`Array::new`], and the elements must be writable.
    #[inline(always)]
    pub unsafe fn new(pointer: *mut T, name: &'static str) -> Self {
        Self(Array { pointer, name })
    }

    /// Its first `len` elements.
    #[inline(always)]
    pub fn get_mut(&mut self, len: usize) -> Result<&mut [T]> {
        let start = start(self.0.pointer, len, self.0.name)?;
        // SAFETY: `new`'s caller guaranteed the length, and MPI forbids an output to have aliases.
        Ok(unsafe { slice::from_raw_parts_mut(start.as_ptr(), len) })
    }

    /// Stores `values` from its start.
    pub fn set(&self, values: impl IntoIterator<Item: IntoC<T>>) -> Result<()> {
        for (index, value) in values.into_iter().enumerate() {
            let start = start(self.0.pointer, 1, self.0.name)?;
            // SAFETY: `new`'s caller guaranteed the length.
            unsafe { start.add(index).write(value.into_c()) };
        }
        Ok(())
    }
}

impl<T> std::ops::Deref for OutArray<T> {
    type Target = Array<T>;

    fn deref(&self) -> &Array<T> {
        &self.0
    }
}
