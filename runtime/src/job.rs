//! Joining the job, and leaving it.

pub(crate) mod fork;
mod life;

use std::sync::Arc;

use oxmpi_ch3::Limits;
use oxmpi_comm::comm::{self, Comm};
use oxmpi_engine::{background, flush, job, observer, progress};
use oxmpi_objects::Handle;
use oxmpi_objects::datatype::Datatype;
use oxmpi_process::abort::fail_for_reentry;
use oxmpi_process::{Result, error, member};
use oxmpi_sys::topology;
use oxmpi_tools::watch;

use crate::placement;
use crate::transports::vendors::gasnet;

pub(crate) use life::{close_session, open_session};
pub use life::{finalize, init};
pub use oxmpi_engine::job::{Job, current, running};
pub use oxmpi_process::abort::{abort, abort_for_program, fail};
pub use oxmpi_process::member::is_child;
pub use oxmpi_process::phase::{
    ThreadLevel, is_finalized, is_initialized, is_main_thread, thread_level,
};
pub use oxmpi_process::rival;

/// Starts the engine with the job's other ranks, and returns their communicator.
fn join(thread_level: ThreadLevel) -> Result<Arc<Comm>> {
    if let Some(conflict) = rival::find() {
        return Err(error!(Other, "{conflict}"));
    }
    oxmpi_env::settings::CHECK
        .get()
        .map_err(|cause| error!(Other, "{cause}"))?;
    comm::read_settings()?;
    oxmpi_sys::mutex::on_reentry(fail_for_reentry);
    observer::attach(&oxmpi_tools::observer::Diagnostics);
    comm::detect_mismatches();
    let joining = watch::Joining::begin();
    let is_first = current().is_none();
    let connected = connect(thread_level).map_err(|cause| error!(Other, "{cause}"))?;
    let job = connected.job();
    joining.end(job)?;
    let cpus = topology::affinity().unwrap_or_default();
    let mut limits = Limits::default();
    if let Some(cache) = cpus.first().and_then(|&cpu| topology::last_cache_size(cpu)) {
        limits.cached_bytes = cache / 2;
    }
    fork::watch_for_children();
    connected.start(limits);
    Handle::<Datatype>::make_all_predefined();
    let world = comm::of_job(job)?;
    job::set_oversubscribed(placement::settle(job, &world, &cpus)?)?;
    job.note_all_started();
    oxmpi_tools::profile::attach(job)?;
    if is_first {
        oxmpi_dynamic::meet_parent(&world)?;
    }
    Ok(world)
}

/// Whether a launcher started this process as a rank.
pub fn has_launcher() -> bool {
    // Joining reports a bad setting.
    oxmpi_pmi::client::has_launcher() || gasnet::has_launcher().unwrap_or(true)
}

fn connect(thread_level: ThreadLevel) -> Result<job::Connected, oxmpi_bootstrap::Error> {
    let launcher = gasnet::launcher()?.map_or_else(oxmpi_pmi::connect, Ok)?;
    // SAFETY: a process joins only at its start, or after it has left.
    unsafe { job::connect(launcher, crate::transports::all(), thread_level) }
}

/// Stops the engine. No other rank of the job may need this one any more, but other jobs' may.
fn leave() -> Result<()> {
    let job = running()?;
    background::stop(job);
    oxmpi_dynamic::tidy_up();
    flush::before_leaving()?;
    watch::leave(job, || {
        oxmpi_tools::mpi_t::performance::note_traffic();
        job.close_links()
    })?;
    let left = job.launcher().finalize();
    left.map_err(|cause| error!(Other, "{cause}"))?;
    member::note_left();
    // SAFETY: the links have been closed.
    unsafe { progress::stop() };
    comm::tidy_up();
    Ok(())
}
