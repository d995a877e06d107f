//! Passes what the library reports to the diagnostics that want it.

use std::any::Any;

use oxmpi_comm::comm::Comm;
use oxmpi_engine::observer::{Awaited, Observer};
use oxmpi_objects::group::Process;
use oxmpi_process::check;
use oxmpi_sys::doorbell::Armed;

use crate::mpi_t::event;
use crate::{leaks, profile, watch};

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

    fn checked_send(&self, to: Process) {
        leaks::note_send(to);
    }

    fn data_for_comm(&self) -> Option<Box<dyn Any + Send + Sync>> {
        profile::is_wanted().then(|| Box::new(profile::CommRecord::new()) as _)
    }

    fn comm_created(&self, comm: &dyn Any) {
        event::raise_for(event::Kind::CommCreated, as_comm(comm));
    }

    fn comm_freed(&self, comm: &dyn Any) {
        event::raise_for(event::Kind::CommFreed, as_comm(comm));
    }

    fn watches_collectives(&self) -> bool {
        watches_calls()
    }

    fn collective_begins(&self, comm: &dyn Any) -> Option<u64> {
        profile::enter_collective(as_comm(comm))
    }

    fn collective_ends(&self, comm: &dyn Any, tag: u32, entry: u64) {
        profile::leave_collective(as_comm(comm), tag, entry);
    }
}

fn as_comm(comm: &dyn Any) -> &Comm {
    comm.downcast_ref()
        .expect("the observer is given a communicator")
}
