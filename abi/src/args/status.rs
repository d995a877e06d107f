//! Statuses.

use std::ffi::c_int;
use std::ptr::NonNull;

use oxmpi_runtime::p2p::{Source, Status, Tag};
use oxmpi_runtime::{Result, ensure};

use super::pointer::{null, start};
use super::rank;
use crate::{Abi, Out, sentinel};

/// An `MPI_Status`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CStatus<A: Abi>(A::Status);

impl<A: Abi> CStatus<A> {
    /// Reads a caller's status.
    ///
    /// # Safety
    /// `pointer` must be null, a constant that ignores statuses, or valid.
    #[inline]
    pub unsafe fn incoming(pointer: *const Self, name: &str) -> Result<Self> {
        // SAFETY: the caller guarantees it, and it is only read.
        unsafe { Self::updated(pointer.cast_mut(), name) }.map(Out::get)
    }

    /// A caller's status that cannot be ignored.
    ///
    /// # Safety
    /// As [`Self::incoming`], while the result is used.
    #[inline]
    pub unsafe fn updated(pointer: *mut Self, name: &str) -> Result<Out<Self>> {
        let ignored = pointer as isize == A::STATUS_IGNORE;
        ensure!(!ignored, Arg, "{name} cannot be MPI_STATUS_IGNORE here");
        sentinel::refuse_ignored_status(pointer.cast(), name)?;
        // SAFETY: the caller guarantees it.
        unsafe { Out::new(pointer, name) }
    }

    /// All but `MPI_ERROR`.
    #[inline]
    pub fn get(&self) -> Status {
        let ints = self.0.as_ref();
        let [low, high] = [0, 1].map(|at| ints[A::STATUS_PRIVATE + at] as u32 as usize);
        Status {
            source: rank::source::<A>(ints[A::F_SOURCE as usize]),
            tag: rank::tag::<A>(ints[A::F_TAG as usize]),
            bytes: high >> 1 << 32 | low,
            cancelled: high & 1 != 0,
        }
    }

    /// Stores all but `MPI_ERROR`, which only the calls that complete several requests set.
    #[inline(always)]
    pub fn set(&mut self, status: Status) {
        *self.source() = match status.source {
            Source::Rank(rank) => rank,
            Source::Any => A::ANY_SOURCE,
            Source::Null => A::PROC_NULL,
        };
        *self.tag() = match status.tag {
            Tag::Is(tag) => tag,
            Tag::Any => A::ANY_TAG,
        };
        let private = &mut self.0.as_mut()[A::STATUS_PRIVATE..];
        private[0] = status.bytes as c_int;
        private[1] = (status.bytes >> 32 << 1) as c_int | c_int::from(status.cancelled);
    }

    /// Its `int`s, which are also its form in Fortran.
    pub fn ints(&self) -> &[c_int] {
        self.0.as_ref()
    }

    /// As [`Self::ints`], to change.
    pub fn ints_mut(&mut self) -> &mut [c_int] {
        self.0.as_mut()
    }

    /// `MPI_SOURCE`.
    #[inline(always)]
    pub fn source(&mut self) -> &mut c_int {
        &mut self.0.as_mut()[A::F_SOURCE as usize]
    }

    /// `MPI_TAG`.
    #[inline(always)]
    pub fn tag(&mut self) -> &mut c_int {
        &mut self.0.as_mut()[A::F_TAG as usize]
    }

    /// `MPI_ERROR`.
    #[inline(always)]
    pub fn error(&mut self) -> &mut c_int {
        &mut self.0.as_mut()[A::F_ERROR as usize]
    }
}

/// With `MPI_SUCCESS` as its error.
impl<A: Abi> From<Status> for CStatus<A> {
    fn from(status: Status) -> Self {
        let mut new = Self(A::Status::default());
        new.set(status);
        new
    }
}

/// A caller's status to fill, or `MPI_STATUS_IGNORE`.
#[derive(Clone, Copy)]
pub struct OutStatus<A: Abi>(Option<NonNull<CStatus<A>>>);

impl<A: Abi> OutStatus<A> {
    /// # Safety
    /// `pointer` must be null, `MPI_STATUS_IGNORE`, or valid while the result is used.
    #[inline(always)]
    pub unsafe fn new(pointer: *mut CStatus<A>, name: &str) -> Result<Self> {
        match NonNull::new(pointer) {
            _ if pointer as isize == A::STATUS_IGNORE => Ok(Self(None)),
            None => Err(null(name)),
            status => Ok(Self(status)),
        }
    }

    /// Stores all but `MPI_ERROR`.
    #[inline(always)]
    pub fn set(self, status: Status) {
        if let Some(mut place) = self.0 {
            // SAFETY: `new`'s caller guaranteed the pointer.
            unsafe { place.as_mut() }.set(status);
        }
    }

    /// Stores `MPI_ERROR`.
    #[inline(always)]
    pub fn set_error(self, code: c_int) {
        if let Some(mut place) = self.0 {
            // SAFETY: as in `set`.
            *unsafe { place.as_mut() }.error() = code;
        }
    }
}

/// A caller's array of statuses to fill, or `MPI_STATUSES_IGNORE`.
pub struct OutStatuses<A: Abi> {
    pointer: *mut CStatus<A>,
    name: &'static str,
}

impl<A: Abi> OutStatuses<A> {
    /// # Safety
    /// `pointer` must be null, `MPI_STATUSES_IGNORE`, or hold as many as the result is asked for.
    #[inline(always)]
    pub unsafe fn new(pointer: *mut CStatus<A>, name: &'static str) -> Self {
        Self { pointer, name }
    }

    /// Its first `len` statuses, or `None` if they are ignored.
    #[inline(always)]
    pub fn get_mut(&mut self, len: usize) -> Result<Option<&mut [CStatus<A>]>> {
        if self.pointer as isize == A::STATUSES_IGNORE {
            return Ok(None);
        }
        let start = start(self.pointer, len, self.name)?;
        // SAFETY: `new`'s caller guaranteed the length, and MPI forbids an output to have aliases.
        Ok(Some(unsafe {
            std::slice::from_raw_parts_mut(start.as_ptr(), len)
        }))
    }
}
