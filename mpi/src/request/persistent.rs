//! Operations that are prepared once and started many times.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use oxmpi_runtime::request as raw;
use oxmpi_runtime::{self as runtime, p2p};

use super::scope::Ledger;
use super::{Request, Scope};
use crate::{Buffer, BufferMut, Funneled, Hold, HoldMut, Level, Result, Status};

/// Makes the status of a persistent receive.
type Report = fn(p2p::Status) -> runtime::Result<Status<Option<usize>>>;

/// A prepared operation that is not under way, so its buffers may be read and written. Starting it
/// turns it into a [`Request`], which gives it back.
///
/// ```
/// # let world = oxmpi::init()?;
/// use oxmpi::op::Sum;
///
/// let mut total = world.allreduce_in_place_init(vec![0], Sum)?;
/// for step in 0..3 {
///     total.data_mut()[0] = step;
///     total = total.start()?.wait()?;
///     assert_eq!(total.data(), [step * world.size()]);
/// }
/// # Ok::<(), oxmpi::Error>(())
/// ```
pub struct Persistent<'scope, H, L: Level = Funneled> {
    raw: raw::Request,
    /// Always initialised. The runtime points into its buffers, so it is never lent as it is.
    held: MaybeUninit<H>,
    report: Option<Report>,
    /// Whether it is a receive whose buffer goes when it is dropped.
    pub(crate) owns_buffer: bool,
    status: Option<Status>,
    ledger: Option<&'scope Ledger>,
    level: PhantomData<L>,
}

impl<'scope, L: Level> Scope<'scope, '_, L> {
    /// An operation that has just been prepared. Receives have a `report`.
    ///
    /// # Safety
    /// As for [`Self::request`].
    pub(crate) unsafe fn persistent<H: 'scope>(
        &self,
        raw: raw::Request,
        held: H,
        report: Option<Report>,
    ) -> Persistent<'scope, H, L> {
        Persistent {
            raw,
            held: MaybeUninit::new(held),
            report,
            owns_buffer: false,
            status: None,
            ledger: self.ledger,
            level: PhantomData,
        }
    }
}

impl<'scope, H, L: Level> Persistent<'scope, H, L> {
    /// Starts the operation.
    #[inline]
    pub fn start(self) -> Result<Request<'scope, Self, L>> {
        call!("MPI_Start", self.raw.start())?;
        let note = self.report.map(|_| Self::note as _);
        let owns_buffer = self.owns_buffer;
        // SAFETY: this value's maker vouched for `H`, in the scope that has this ledger.
        Ok(unsafe { Request::new(self.ledger, self.raw, self, note) }.owning(owns_buffer))
    }

    fn note(&mut self, status: p2p::Status) -> runtime::Result<()> {
        let status = self.report.map(|report| report(status)).transpose()?;
        self.status = status.and_then(|Status { source, tag, len }| {
            source.map(|source| Status { source, tag, len })
        });
        Ok(())
    }

    /// The status of the message that it received last, if it has received one.
    pub fn status(&self) -> Option<Status> {
        self.status
    }

    /// Frees the operation, and gives its buffers back.
    pub fn into_inner(self) -> H {
        let this = std::mem::ManuallyDrop::new(self);
        this.free();
        // SAFETY: it is initialised, and `this` is never dropped.
        unsafe { this.held.assume_init_read() }
    }

    fn free(&self) {
        // The call fails only after `MPI_Finalize`, when nothing is left to free.
        let _ = call!("MPI_Request_free", self.raw.free());
    }

    fn held(&self) -> &H {
        // SAFETY: it is initialised.
        unsafe { self.held.assume_init_ref() }
    }

    fn held_mut(&mut self) -> &mut H {
        // SAFETY: it is initialised.
        unsafe { self.held.assume_init_mut() }
    }
}

impl<H: Hold, L: Level> Persistent<'_, H, L> {
    /// The buffer's elements. For a view, those of the whole buffer.
    pub fn data(&self) -> &[H::Item] {
        self.held().buffer().items()
    }

    /// The same, to change.
    pub fn data_mut(&mut self) -> &mut [H::Item]
    where
        H: HoldMut,
    {
        self.held_mut().buffer_mut().items_mut()
    }
}

impl<S: Hold, R: HoldMut, L: Level> Persistent<'_, (S, R), L> {
    /// The elements that the next start of a collective sends.
    pub fn input_mut(&mut self) -> &mut [S::Item]
    where
        S: HoldMut,
    {
        self.held_mut().0.buffer_mut().items_mut()
    }

    /// The elements that a collective received.
    pub fn output(&self) -> &[R::Item] {
        self.held().1.buffer().items()
    }
}

impl<H, L: Level> Drop for Persistent<'_, H, L> {
    fn drop(&mut self) {
        self.free();
        // SAFETY: it is initialised, and no operation is under way while we have `self`.
        unsafe { self.held.assume_init_drop() }
    }
}

impl<H, L: Level> fmt::Debug for Persistent<'_, H, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Persistent").finish_non_exhaustive()
    }
}
