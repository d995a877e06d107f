//! Joining the job, and leaving it.

pub(crate) mod fork;
mod life;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use oxmpi_bootstrap::Bootstrap;
use oxmpi_ch3::Limits;
use oxmpi_objects::datatype::Datatype;
use oxmpi_objects::{Handle, state};
use oxmpi_process::abort::fail_for_reentry;
use oxmpi_process::latest::Latest;
use oxmpi_process::member::{self, Launcher};
use oxmpi_process::{Result, error, phase};
use oxmpi_sys::doorbell::Doorbell;
use oxmpi_sys::topology;
use oxmpi_transport_shm::SlotPairs;
use parking_lot::{Mutex, MutexGuard};

use crate::comm::{self, Comm};
use crate::engine::{self, Device, Engine, HasEngine};
use crate::links::vendors::gasnet;
use crate::links::{Link, Links};
use crate::{dynamic, placement, progress, watch};

pub(crate) use life::{close_session, open_session};
pub use life::{finalize, init};
pub use oxmpi_process::abort::{abort, abort_for_program, fail};
pub use oxmpi_process::member::is_child;
pub use oxmpi_process::phase::{
    ThreadLevel, is_finalized, is_initialized, is_main_thread, thread_level,
};
pub use oxmpi_process::rival;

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
static JOB: Latest<Job> = Latest::unset();
/// Assumed until the ranks have compared notes, since spinning in an oversubscribed job is the costlier mistake.
static OVERSUBSCRIBED: AtomicBool = AtomicBool::new(true);

/// The job, from the first start of MPI on. It stays after the end.
#[inline]
pub fn current() -> Option<&'static Job> {
    JOB.get()
}

/// Whether the host's ranks outnumber the processors that they may use. It is equal on ranks that
/// are on the same node, and only on those.
#[inline(always)]
pub(crate) fn is_oversubscribed() -> bool {
    OVERSUBSCRIBED.load(Ordering::Relaxed)
}

/// The job, unless MPI has not started or has ended.
#[inline]
pub fn running() -> Result<&'static Job> {
    current()
        .filter(|_| member::is_joined())
        .ok_or_else(phase::not_running)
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
    let (is_first, job) = (current().is_none(), JOB.set(job));
    member::note_joined(job.rank, job.size, job.launcher.clone());
    joining.end(job)?;
    let cpus = topology::affinity().unwrap_or_default();
    let mut limits = Limits::default();
    if let Some(cache) = cpus.first().and_then(|&cpu| topology::last_cache_size(cpu)) {
        limits.cached_bytes = cache / 2;
    }
    fork::watch_for_children();
    state::favour_this_thread();
    let engine = Engine::new(Device::new(link, job.size, limits));
    engine::replace(&mut state::lock(), Some(engine));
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
    member::note_left();
    drop(crate::request::task::take_idle_engine());
    comm::drop_retired();
    Ok(())
}
