//! Starting and ending MPI.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};

use oxmpi_runtime::{self as runtime, comm, host, job};

use crate::{Comm, Funneled, Level, Multiple, Result};

/// The communicator of all the job's ranks, and the right to end MPI.
///
/// Dropping it does nothing. MPI ends at [`finalize`](Self::finalize), or else when the process exits
/// with status 0. A rank that exits with any other, as after a panic or an `Err` from `main`, waits
/// for nobody, and the launcher ends the job.
pub struct World<L: Level = Funneled> {
    all: Comm<L>,
    alone: Comm<L>,
    pub(crate) parent: Option<Comm<L>>,
    /// MPI ends on the thread that started it.
    stays_on_thread: PhantomData<std::sync::MutexGuard<'static, ()>>,
}

/// Starts MPI for use from this thread alone. With no launcher, the process is a world of one.
///
/// # Errors
/// If MPI has been started before, or the other ranks cannot be reached.
pub fn init() -> Result<World> {
    World::start()
}

/// Starts MPI for use from any thread. Otherwise as [`init`].
pub fn init_multiple() -> Result<World<Multiple>> {
    World::start()
}

/// The name of this rank's host.
pub fn processor_name() -> Result<String> {
    let name = call!("MPI_Get_processor_name", host::name())?;
    Ok(String::from_utf8_lossy(&name).into_owned())
}

impl<L: Level> World<L> {
    pub(crate) fn start() -> Result<Self> {
        call!("MPI_Init_thread", {
            job::init(L::LEVEL)?;
            at_exit::register()?;
            Self::of_running_job()
        })
    }

    /// The world of an MPI that has been started. There must be only one.
    pub(crate) fn of_running_job() -> runtime::Result<Self> {
        // A dropped receive leaves its message for a later one, so even a message that was too long
        // for the dropped receive's buffer must be kept whole.
        runtime::p2p::keep_truncated_messages()?;
        Ok(Self {
            all: Comm::borrowed(comm::WORLD)?,
            alone: Comm::borrowed(comm::SELF)?,
            parent: runtime::dynamic::parent()?
                .map(Comm::borrowed)
                .transpose()?,
            stays_on_thread: PhantomData,
        })
    }

    /// The communicator of this rank alone, `MPI_COMM_SELF`.
    pub fn alone(&self) -> &Comm<L> {
        &self.alone
    }

    /// Ends MPI now, once every rank is ready to. Handles that remain may be dropped at any time;
    /// calls on them fail.
    pub fn finalize(self) -> Result<()> {
        finalize()
    }
}

/// Set by the first attempt to end MPI. If that fails, the exit must not make another.
static IS_ENDING: AtomicBool = AtomicBool::new(false);

fn finalize() -> Result<()> {
    IS_ENDING.store(true, Ordering::Relaxed);
    call!("MPI_Finalize", job::finalize())
}

impl<L: Level> Deref for World<L> {
    type Target = Comm<L>;

    #[inline(always)]
    fn deref(&self) -> &Comm<L> {
        &self.all
    }
}

mod at_exit {
    use std::ffi::{c_int, c_void};

    use oxmpi_runtime::{Result, ensure, job};

    unsafe extern "C" {
        /// glibc's `atexit`, whose handlers learn the exit status.
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }

    pub fn register() -> Result<()> {
        // SAFETY: the handler has the right type, and ignores its argument.
        let failed = unsafe { on_exit(handler, std::ptr::null_mut()) } != 0;
        ensure!(!failed, NoMem, "there is no room for an exit handler");
        Ok(())
    }

    extern "C" fn handler(status: c_int, _: *mut c_void) {
        // A forked child inherits this handler, and must not finalize its parent's MPI.
        let is_rank = !job::is_child();
        let is_over = super::IS_ENDING.load(super::Ordering::Relaxed) || job::is_finalized();
        if status == 0 && is_rank && !is_over {
            super::finalize().unwrap_or_else(|error| job::abort(1, &format!("oxmpi: {error}")));
        }
    }
}
