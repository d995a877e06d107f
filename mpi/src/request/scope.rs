//! Where nonblocking operations start, and how long their buffers must live.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use oxmpi_runtime::job::{self, ThreadLevel};
use oxmpi_runtime::request::{self as raw, service};
use oxmpi_runtime::{self as runtime, Handle, comm, ensure};
use oxmpi_sys::biased::BiasedMutex;
use slab::Slab;

use super::{Note, Request, success};
use crate::comm::Core;
use crate::failure::Failure;
use crate::{Comm, Error, Funneled, Level, Result};

/// Starts nonblocking and persistent operations whose buffers last for `'scope`.
///
/// [`Comm::scope`] gives one that can borrow. A [`Comm`] is itself a `Scope<'static, 'static>`.
pub struct Scope<'scope, 'env: 'scope, L: Level = Funneled> {
    core: Arc<Core>,
    /// The scope's pending operations. A communicator, whose `'scope` is `'static`, tracks none.
    pub(super) ledger: Option<&'scope Ledger>,
    /// Neither lifetime may be exchanged for a shorter one.
    invariant: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
    level: PhantomData<L>,
}

/// The operations of one scope that nobody has waited for.
pub(super) struct Ledger(BiasedMutex<Entries>);

#[derive(Default)]
struct Entries {
    pending: Slab<raw::Request>,
    /// The owned buffers of requests that were dropped.
    kept_buffers: Vec<Box<dyn Send>>,
}

/// A request's entry in a ledger.
#[derive(Clone, Copy)]
pub(super) struct LedgerEntry<'scope> {
    ledger: &'scope Ledger,
    key: u32,
}

/// An operation that was over at once needs no entry.
const NO_ENTRY: u32 = u32::MAX;

impl LedgerEntry<'_> {
    /// Removes the entry, because the request's owner is about to wait for the operation itself.
    #[inline(always)]
    pub fn remove(self) {
        if self.key != NO_ENTRY {
            self.ledger.0.lock().pending.remove(self.key as usize);
        }
    }

    /// Has `buffers` dropped at the end of the scope.
    pub fn keep(self, buffers: Box<dyn Send>) {
        self.ledger.0.lock().kept_buffers.push(buffers);
    }
}

impl Ledger {
    #[inline]
    fn new() -> Self {
        Self(BiasedMutex::favouring_this_thread(Entries::default()))
    }

    #[inline(always)]
    fn enter(&self, raw: raw::Request) -> LedgerEntry<'_> {
        let key = match raw {
            service::FINISHED => NO_ENTRY,
            _ => self.insert(raw),
        };
        LedgerEntry { ledger: self, key }
    }

    #[inline(always)]
    fn insert(&self, raw: raw::Request) -> u32 {
        /// Enough for most halo exchanges, in one allocation.
        const FIRST_ROOM: usize = 64;
        let pending = &mut self.0.lock().pending;
        if pending.capacity() == 0 {
            pending.reserve(FIRST_ROOM);
        }
        pending.insert(raw) as u32
    }

    /// Ends the operations of a scope whose body has failed, and passes that failure on.
    #[cold]
    fn abandon(&self, failure: Failure) -> Error {
        let pending: Vec<_> = self.0.lock().pending.iter().map(|(_, &raw)| raw).collect();
        let awaited = "the operations that cannot be cancelled";
        let notice = (!pending.is_empty()).then(|| failure.notice("a scope", awaited));
        let is_over = call!("MPI_Cancel", {
            let collectives: Vec<_> = pending
                .iter()
                .filter(|raw| raw.withdraw().is_err())
                .collect();
            raw::test_all(collectives.iter().map(|&&raw| Ok(Some(raw))))
        });
        // If a collective is still pending, print now: a peer that has gone on to a different
        // collective may detect the mismatch and end the job at any moment.
        if let (Some(notice), Ok(false)) = (&notice, is_over) {
            notice.print();
        }
        // The body's failure is the one to report.
        let _ = self.wait_all();
        failure.resume()
    }

    /// Waits for every operation, even after one has failed.
    fn wait_all(&self) -> Result<()> {
        let Entries {
            pending,
            kept_buffers,
        } = std::mem::take(&mut *self.0.lock());
        let requests = || pending.iter().map(|(_, &raw)| raw);
        let waited = call!("MPI_Waitall", {
            // An error is ignored here, because the loop below meets it again and waits for the
            // rest.
            let _ = raw::await_last(requests().map(|raw| Ok(Some(raw))));
            let mut failure = None;
            for raw in requests() {
                if let Err(error) = raw.wait().and_then(success) {
                    failure.get_or_insert(error);
                }
            }
            // Any wait, even for a complete request, flushes the sends that a transport has
            // batched.
            service::FINISHED.wait()?;
            failure.map_or(Ok(()), Err)
        });
        drop(kept_buffers);
        waited
    }
}

