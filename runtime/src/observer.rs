//! Passes what the library reports to the diagnostics that want it.

use oxmpi_engine::observer::{Awaited, Observer};
use oxmpi_process::check;
use oxmpi_sys::doorbell::Armed;

use crate::{profile, watch};

/// Whether the profile or `--check` needs to see every call.
pub(crate) fn watches_calls() -> bool {
    profile::is_wanted() || check::is_on()
}

/// The library's one observer.
pub struct Diagnostics;

impl Observer for Diagnostics {
    fn wait_yields(&self) {
        watch::note_call();
    }

    fn wait_starts_sleeping(&self) {
        watch::fall_asleep();
    }

    fn around_sleep(&self, awaited: Awaited, sleep: &mut dyn FnMut(Option<Armed<'_>>)) {
        watch::rest(awaited, sleep);
    }

    fn is_job_stuck(&self) -> bool {
        watch::is_newly_stuck()
    }

    fn background_step_begins(&self) {
        watch::begin_background_step();
    }

    fn background_step_ends(&self, has_acted: bool) {
        watch::end_background_step(has_acted);
    }
}
