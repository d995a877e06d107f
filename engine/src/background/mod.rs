//! The engine's source on the progress thread. It drives futures, services and nonblocking operations
//! while the program is outside MPI.
//!
//! Once that thread has taken the library's lock, the lock is slower for the program. So the source
//! leaves the lock alone while none has work, and then gives its bias back.

pub(crate) mod futures;
mod requests;
pub(crate) mod services;
pub mod work;

use std::os::fd::AsRawFd;
use std::time::Duration;

use oxmpi_objects::state;
use oxmpi_process::{Result, error};
use oxmpi_sys::biased::Favourite;
use oxmpi_sys::doorbell::Listener;
use oxmpi_sys::progress::{self, Next};
use oxmpi_sys::topology::{self, Cpus};

use crate::engine::HasEngine;
use crate::job::{self, Job, Stage};
use crate::pending;

/// Taking the bias away interrupts the program, so it is given back only before a sleep this long.
const LONG_SLEEP: Duration = Duration::from_millis(1);

struct Source {
    job: &'static Job,
    listener: Listener<'static>,
    /// The thread that the lock favoured before this source became busy.
    favourite: Option<Favourite>,
    futures: futures::Driver,
    services: services::Driver,
    requests: requests::Driver,
    /// Where the thread is to run, until its first step.
    cpus: Option<&'static Cpus>,
}

impl Source {
    fn poll(&mut self, is_readable: bool) -> Next {
        if let Some(cpus) = self.cpus.take() {
            // A sandbox may refuse it, and the thread then shares its rank's processors.
            let _ = topology::set_affinity(cpus);
        }
        self.favourite.get_or_insert_with(state::favourite);
        // A step fails only once MPI has ended.
        let within = self.step(is_readable).unwrap_or(None);
        let readable = Some(self.listener.as_raw_fd());
        Next { readable, within }
    }

    /// Returns the time until the next step, or `None` if there is no work.
    fn step(&mut self, is_readable: bool) -> Result<Option<Duration>> {
        let is_woken = is_readable && self.listener.take_wake_up();
        let is_asked_by_peer = is_woken && pending::own_record(self.job).take_claim();
        let for_futures = self.futures.step(self.job, &mut self.listener)?;
        // The other drivers' steps run the services too.
        let is_for_services = is_woken && !is_asked_by_peer && for_futures.is_none();
        let for_services = self.services.step(self.job, is_for_services)?;
        let for_requests = self.requests.step(self.job, is_asked_by_peer)?;
        if for_futures.or(for_services).is_none() && for_requests.is_none_or(|it| it >= LONG_SLEEP)
        {
            self.restore_bias();
        }
        Ok([for_futures, for_services, for_requests]
            .into_iter()
            .flatten()
            .min())
    }

    fn restore_bias(&mut self) {
        if let Some(favourite) = self.favourite.take() {
            state::favour_again(favourite);
        }
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.restore_bias();
    }
}

/// Registers the source, unless that has been done. Starting the thread takes ten times as long as
/// making a window, so the source stays, asleep, until MPI ends.
pub fn start() -> Result<()> {
    let job = job::running()?;
    let register = || {
        let mut source = Source {
            job,
            listener: job.doorbell().listen()?,
            favourite: None,
            futures: futures::Driver::default(),
            services: services::Driver::default(),
            requests: requests::Driver::default(),
            cpus: job.background.cpus.get(),
        };
        progress::register(&job.links.waker, move |is_readable| {
            source.poll(is_readable)
        })
    };
    if let unstarted @ Stage::Unstarted = &mut *job.background.stage.lock() {
        let _registration = register()
            .map_err(|cause| error!(Other, "cannot start the progress thread: {cause}"))?;
        *unstarted = Stage::Running {
            _registration,
            timer: None,
            work: None,
        };
    }
    Ok(())
}

/// Has the thread advance the pending collectives from now on, though no rank may be waiting for them.
pub fn advance_collectives() {
    if let Some(job) = job::current().filter(|job| job.has_async_progress) {
        // A job of one rank has not published them.
        (state::lock().running_engine().into_iter()).for_each(pending::publish);
        job.wake_for_requests();
    }
}

/// Ends the sources for good, before the links close.
pub fn stop(job: &Job) {
    // Dropping it waits for a step, which may call `start`, so the lock must be free by then.
    let running = std::mem::replace(&mut *job.background.stage.lock(), Stage::Stopped);
    drop(running);
    work::finish_all();
    // This completes the requests of that work, so that no failure is lost. It fails only if MPI has ended.
    let _ = crate::progress::catch_up();
}
