//! Joining the job, and leaving it.

mod abort;
pub(crate) mod fork;
mod life;
pub mod rival;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use oxmpi_bootstrap::Bootstrap;
use oxmpi_ch3::Limits;
use oxmpi_sys::doorbell::Doorbell;
use oxmpi_sys::topology;
use oxmpi_transport_shm::SlotPairs;
use parking_lot::{Mutex, MutexGuard};

pub use abort::{abort, abort_for_program, fail};
pub(crate) use abort::{fail_for_reentry, flush_stdout};
pub use fork::is_child;
pub(crate) use life::{close_session, open_session};
pub use life::{finalize, init, is_finalized, is_initialized, is_main_thread, thread_level};

use crate::comm::{self, Comm};
use crate::datatype::Datatype;
use crate::engine::{Device, Engine};
use crate::links::vendors::gasnet;
use crate::links::{Launcher, Link, Links};
use crate::{Error, Handle, Result, dynamic, error, placement, progress, state, watch};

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
    pub(crate) slot_pairs: SlotPairs,
    pub(crate) links: Links,
    universe_size: Option<usize>,
    launcher: Launcher,
    /// The job that this process had joined before, kept in reach for leak checkers.
    _earlier: Option<&'static Job>,
}

impl Job {
    /// How many ranks the launcher could usefully run, if it says.
    pub fn universe_size(&self) -> Option<usize> {
        self.universe_size
    }

    pub(crate) fn launcher(&self) -> MutexGuard<'_, Box<dyn Bootstrap>> {
        self.launcher.lock()
    }

    /// What this rank's waiting threads sleep on.
    pub(crate) fn doorbell(&self) -> &Doorbell {
        self.links.bell.doorbell()
    }
}

/// The job that was joined last. Each is leaked, and a process joins at most twice.
static JOB: AtomicPtr<Job> = AtomicPtr::new(std::ptr::null_mut());
static IS_JOINED: AtomicBool = AtomicBool::new(false);
/// Assumed until the ranks have compared notes, since spinning in an oversubscribed job is the costlier mistake.
static OVERSUBSCRIBED: AtomicBool = AtomicBool::new(true);

/// The job, from the first start of MPI on. It stays after the end.
#[inline]
pub fn current() -> Option<&'static Job> {
    // SAFETY: it is null, or points to a job that is never dropped.
    unsafe { JOB.load(Ordering::Acquire).as_ref() }
}

/// Whether the host's ranks outnumber the processors that they may use. It is equal on ranks that
/// are on the same node, and only on those.
#[inline(always)]
pub(crate) fn is_oversubscribed() -> bool {
    OVERSUBSCRIBED.load(Ordering::Relaxed)
}

#[cold]
pub(crate) fn not_running() -> Error {
    if fork::is_child() && !is_finalized() {
        error!(
            Other,
            "this process was forked from the rank, and only the rank can communicate"
        )
    } else if is_finalized() || current().is_some() && !IS_JOINED.load(Ordering::Acquire) {
        error!(Other, "MPI has been finalized")
    } else if let Some(conflict) = rival::find() {
        error!(Other, "MPI has not been initialized here: {conflict}")
    } else {
        error!(Other, "MPI has not been initialized")
    }
}

/// The job, unless MPI has not started or has ended.
#[inline]
pub fn running() -> Result<&'static Job> {
    current()
        .filter(|_| IS_JOINED.load(Ordering::Acquire))
        .ok_or_else(not_running)
}

/// Starts the engine with the job's other ranks, and returns their communicator.
fn join(thread_level: ThreadLevel) -> Result<Arc<Comm>> {
    if let Some(conflict) = rival::find() {
        return Err(error!(Other, "{conflict}"));
    }
    oxmpi_env::settings::CHECK
        .get()
        .map_err(|cause| error!(Other, "{cause}"))?;
    oxmpi_sys::mutex::on_reentry(fail_for_reentry);
    let joining = watch::Joining::begin();
    let (job, link) = connect(thread_level).map_err(|cause| error!(Other, "{cause}"))?;
    let (is_first, job) = (current().is_none(), &*Box::leak(Box::new(job)));
    JOB.store(std::ptr::from_ref(job).cast_mut(), Ordering::Release);
    IS_JOINED.store(true, Ordering::Release);
    joining.end(job)?;
    let cpus = topology::affinity().unwrap_or_default();
    let mut limits = Limits::default();
    if let Some(cache) = cpus.first().and_then(|&cpu| topology::last_cache_size(cpu)) {
        limits.cached_bytes = cache / 2;
    }
    fork::watch_for_children();
    state::favour_this_thread();
    state::lock().engine = Some(Engine::new(Device::new(link, job.size, limits)));
    Handle::<Datatype>::make_all_predefined();
    let world = comm::of_job(job)?;
    OVERSUBSCRIBED.store(placement::settle(job, &world, &cpus)?, Ordering::Relaxed);
    if is_oversubscribed() {
        state::lock().engine()?.device.expect_oversubscription();
    }
    crate::profile::attach(job)?;
    if is_first {
        dynamic::meet_parent(&world)?;
    }
    Ok(world)
}

/// Whether a launcher started this process as a rank.
pub fn has_launcher() -> bool {
    // Joining reports a bad setting.
    oxmpi_pmi::client::has_launcher() || gasnet::has_launcher().unwrap_or(true)
}

fn connect(thread_level: ThreadLevel) -> Result<(Job, Link), oxmpi_bootstrap::Error> {
    let mut launcher = gasnet::launcher()?.map_or_else(oxmpi_pmi::connect, Ok)?;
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
        slot_pairs: SlotPairs::new(links.bell.segment.clone(), links.bell.place),
        links,
        launcher,
        _earlier: current(),
    };
    Ok((job, link))
}

/// Stops the engine. No other rank of the job may need this one any more, but other jobs' may.
fn leave() -> Result<()> {
    let job = running()?;
    crate::request::follow::stop();
    crate::request::service::end();
    dynamic::tidy_up();
    // The last frames of a barrier may still be waiting for room.
    progress::wait_until(None, |state| {
        let device = &mut state.engine()?.device;
        let is_busy = device.link().networks().is_some()
            && (device.has_queued() || device.is_sending(|peer, _| peer >= job.size));
        Ok((!is_busy).then_some(()))
    })?;
    watch::leave(job, || job.links.close())?;
    let left = job.launcher().finalize();
    left.map_err(|cause| error!(Other, "{cause}"))?;
    IS_JOINED.store(false, Ordering::Release);
    drop(crate::request::task::take_idle_engine());
    Ok(())
}
