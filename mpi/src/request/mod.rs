//! Operations that end after the call that starts them.
//!
//! A request owns whatever keeps its buffers in place, and gives that up only once the operation is
//! over. So forgetting a request leaks its buffers, which is harmless if they are owned. Borrowed ones
//! need a [`Scope`], which knows every operation started in it and outlasts them all.
#![allow(unsafe_code)]

mod persistent;
mod scope;
mod several;

use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll};

use oxmpi_runtime::request::{self as raw, Completion, Readiness, service};
use oxmpi_runtime::{self as runtime, error, p2p};

pub use persistent::Persistent;
pub use scope::Scope;
pub use several::{test_any, wait_all, wait_any, wait_some};

use crate::{Funneled, Level, Result};
use scope::LedgerEntry;

/// Records a receive's status in what its request gives.
pub(crate) type Note<T> = fn(&mut T, p2p::Status) -> runtime::Result<()>;

/// An operation under way. It holds the buffers, and gives them back as a `T` once it is over:
/// [`wait`](Self::wait) for it, or `.await` it on any executor.
///
/// Dropping one never blocks, and loses no message. A receive is cancelled, and a message that had
/// matched it goes to the next receive that fits, in order. Anything else runs on and then frees its
/// buffers. In a [`scope`](crate::Comm::scope), a receive into a borrowed buffer runs on too, unless
/// it has been polled as a future, and the scope waits for whatever runs on.
pub struct Request<'scope, T, L: Level = Funneled> {
    /// `None` once `held` has been given up.
    raw: Option<raw::Request>,
    /// The buffers' owner. `MaybeUninit` stops the compiler from assuming that a `Box` or a `&mut`
    /// in here is the only pointer to them, since the runtime has another.
    held: MaybeUninit<T>,
    /// Stores the status in `held`. Only receives have this.
    note: Option<Note<T>>,
    /// Whether a receive's data can be read only through this request. Dropping the request must
    /// then cancel the receive, or the message would be lost.
    is_sole_reader: bool,
    ledger_entry: Option<LedgerEntry<'scope>>,
    level: PhantomData<L>,
}

/// How a request ended that was asked to cancel.
#[derive(Debug, PartialEq, Eq)]
pub enum Ending<T> {
    /// Nothing was sent or received. A receive's status means nothing.
    Cancelled(T),
    /// It was too late, and the operation has happened.
    Completed(T),
}

/// The status of an operation that succeeded.
#[inline(always)]
pub(crate) fn success(completion: Completion) -> runtime::Result<p2p::Status> {
    completion.error.map_or(Ok(completion.status), Err)
}

