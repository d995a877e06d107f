//! One-sided communication.
//!
//! Another rank can touch a part only under a lock, or while its owner is inside the closure of a
//! fence or an exposure. A reference to the part takes the exclusive lock and borrows the window, so
//! it overlaps neither. Epochs are closures, not guards, because a guard can be forgotten.

mod epoch;
mod memory;
mod shared;
#[cfg(doctest)]
mod soundness;

use std::fmt;
use std::marker::PhantomData;

use oxmpi_rma::{self as rma, Flavor, Hold};
use oxmpi_runtime::{ensure, job};

pub use epoch::{Epoch, Location};
pub use memory::{ReadGuard, WriteGuard};
pub use shared::SharedWindow;

use crate::error::{PANICKED, panic_text};
use crate::failure::Failure;
use crate::peer::destination;
use crate::{Comm, Element, Error, ErrorClass, Funneled, Group, Level, Result};
use memory::Memory;

/// An array of `T` on each rank, which the others read and write without that rank's help.
///
/// They do so in an [`Epoch`], and all their accesses are complete when it ends. A rank reaches its
/// own part through [`local`](Self::local).
///
/// ```
/// oxmpi::launch(4, |world| {
///     let mut window = oxmpi::Window::<usize>::new(world, 1)?;
///     let next = (world.rank() + 1) % world.size();
///     window.fence(|epoch| epoch.put(&world.rank(), next, 0))?;
///     assert_eq!((window.local()?[0] + 1) % world.size(), world.rank());
///     Ok(())
/// });
/// ```
///
/// An epoch ends properly even if its closure gives an `Err`, which is printed to stderr if the other
/// ranks keep it waiting. A panic in one that other ranks take part in ends the job. Dropping the
/// window does not wait: the others can use this rank's part until they have all dropped it.
pub struct Window<T, L: Level = Funneled> {
    memory: Memory<T>,
    level: PhantomData<L>,
}

impl<T: Element, L: Level> Window<T, L> {
    /// A window of zeros, in which this rank's part has `len`. Collective.
    pub fn new(comm: &Comm<L>, len: usize) -> Result<Self> {
        Ok(Self {
            memory: call!(
                "MPI_Win_allocate",
                Memory::allocate(comm, Flavor::Allocated, len)
            )?,
            level: PhantomData,
        })
    }

    /// The length of each rank's part.
    pub fn lens(&self) -> &[usize] {
        &self.memory.lens
    }

    /// Lends this rank's part. It holds that part's exclusive lock, so drop it before waiting for a
    /// rank that may want the lock too.
    pub fn local(&mut self) -> Result<WriteGuard<'_, T>> {
        self.memory.write(self.memory.rank)
    }

    /// An epoch in which every rank may access every other. Collective.
    pub fn fence<'env, R>(
        &mut self,
        body: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let window = self.running("MPI_Win_fence")?;
        match call!("MPI_Win_fence", window.fence(false)) {
            // This error comes before any communication, so it can be returned. After any other,
            // the peers may already be accessing this rank's memory, so the job must end.
            Err(error) if error.class() == ErrorClass::RmaSync => return Err(error),
            opened => or_fail(opened),
        }
        let close = || call!("MPI_Win_fence", window.fence(true));
        within(Others::TakePart, || body(&Epoch::new(window)), close)
    }

    /// An epoch of access to `rank`, during which nobody else has one.
    pub fn lock<'env, R>(
        &mut self,
        rank: usize,
        body: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.locked(rank, Hold::Exclusive, body)
    }

    /// An epoch of access to `rank`, which other ranks' shared epochs may overlap.
    pub fn lock_shared<'env, R>(
        &mut self,
        rank: usize,
        body: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.locked(rank, Hold::Shared, body)
    }

    fn locked<'env, R>(
        &mut self,
        rank: usize,
        hold: Hold,
        body: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let window = self.running("MPI_Win_lock")?;
        call!("MPI_Win_lock", window.lock(destination(rank)?, hold, false))?;
        let close = || call!("MPI_Win_unlock", window.unlock(destination(rank)?));
        within(Others::Rest, || body(&Epoch::new(window)), close)
    }

    /// As [`lock_shared`](Self::lock_shared), for every rank. It is not collective.
    pub fn lock_all<'env, R>(
        &mut self,
        body: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let window = self.running("MPI_Win_lock_all")?;
        call!("MPI_Win_lock_all", window.lock_all(false))?;
        let close = || call!("MPI_Win_unlock_all", window.unlock_all());
        within(Others::Rest, || body(&Epoch::new(window)), close)
    }

    /// Post, start, complete and wait: an epoch in which `origins` may access this rank, and this
    /// rank `targets`. Each of those calls it too, with this rank in the opposite group. Either group
    /// may be empty.
    pub fn pair<'env, R>(
        &mut self,
        origins: &Group,
        targets: &Group,
        body: impl FnOnce(&Epoch<'_, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let window = self.running("MPI_Win_post")?;
        call!("MPI_Win_post", {
            // The groups are checked first, because a post cannot be taken back.
            let strangers = origins
                .0
                .union(&targets.0)
                .difference(window.group())
                .size();
            ensure!(
                strangers == 0,
                Group,
                "{strangers} of the origins and targets are not in the window's communicator"
            );
            window.check_no_epoch()
        })?;
        or_fail(call!("MPI_Win_post", window.post(&origins.0, false)));
        or_fail(call!("MPI_Win_start", window.start(&targets.0, false)));
        let close = || {
            call!("MPI_Win_complete", window.complete())?;
            call!("MPI_Win_wait", window.wait())
        };
        within(Others::TakePart, || body(&Epoch::new(window)), close)
    }

    /// Drops it, and waits until every rank has.
    pub fn free(self) -> Result<()> {
        self.memory.free()
    }

    fn running(&self, call: &'static str) -> Result<&rma::Window> {
        job::running().map_err(|cause| Error::new(call, cause))?;
        Ok(&self.memory.object)
    }
}

/// What other ranks do in an epoch.
enum Others {
    TakePart,
    Rest,
}

/// Runs `close` after `body`, however that ends.
fn within<R>(
    others: Others,
    body: impl FnOnce() -> Result<R>,
    close: impl Fn() -> Result<()>,
) -> Result<R> {
    match Failure::catch(body) {
        Ok(result) => {
            or_fail(close());
            Ok(result)
        }
        Err(failure) => Err(close_after(failure, others, &close)),
    }
}

#[cold]
fn close_after(failure: Failure, others: Others, close: &dyn Fn() -> Result<()>) -> Error {
    if let (Failure::Panic(panic), Others::TakePart) = (&failure, others) {
        let (rank, text) = (
            job::current().map_or(0, |job| job.rank),
            panic_text(&**panic),
        );
        let message = format!("oxmpi: rank {rank} panicked in a window's epoch: {text}");
        job::abort(PANICKED, &message);
    }
    let notice = failure.notice("a window's epoch", "the epoch to end");
    or_fail(close().inspect_err(|_| notice.print()));
    failure.resume()
}

/// For a failure after which other ranks, or transfers, might use memory that is no longer lent.
fn or_fail(outcome: Result<()>) {
    outcome.unwrap_or_else(|error| job::abort(1, &format!("oxmpi: {error}")));
}

impl<T, L: Level> fmt::Debug for Window<T, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Window({:?})", self.memory.lens)
    }
}
