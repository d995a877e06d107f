//! Joining the job, and leaving it.

use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::ThreadId;
use std::time::Duration;

use oxmpi_ch3::Limits;
use oxmpi_coll::Collective;
use oxmpi_sys::doorbell::Doorbell;
use oxmpi_sys::topology;
use oxmpi_transport_shm::Seats;
use parking_lot::Mutex;

use crate::comm;
use crate::datatype::Datatype;
use crate::engine::{Device, Engine};
use crate::links::{Launcher, Link, Links};
use crate::{Error, Handle, Result, ensure, error, placement, progress, state};

/// How a program promises to use threads. The runtime is safe, and as fast, at every level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    /// One thread.
    Single,
    /// Only the main thread calls MPI.
    Funneled,
    /// One thread at a time calls MPI.
    Serialized,
    /// Any thread, at any time.
    Multiple,
}

/// This process's place in the job.
pub struct Job {
    /// Its rank in `MPI_COMM_WORLD`.
    pub rank: usize,
    /// The size of `MPI_COMM_WORLD`.
    pub size: usize,
    /// Which section of the launcher's command line started it.
    pub appnum: Option<usize>,
    pub(crate) seats: Seats,
    pub(crate) links: Links,
    universe_size: Option<usize>,
    launcher: Launcher,
    thread_level: ThreadLevel,
    main_thread: ThreadId,
}

impl Job {
    /// How many ranks the launcher could usefully run, if it says.
    pub fn universe_size(&self) -> Option<usize> {
        self.universe_size
    }

    /// What this rank's waiting threads sleep on.
    pub(crate) fn doorbell(&self) -> &Doorbell {
        self.links.bell.doorbell()
    }
}

const UNSTARTED: u8 = 0;
const STARTING: u8 = 1;
const RUNNING: u8 = 2;
const FINALIZED: u8 = 3;

static PHASE: AtomicU8 = AtomicU8::new(UNSTARTED);
static JOB: OnceLock<Job> = OnceLock::new();
/// Assumed until the ranks have compared notes, since spinning in a crowd is the costlier mistake.
static CROWDED: AtomicBool = AtomicBool::new(true);

/// The job, from init on. It stays after finalize.
#[inline]
pub fn current() -> Option<&'static Job> {
    JOB.get()
}

/// Whether [`init`] has succeeded. It stays true after finalize.
pub fn is_initialized() -> bool {
    PHASE.load(Ordering::Acquire) >= RUNNING
}

/// Whether [`finalize`] has finished.
pub fn is_finalized() -> bool {
    PHASE.load(Ordering::Acquire) == FINALIZED
}

/// Whether the host's ranks outnumber the processors that they may use. It is equal on ranks that
/// are near each other, and only on those.
#[inline(always)]
pub(crate) fn is_crowded() -> bool {
    CROWDED.load(Ordering::Relaxed)
}

#[cold]
pub(crate) fn not_running() -> Error {
    if is_finalized() {
        error!(Other, "MPI has been finalized")
    } else {
        error!(Other, "MPI has not been initialized")
    }
}

pub(crate) fn running() -> Result<&'static Job> {
    current()
        .filter(|_| !is_finalized())
        .ok_or_else(not_running)
}

/// The level given to [`init`].
pub fn thread_level() -> Result<ThreadLevel> {
    Ok(running()?.thread_level)
}

/// Whether this thread called [`init`].
pub fn is_main_thread() -> Result<bool> {
    Ok(running()?.main_thread == std::thread::current().id())
}

/// Joins the job, and returns the thread level provided, which is the one asked for.
pub fn init(thread_level: ThreadLevel) -> Result<ThreadLevel> {
    let first = PHASE.compare_exchange(UNSTARTED, STARTING, Ordering::AcqRel, Ordering::Acquire);
    ensure!(first.is_ok(), Other, "MPI can be initialized only once");
    let (job, link) = join(thread_level).map_err(|cause| error!(Other, "{cause}"))?;
    let job = JOB.get_or_init(|| job);
    let cpus = topology::affinity().unwrap_or_default();
    let mut limits = Limits::default();
    if let Some(cache) = cpus.first().and_then(|&cpu| topology::last_cache_size(cpu)) {
        limits.cached_bytes = cache / 2;
    }
    state::favour_this_thread();
    state::lock().engine = Some(Engine::new(Device::new(link, job.size, limits)));
    Handle::<Datatype>::make_all_predefined();
    let world = comm::define_world_and_self(job)?;
    CROWDED.store(placement::settle(job, &world, &cpus)?, Ordering::Relaxed);
    if is_crowded() {
        state::lock().engine()?.device.expect_slow_grants();
    }
    PHASE.store(RUNNING, Ordering::Release);
    Ok(thread_level)
}

fn join(thread_level: ThreadLevel) -> Result<(Job, Link), oxmpi_bootstrap::Error> {
    let mut launcher = oxmpi_pmi::connect()?;
    let (rank, size) = (launcher.rank(), launcher.size());
    if size > comm::MAX_PROCESSES {
        return Err(format!(
            "{size} ranks are more than the limit of {}",
            comm::MAX_PROCESSES
        )
        .into());
    }
    let (appnum, universe_size) = (launcher.appnum()?, launcher.universe_size()?);
    let launcher = Arc::new(Mutex::new(launcher));
    let (links, link) = Links::connect(&launcher, thread_level)?;
    let job = Job {
        rank,
        size,
        appnum,
        universe_size,
        seats: Seats::new(links.bell.segment.clone(), links.bell.place),
        links,
        launcher,
        thread_level,
        main_thread: std::thread::current().id(),
    };
    Ok((job, link))
}

/// Leaves the job, once every rank is ready to.
pub fn finalize() -> Result<()> {
    let job = running()?;
    let deleted = [comm::SELF, comm::WORLD].map(|comm| comm.get()?.attributes.discard(comm));
    // Peers may still need us to move a message that we sent, or to answer a cancellation.
    comm::WORLD.get()?.run(&Collective::Barrier)?;
    // The barrier's last frames may still be waiting for room.
    progress::wait_until(None, |state| {
        Ok((job.is_all_near() || !state.engine()?.device.has_queued()).then_some(()))
    })?;
    job.links.close()?;
    let left = job.launcher.lock().finalize();
    left.map_err(|cause| error!(Other, "{cause}"))?;
    // While the handlers can still be found.
    deleted.into_iter().collect::<Result<()>>()?;
    PHASE.store(FINALIZED, Ordering::Release);
    let engine = state::lock().engine.take();
    drop((engine, comm::SELF.undefine(), comm::WORLD.undefine()));
    Ok(())
}

/// Ends every rank of the job with `code`, after showing `message`. It takes no runtime lock.
pub fn abort(code: i32, message: &str) -> ! {
    // SAFETY: a null stream means every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    let _ = std::io::stderr().write_all(format!("{message}\n").as_bytes());
    if let Ok(job) = running()
        && let Some(mut launcher) = job.launcher.try_lock_for(Duration::from_secs(1))
    {
        launcher.abort(code, "");
    }
    // A code such as 256 must not read as success.
    let status = if code != 0 && code as u8 == 0 {
        1
    } else {
        code
    };
    // SAFETY: it does not return. Exit handlers are skipped because they might call MPI.
    unsafe { libc::_exit(status) }
}

/// Ends the job over a failure that no caller can recover from.
#[cold]
pub(crate) fn fail(cause: &dyn Display) -> ! {
    let rank = current().map_or(0, |job| job.rank);
    abort(1, &format!("oxmpi: rank {rank}: {cause}"))
}
