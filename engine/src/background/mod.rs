//! The engine's source on the progress thread. It drives futures and services while the program is
//! outside MPI.
//!
//! Once that thread has taken the library's lock, the lock is slower for the program. So the source
//! leaves the lock alone while neither has work, and then gives its bias back.

pub(crate) mod futures;
pub(crate) mod services;

use std::os::fd::AsRawFd;
use std::time::Duration;

use oxmpi_objects::state;
use oxmpi_process::{Result, error};
use oxmpi_sys::biased::Favourite;
use oxmpi_sys::doorbell::Listener;
use oxmpi_sys::progress::{self, Next};

use crate::job::{self, Job, Stage};

struct Source {
    job: &'static Job,
    listener: Listener<'static>,
    /// The thread that the lock favoured before this source became busy.
    favourite: Option<Favourite>,
    futures: futures::Driver,
    services: services::Driver,
}

impl Source {
    fn poll(&mut self, is_readable: bool) -> Next {
        self.favourite.get_or_insert_with(state::favourite);
        // A step fails only once MPI has ended.
        let within = self.step(is_readable).unwrap_or(None);
        if within.is_none() {
            self.restore_bias();
        }
        let readable = Some(self.listener.as_raw_fd());
        Next { readable, within }
    }

    /// Returns the time until the next step, or `None` if there is no work.
    fn step(&mut self, is_readable: bool) -> Result<Option<Duration>> {
        let is_woken = is_readable && self.listener.take_wake_up();
        let for_futures = self.futures.step(self.job, &mut self.listener)?;
        // While futures are pending, their steps run the services too.
        let for_services = self
            .services
            .step(self.job, is_woken && for_futures.is_none())?;
        Ok(for_futures.into_iter().chain(for_services).min())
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
        };
        progress::register(&job.background.waker, move |is_readable| {
            source.poll(is_readable)
        })
    };
    if let unstarted @ Stage::Unstarted = &mut *job.background.stage.lock() {
        let _registration = register()
            .map_err(|cause| error!(Other, "cannot start the progress thread: {cause}"))?;
        *unstarted = Stage::Running { _registration };
    }
    Ok(())
}

/// Ends the source for good, before the links close.
pub fn stop(job: &Job) {
    // Dropping it waits for a step, which may call `start`, so the lock must be free by then.
    let _running = std::mem::replace(&mut *job.background.stage.lock(), Stage::Stopped);
}
