//! Runs the services of windows and files while the program computes.
//!
//! The progress thread sleeps until a rank that is waiting for an answer wakes it. It keeps polling
//! only for ranks that cannot do that: those on other hosts or in other network namespaces.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use oxmpi_ch3::UnexpectedMessages;
use oxmpi_objects::state;
use oxmpi_process::Result;

use crate::engine::{HasEngine, with_float_mode};
use crate::job::{self, Background, Job};
use crate::observer;
use crate::operation::Scope;
use crate::request::task;

/// After serving, the thread polls without pause for this long, and then sleeps between polls. The
/// sleeps start at this length and double.
const SHORTEST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// For this long after a service has run, any traffic is assumed to be that service's.
const SERVICE_TRAFFIC_FOR: Duration = Duration::from_millis(10);

/// Keeps the progress thread polling until it is dropped, for a service whose clients cannot wake it.
pub struct Polling(&'static Background);

impl Polling {
    /// Starts the progress thread if necessary.
    pub fn start() -> Result<Self> {
        super::start()?;
        let job = job::running()?;
        if job.background.pollers.fetch_add(1, Relaxed) == 0 {
            job.links.waker.wake();
        }
        Ok(Self(&job.background))
    }
}

impl Drop for Polling {
    fn drop(&mut self) {
        self.0.pollers.fetch_sub(1, Relaxed);
    }
}

/// What [`serve`] got done.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Served {
    Nothing,
    /// Bytes moved or a collective ran, perhaps only for the program's own operations.
    Other,
    /// A service ran.
    Service,
}

/// One step of progress. It leaves the tasks that may call the user's code to the program's threads.
pub(super) fn serve() -> Result<Served> {
    observer::background_step(step, |&it| it != Served::Nothing)
}

fn step() -> Result<Served> {
    let moved = {
        let mut state = state::lock();
        let engine = state.engine()?;
        engine.poll_networks_next();
        // A receive may reduce its message as it arrives.
        with_float_mode(engine.float_mode, || {
            engine.step(None, UnexpectedMessages::Take)
        })
    };
    let mut served = if moved {
        Served::Other
    } else {
        Served::Nothing
    };
    while let Some(scope) = task::run_in_background() {
        served = served.max(match scope {
            Scope::Service => Served::Service,
            _ => Served::Other,
        });
    }
    if served == Served::Nothing {
        return Ok(served);
    }
    state::lock().engine()?.flush();
    job::wake_other_threads();
    Ok(served)
}

#[derive(Default)]
pub struct Driver {
    /// The next sleep, while the sleeps are shorter than [`LONGEST_NAP`].
    nap: Option<Duration>,
    last_service: Option<Instant>,
    last_work: Option<Instant>,
}

impl Driver {
    /// Serves, if a rank has woken the thread or may need it. Returns the time until the next step,
    /// if one is needed.
    pub fn step(&mut self, job: &Job, is_woken: bool) -> Result<Option<Duration>> {
        if is_woken {
            self.nap = Some(SHORTEST_NAP);
        } else if self.nap.is_none() && job.background.pollers.load(Relaxed) == 0 {
            return Ok(None);
        }
        let served = serve()?;
        let now = Instant::now();
        let within = |then: Option<Instant>, limit| then.is_some_and(|it| now - it < limit);
        if served == Served::Service {
            self.last_service = Some(now);
        }
        if served != Served::Nothing && within(self.last_service, SERVICE_TRAFFIC_FOR) {
            (self.last_work, self.nap) = (Some(now), Some(SHORTEST_NAP));
        } else if served != Served::Other && !within(self.last_work, SHORTEST_NAP) {
            let nap = self.nap.unwrap_or(LONGEST_NAP);
            self.nap = Some(2 * nap).filter(|&next| next < LONGEST_NAP);
            return Ok(Some(nap));
        }
        Ok(Some(Duration::ZERO))
    }
}