impl<T, L: Level> Request<'_, T, L> {
    /// Waits until the operation is over.
    ///
    /// # Errors
    /// If it failed, as when the message was longer than the buffer. The buffers are then dropped.
    #[inline]
    pub fn wait(mut self) -> Result<T> {
        call!("MPI_Wait", Ok(self.complete()?.0))
    }

    /// Makes some progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn test(&self) -> Result<bool> {
        call!("MPI_Test", self.is_done())
    }

    /// Cancels a send or a receive unless it has been matched, and waits until it is over.
    ///
    /// # Errors
    /// A collective cannot be cancelled. It is dropped, and so runs on.
    pub fn cancel(mut self) -> Result<Ending<T>> {
        call!("MPI_Cancel", {
            self.raw()?.cancel()?;
            Ok(match self.complete()? {
                (held, status) if status.cancelled => Ending::Cancelled(held),
                (held, _) => Ending::Completed(held),
            })
        })
    }

    #[inline(always)]
    fn raw(&self) -> runtime::Result<raw::Request> {
        (self.raw).ok_or_else(|| error!(Request, "the request has been awaited already"))
    }

    /// Notes whether a receive owns its buffer, which is then freed with the request.
    #[inline(always)]
    pub(crate) fn owning(mut self, owns_buffer: bool) -> Self {
        self.is_sole_reader = owns_buffer;
        self
    }

    fn is_done(&self) -> runtime::Result<bool> {
        raw::test_all(std::iter::once(self.raw().map(Some)))
    }

    #[inline(always)]
    fn complete(&mut self) -> runtime::Result<(T, p2p::Status)> {
        let raw = self.raw()?;
        self.raw = None;
        if let Some(ledger_entry) = self.ledger_entry {
            ledger_entry.remove();
        }
        // The wait itself fails only after `MPI_Finalize`, when nothing uses the buffers either.
        let status = raw.wait_then(success);
        // SAFETY: it is initialised while `raw` is there, and the operation is over.
        let mut held = unsafe { self.held.assume_init_read() };
        let status = status?;
        if let Some(note) = self.note {
            note(&mut held, status)?;
        }
        Ok((held, status))
    }

    /// Moves the buffers to the heap, for something else to drop.
    ///
    /// # Safety
    /// `held` must be initialised, and not used again. The result must be dropped before `'scope`
    /// ends, and not before the operation does.
    unsafe fn take_buffers(&mut self) -> Box<dyn Send> {
        struct Buffers<T>(MaybeUninit<T>);
        // SAFETY: whoever makes a request vouches that any thread may drop its `T`.
        unsafe impl<T> Send for Buffers<T> {}
        impl<T> Drop for Buffers<T> {
            fn drop(&mut self) {
                // SAFETY: it was initialised when it came here.
                unsafe { self.0.assume_init_drop() }
            }
        }
        let held = std::mem::replace(&mut self.held, MaybeUninit::uninit());
        let buffers: Box<dyn Send + '_> = Box::new(Buffers(held));
        // SAFETY: only the lifetime changes, for which the caller answers.
        unsafe { std::mem::transmute(buffers) }
    }

    /// Lets an operation outside any scope end by itself.
    #[inline(never)]
    fn detach(raw: raw::Request, buffers: Box<dyn Send>) {
        // The call fails only after `MPI_Finalize`, which has ended the operation too.
        let _ = call!("MPI_Request_free", raw.free_with(buffers));
    }

    /// Cancels a receive, and leaves any message that it had matched for a later receive. Unless
    /// that message is still arriving, the buffer is freed now and not at the end of the scope.
    #[inline(never)]
    fn withdraw(&mut self, raw: raw::Request) {
        // The call fails only after `MPI_Finalize`, which has ended the operation too.
        let _ = call!("MPI_Cancel", {
            raw.withdraw()?;
            let is_over = raw.readiness()? != Readiness::Pending;
            is_over.then(|| self.complete()).transpose()
        });
    }
}

impl<T, L: Level> Drop for Request<'_, T, L> {
    #[inline(always)]
    fn drop(&mut self) {
        let is_unread = self.note.is_some() && (self.is_sole_reader || self.ledger_entry.is_none());
        if let Some(raw) = self.raw.filter(|_| is_unread) {
            self.withdraw(raw);
        }
        let Some(raw) = self.raw else { return };
        // SAFETY: `held` is initialised while `raw` is there. A scope drops kept buffers when it has
        // waited for its operations. Without one, `T` is `'static`, and the runtime waits.
        unsafe {
            match self.ledger_entry {
                Some(_) if raw == service::FINISHED => self.held.assume_init_drop(),
                Some(ledger_entry) if std::mem::needs_drop::<T>() => {
                    ledger_entry.keep(self.take_buffers())
                }
                Some(_) => {}
                None => Self::detach(raw, self.take_buffers()),
            }
        }
    }
}

// The buffers are not inside the request, so moving it does not move them.
impl<T, L: Level> Unpin for Request<'_, T, L> {}

/// While any request is pending as a future, one thread of the library makes progress, and sleeps
/// when there is none to make.
impl<T, L: Level> Future for Request<'_, T, L> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        if self.test()? {
            return Poll::Ready(call!("MPI_Wait", Ok(self.complete()?.0)));
        }
        // Code that drops a pending future, as `select!` does, assumes that it received nothing.
        self.is_sole_reader = true;
        // This is outside `call!`, because cloning a waker runs the executor's code, which may
        // panic.
        let followed = self
            .raw()
            .and_then(|raw| raw.wake_when_done(context.waker()));
        followed.map_err(|cause| crate::Error::new("MPI_Test", cause))?;
        Poll::Pending
    }
}

impl<T, L: Level> fmt::Debug for Request<'_, T, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}
