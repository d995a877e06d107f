//! Counts, displacements and extents, which the implementations see at 64 bits whatever their width
//! in C.

use std::ffi::c_int;

use oxmpi_runtime::{Result, ensure, error};

use super::pointer::start;
use crate::Abi;

/// `int`, `MPI_Aint` or `MPI_Count`.
pub trait Width: Copy {
    /// Whether it is `MPI_Count`.
    const IS_LARGE: bool = false;
    /// The same value.
    fn widen(self) -> i64;
}

impl Width for c_int {
    #[inline(always)]
    fn widen(self) -> i64 {
        self.into()
    }
}

impl Width for isize {
    #[inline(always)]
    fn widen(self) -> i64 {
        self as i64
    }
}

impl Width for i64 {
    const IS_LARGE: bool = true;

    #[inline(always)]
    fn widen(self) -> i64 {
        self
    }
}

/// An incoming count, displacement or extent.
#[derive(Clone, Copy)]
pub struct Count {
    value: i64,
    name: &'static str,
    is_large: bool,
}

impl Count {
    /// The argument called `name`.
    #[inline(always)]
    pub fn new<W: Width>(value: W, name: &'static str) -> Self {
        Self {
            value: value.widen(),
            name,
            is_large: W::IS_LARGE,
        }
    }

    /// The value, which may be negative.
    #[inline(always)]
    pub fn raw(self) -> i64 {
        self.value
    }

    /// The value, or `MPI_ERR_COUNT` if it is negative.
    #[inline(always)]
    pub fn get(self) -> Result<usize> {
        let Self { value, name, .. } = self;
        ensure!(value >= 0, Count, "{name} is {value}, which is negative");
        Ok(value as usize)
    }

    /// Whether it came as an `MPI_Count`, as in the `_c` calls.
    pub fn is_large(self) -> bool {
        self.is_large
    }
}

/// An incoming array of counts, displacements or extents.
#[derive(Clone, Copy)]
pub struct Counts {
    pointer: *const (),
    name: &'static str,
    is_int: bool,
}

impl Counts {
    /// # Safety
    /// `pointer` must be null, or hold as many elements as the result is asked for.
    #[inline(always)]
    pub unsafe fn new<W: Width>(pointer: *const W, name: &'static str) -> Self {
        Self {
            pointer: pointer.cast(),
            name,
            is_int: size_of::<W>() == size_of::<c_int>(),
        }
    }

    /// Whether its elements are wider than an `int`.
    pub fn is_wide(self) -> bool {
        !self.is_int
    }

    /// Its first `len` values, which may be negative.
    #[inline]
    pub fn raw(self, len: usize) -> Result<impl ExactSizeIterator<Item = i64> + Clone> {
        let start = start(self.pointer, len, self.name)?;
        // SAFETY: `new`'s caller guaranteed the length, and `is_int` tells the width.
        Ok((0..len).map(move |index| unsafe {
            if self.is_int {
                start.cast::<c_int>().add(index).read().into()
            } else {
                start.cast::<i64>().add(index).read()
            }
        }))
    }

    /// Its first `len` values, or `MPI_ERR_COUNT` if one is negative.
    #[inline]
    pub fn get(self, len: usize) -> Result<impl ExactSizeIterator<Item = usize> + Clone> {
        let (values, name) = (self.raw(len)?, self.name);
        match values.clone().enumerate().find(|(_, value)| *value < 0) {
            Some((index, value)) => Err(error!(
                Count,
                "{name}[{index}] is {value}, which is negative"
            )),
            None => Ok(values.map(|value| value as usize)),
        }
    }
}

/// A caller's array of counts, displacements or extents to write.
#[derive(Clone, Copy)]
pub struct OutCounts(Counts);

impl OutCounts {
    /// # Safety
    /// As [`Counts::new`], and the elements must be writable.
    #[inline(always)]
    pub unsafe fn new<W: Width>(pointer: *mut W, name: &'static str) -> Self {
        // SAFETY: the caller guarantees the length.
        Self(unsafe { Counts::new(pointer, name) })
    }

    /// Stores `values` from its start, or fails with `MPI_ERR_VALUE_TOO_LARGE`.
    pub fn set(self, values: impl IntoIterator<Item = i64>) -> Result<()> {
        let mut values = values.into_iter().enumerate();
        values.try_for_each(|(index, value)| self.store(index, value))
    }

    #[inline]
    fn store(self, index: usize, value: i64) -> Result<()> {
        let Counts {
            pointer,
            name,
            is_int,
        } = self.0;
        let start = start(pointer, 1, name)?;
        ensure!(
            !is_int || c_int::try_from(value).is_ok(),
            ValueTooLarge,
            "{name} would be {value}, which an int cannot hold; use the call that ends in _c"
        );
        // SAFETY: `new`'s caller guaranteed the length, and `is_int` tells the width.
        unsafe {
            if is_int {
                start.cast::<c_int>().add(index).write(value as c_int);
            } else {
                start.cast::<i64>().add(index).write(value);
            }
        }
        Ok(())
    }
}

/// A caller's variable for a count, displacement or extent, known not to be null.
#[derive(Clone, Copy)]
pub struct OutCount {
    place: OutCounts,
    is_large: bool,
}

impl OutCount {
    /// # Safety
    /// `pointer` must be null, or valid while the result is used.
    #[inline(always)]
    pub unsafe fn new<W: Width>(pointer: *mut W, name: &'static str) -> Result<Self> {
        start(pointer, 1, name)?;
        // SAFETY: the caller guarantees one element, and no more are used.
        let place = unsafe { OutCounts::new(pointer, name) };
        Ok(Self {
            place,
            is_large: W::IS_LARGE,
        })
    }

    /// Stores a value, or fails with `MPI_ERR_VALUE_TOO_LARGE`.
    #[inline]
    pub fn set(self, value: i64) -> Result<()> {
        self.place.store(0, value)
    }

    /// Stores a value, or `MPI_UNDEFINED` if there is none or it does not fit.
    #[inline]
    pub fn set_or_undefined<A: Abi>(self, value: Option<usize>) -> Result<()> {
        let most = if self.place.0.is_int {
            c_int::MAX.into()
        } else {
            i64::MAX
        };
        let value = value.filter(|value| *value <= most as usize);
        self.set(value.map_or(A::UNDEFINED.into(), |value| value as i64))
    }

    /// The value of an `inout` argument.
    #[inline]
    pub fn get(self) -> Count {
        let value = self.place.0.raw(1).into_iter().flatten().sum();
        Count {
            value,
            name: self.place.0.name,
            is_large: self.is_large,
        }
    }
}
