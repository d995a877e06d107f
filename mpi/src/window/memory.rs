//! What both kinds of window are made of, and the guards that lend their memory.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use oxmpi_rma::{self as rma, Flavor, Hold, Part};
use oxmpi_runtime::p2p::Dest;
use oxmpi_runtime::request::service;
use oxmpi_runtime::{self as runtime, Handle, ensure, job};

use crate::deferred_free::{self, DeferredFree};
use crate::peer::destination;
use crate::{Comm, Element, Level, Result};

/// A window of the runtime, all of whose parts are arrays of `T`.
pub(super) struct Memory<T> {
    /// The window has no handle while it is in use, since C code could unlock it through one.
    pub object: Arc<rma::Window>,
    is_given_up: bool,
    pub rank: usize,
    pub lens: Box<[usize]>,
    elements: PhantomData<T>,
}

impl<T: Element> Memory<T> {
    pub fn allocate<L: Level>(comm: &Comm<L>, flavor: Flavor, len: usize) -> runtime::Result<Self> {
        // Each process maps the parts at another address, a whole number of pages away.
        const {
            assert!(
                align_of::<T>() <= 4096,
                "a window's elements are aligned to a page at most"
            )
        };
        let (unit, alignment) = (size_of::<T>(), align_of::<T>());
        let size = |len: usize| isize::try_from(len.checked_mul(unit)?).ok();
        comm.collectively(|comm| {
            ensure!(
                !comm.is_inter(),
                Comm,
                "a window cannot be made on an intercommunicator; merge it first"
            );
            // `Window` and `SharedWindow` have different locking rules, and references into a
            // window are safe only if every rank follows the same rules.
            let kind = [flavor as usize, unit, alignment];
            let asked = service::allgather(comm, runtime::comm::Kind::Window, [kind, [len; 3]])?;
            for (rank, &[their_kind, [len, ..]]) in asked.iter().enumerate() {
                ensure!(
                    their_kind == kind,
                    NotSame,
                    "rank {rank} asks for another kind of window, or another type of element"
                );
                ensure!(
                    size(len).is_some(),
                    NoMem,
                    "rank {rank} asks for {len} elements, which is more than an address space holds"
                );
            }
            deferred_free::sweep()?;
            let part = Part {
                size: (len * unit) as i64,
                unit: unit as i64,
                alignment: alignment.max(64),
            };
            let handle = rma::Window::allocate(comm, flavor, part, None)?;
            Ok(Self {
                object: handle.remove()?,
                is_given_up: false,
                rank: comm.rank(),
                lens: asked.iter().map(|[_, [len, ..]]| *len).collect(),
                elements: PhantomData,
            })
        })
    }

    /// Locks a part that this process can address.
    fn lend(&self, rank: usize, hold: Hold) -> Result<Loan<'_, T>> {
        call!("MPI_Win_lock", {
            job::running()?;
            let target = destination(rank)?;
            let base = self.object.view(target)?.base;
            self.object.lock(target, hold, false)?;
            Ok(self.loan(Some(target), base, self.lens[rank]))
        })
    }

    fn loan(&self, rank: Option<Dest>, base: *mut u8, len: usize) -> Loan<'_, T> {
        let first = NonNull::new(base.cast()).filter(|_| len > 0);
        Loan {
            object: &self.object,
            rank,
            items: NonNull::slice_from_raw_parts(first.unwrap_or(NonNull::dangling()), len),
        }
    }

    /// Lends a rank's part under its exclusive lock. No other access can overlap, since each needs
    /// a lock on the part, or an epoch that the part's owner is inside.
    pub fn write(&self, rank: usize) -> Result<WriteGuard<'_, T>> {
        self.lend(rank, Hold::Exclusive).map(WriteGuard)
    }

    /// # Safety
    /// No rank may write under a shared lock.
    pub unsafe fn read(&self, rank: usize) -> Result<ReadGuard<'_, T>> {
        self.lend(rank, Hold::Shared).map(ReadGuard)
    }

    /// # Safety
    /// As for [`Self::read`], and the parts must follow each other in this process's memory.
    pub unsafe fn read_all(&self) -> Result<ReadGuard<'_, T>> {
        call!("MPI_Win_lock_all", {
            job::running()?;
            let base = self.object.view(Dest::Null)?.base;
            self.object.lock_all(false)?;
            Ok(ReadGuard(self.loan(None, base, self.lens.iter().sum())))
        })
    }
}

impl<T> Memory<T> {
    fn part(&mut self) -> runtime::Result<DeferredFree<rma::Window>> {
        self.is_given_up = true;
        job::running()?;
        Ok(DeferredFree {
            handle: Handle::new(self.object.clone())?,
            request: self.object.begin_free()?,
            end: rma::Window::end_free,
        })
    }

    pub fn free(mut self) -> Result<()> {
        call!("MPI_Win_free", self.part()?.wait())
    }
}

impl<T> Drop for Memory<T> {
    fn drop(&mut self) {
        if !self.is_given_up {
            // The call fails only after `MPI_Finalize`, when nothing is left to free.
            let _ = call!("MPI_Win_free", self.part()?.detach());
        }
    }
}

/// Elements under a lock on `rank`, or on all ranks.
struct Loan<'a, T> {
    object: &'a rma::Window,
    rank: Option<Dest>,
    items: NonNull<[T]>,
}

impl<T> Drop for Loan<'_, T> {
    fn drop(&mut self) {
        // The unlock releases the lock before anything can fail, so its error may be ignored.
        let _ = match self.rank {
            Some(rank) => call!("MPI_Win_unlock", self.object.unlock(rank)),
            None => call!("MPI_Win_unlock_all", self.object.unlock_all()),
        };
    }
}

/// Elements of a window that no rank can change until this is dropped.
#[must_use = "dropping it unlocks"]
pub struct ReadGuard<'a, T>(Loan<'a, T>);

/// Elements of a window that no other rank can reach until this is dropped.
#[must_use = "dropping it unlocks"]
pub struct WriteGuard<'a, T>(Loan<'a, T>);

impl<T> Deref for ReadGuard<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the window is mapped while it is borrowed, any bytes are valid for its elements,
        // and the lock keeps writers out.
        unsafe { self.0.items.as_ref() }
    }
}

impl<T> Deref for WriteGuard<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: as for a `ReadGuard`.
        unsafe { self.0.items.as_ref() }
    }
}

impl<T> DerefMut for WriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: likewise, and the lock is exclusive. A process cannot take it twice.
        unsafe { self.0.items.as_mut() }
    }
}

impl<T: fmt::Debug> fmt::Debug for ReadGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for WriteGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