impl<L: Level> Comm<L> {
    /// Lets nonblocking operations borrow their buffers. The scope waits for each operation that
    /// `body` does not, so its requests may simply be dropped. A receive that owns its buffer, or has
    /// been polled as a future, is cancelled when it is dropped, as it is outside a scope.
    ///
    /// ```
    /// # let world = oxmpi::init()?;
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, last) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let mut row = [0.0, 1.0, 2.0, 3.0];
    /// let (halo, own) = row.split_at_mut(1);
    /// world.scope(|scope| {
    ///     scope.irecv(halo, last, 0)?;
    ///     scope.isend(&own[2], next, 0)?;
    ///     Ok(())
    /// })?;
    /// assert_eq!(row[0], 3.0);
    /// # Ok::<(), oxmpi::Error>(())
    /// ```
    ///
    /// # Errors
    /// That of `body`, or else of the first operation that the scope waited for and that failed. If
    /// `body` fails or panics, its receives and unmatched sends are cancelled first, and a message that
    /// had matched goes to the next receive that fits. Collectives cannot be cancelled, and still use
    /// their buffers, so the scope must wait for them. It prints the failure to stderr before that
    /// wait, since the other ranks might never join in.
    #[inline]
    pub fn scope<'env, R>(
        &self,
        body: impl for<'scope> FnOnce(&Scope<'scope, 'env, L>) -> Result<R>,
    ) -> Result<R> {
        let ledger = Ledger::new();
        match Failure::catch(|| body(&Scope::new(self.core.clone(), Some(&ledger)))) {
            Ok(result) => ledger.wait_all().map(|()| result),
            Err(failure) => Err(ledger.abandon(failure)),
        }
    }
}

impl<L: Level> Scope<'static, 'static, L> {
    pub(crate) fn endless(core: Arc<Core>) -> Self {
        Self::new(core, None)
    }
}

impl<'scope, 'env, L: Level> Scope<'scope, 'env, L> {
    #[inline(always)]
    fn new(core: Arc<Core>, ledger: Option<&'scope Ledger>) -> Self {
        Self {
            core,
            ledger,
            invariant: PhantomData,
            level: PhantomData,
        }
    }

    /// The same scope, for operations on another communicator.
    pub fn on(&self, comm: &Comm<L>) -> Self {
        Self::new(comm.core.clone(), self.ledger)
    }

    #[inline(always)]
    pub(crate) fn handle(&self) -> Handle<comm::Comm> {
        self.core.handle
    }

    #[inline(always)]
    pub(crate) fn object(&self) -> &Arc<comm::Comm> {
        &self.core.object
    }

    /// A weak reference that stays alive for as long as any scope of this communicator does.
    #[cfg(feature = "launch")]
    pub(crate) fn weak_core(&self) -> std::sync::Weak<Core> {
        Arc::downgrade(&self.core)
    }

    /// Runs a collective call. Two at once on one communicator would race in its shared memory.
    #[inline(always)]
    pub(crate) fn collectively<T>(
        &self,
        body: impl FnOnce(&Arc<comm::Comm>) -> runtime::Result<T>,
    ) -> runtime::Result<T> {
        job::running()?;
        let flag = &self.core.is_in_collective;
        let was_set = if L::LEVEL == ThreadLevel::Multiple {
            flag.swap(true, Ordering::Acquire)
        } else {
            let was_set = flag.load(Ordering::Relaxed);
            flag.store(true, Ordering::Relaxed);
            was_set
        };
        ensure!(
            !was_set,
            Comm,
            "another collective call is under way on the communicator; give each thread a duplicate"
        );
        let result = body(self.object());
        if let Err(error) = &result
            && error.class() != runtime::ErrorClass::NotSame
        {
            self.object().note_refusal();
        }
        flag.store(false, Ordering::Release);
        result
    }

    /// The request of an operation that has just started. One with a `note` is a receive, and is
    /// cancelled if it is dropped outside a scope.
    ///
    /// # Safety
    /// `held` must keep all the operation's memory in place and out of reach, wherever it is moved.
    /// Any thread may drop it, and that must not panic.
    #[inline(always)]
    pub(crate) unsafe fn request<T: 'scope>(
        &self,
        raw: raw::Request,
        held: T,
        note: Option<Note<T>>,
    ) -> Request<'scope, T, L> {
        // SAFETY: the caller vouches for `held`, which lasts as long as our ledger does.
        unsafe { Request::new(self.ledger, raw, held, note) }
    }
}

impl<'scope, T, L: Level> Request<'scope, T, L> {
    /// # Safety
    /// As for [`Scope::request`]. `T` must outlive the ledger's scope, or be `'static` if there is none.
    #[inline(always)]
    pub(super) unsafe fn new(
        ledger: Option<&'scope Ledger>,
        raw: raw::Request,
        held: T,
        note: Option<Note<T>>,
    ) -> Self {
        Self {
            raw: Some(raw),
            held: MaybeUninit::new(held),
            note,
            is_sole_reader: false,
            ledger_entry: ledger.map(|ledger| ledger.enter(raw)),
            level: PhantomData,
        }
    }
}
