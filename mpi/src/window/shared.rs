//! Windows that the ranks of one host use as ordinary memory.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use oxmpi_rma::Flavor;

use super::memory::{Memory, ReadGuard, WriteGuard};
use crate::{Comm, Element, Funneled, Level, Result};

/// One array that the ranks of a host all have in their memory. Each rank's part of it is behind a
/// lock, as in an `RwLock` between processes.
///
/// ```
/// oxmpi::launch(3, |world| {
///     let host = world.split_shared()?;
///     let table = oxmpi::SharedWindow::<usize>::new(&host, 2)?;
///     table.write(host.rank())?.fill(host.rank());
///     host.barrier()?;
///     assert_eq!(*table.read_all()?, [0, 0, 1, 1, 2, 2]);
///     Ok(())
/// });
/// ```
///
/// A rank may have guards for several parts, but asking twice for one part is an error. Dropping the
/// window does not wait: its memory stays until every rank has dropped it.
pub struct SharedWindow<T, L: Level = Funneled> {
    memory: Memory<T>,
    /// The locks belong to the process, so two threads must not ask for them at once.
    level: PhantomData<Cell<L>>,
}

impl<T: Element, L: Level> SharedWindow<T, L> {
    /// A window of zeros, in which this rank's part has `len`. Collective.
    ///
    /// # Errors
    /// Unless all the ranks share memory, as those of [`Comm::split_shared`] do.
    pub fn new(comm: &Comm<L>, len: usize) -> Result<Self> {
        Ok(Self {
            memory: call!(
                "MPI_Win_allocate_shared",
                Memory::allocate(comm, Flavor::Shared, len)
            )?,
            level: PhantomData,
        })
    }

    /// The length of each rank's part.
    pub fn lens(&self) -> &[usize] {
        &self.memory.lens
    }

    /// Waits until nobody is changing the part of `rank`, and lends it.
    pub fn read(&self, rank: usize) -> Result<ReadGuard<'_, T>> {
        // SAFETY: every rank has this type of window, which writes only under exclusive locks.
        unsafe { self.memory.read(rank) }
    }

    /// As [`read`](Self::read), for all the parts as one slice.
    pub fn read_all(&self) -> Result<ReadGuard<'_, T>> {
        // SAFETY: likewise, and no rank gave the hint that allows gaps between the parts.
        unsafe { self.memory.read_all() }
    }

    /// Waits until nobody else is using the part of `rank`, and lends it.
    pub fn write(&self, rank: usize) -> Result<WriteGuard<'_, T>> {
        self.memory.write(rank)
    }

    /// Drops it, and waits until every rank has.
    pub fn free(self) -> Result<()> {
        self.memory.free()
    }
}

impl<T, L: Level> fmt::Debug for SharedWindow<T, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedWindow({:?})", self.memory.lens)
    }
}
