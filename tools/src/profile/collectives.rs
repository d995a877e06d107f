//! Records when this rank enters and leaves each blocking collective. That takes no messages.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_comm::comm::Comm;
use oxmpi_profile_record::{Sample, now};

use super::calls::with_current;
use super::{is_wanted, with};

/// What the profile keeps in a communicator.
pub struct CommRecord {
    /// When its last collective ended, or else when it was made.
    last_exit: AtomicU64,
    /// Its context, if it is a window's own.
    window: OnceLock<u64>,
}

impl CommRecord {
    pub fn new() -> Self {
        Self {
            last_exit: AtomicU64::new(now()),
            window: OnceLock::new(),
        }
    }

    fn of(comm: &Comm) -> Option<&Self> {
        comm.observer_data.as_ref()?.downcast_ref()
    }
}

impl Drop for CommRecord {
    fn drop(&mut self) {
        if let Some(context) = self.window.get() {
            with(|profile| profile.traffic.windows.remove(context));
        }
    }
}

/// Says that a communicator is a window's own.
pub fn note_window(comm: &Comm) {
    if let Some(record) = CommRecord::of(comm) {
        let context = *record
            .window
            .get_or_init(|| comm.context().point_to_point());
        with(|profile| profile.traffic.windows.insert(context));
    }
}

/// The time at which this rank has entered a collective on `comm`, if its call is being recorded.
pub fn enter_collective(comm: &Comm) -> Option<u64> {
    (is_wanted() && (comm.size() > 1 || comm.is_inter())).then_some(())?;
    // A call's first collective counts from the start of the call.
    with_current(|call| match std::mem::replace(&mut call.is_sampled, true) {
        false => call.span.start,
        true => now(),
    })
}

/// Records this rank's part in the collective that has this tag.
pub fn leave_collective(comm: &Comm, tag: u32, entry: u64) {
    let Some(record) = CommRecord::of(comm) else {
        return;
    };
    let exit = now();
    let weight = exit.saturating_sub(record.last_exit.load(Relaxed));
    record.last_exit.store(exit, Relaxed);
    with(|profile| {
        let slot = profile.names.of_comm(&mut profile.recorder, comm);
        with_current(|call| {
            call.span.comm = slot;
            profile.recorder.met(Sample {
                key: key(comm, tag),
                entry,
                exit,
                weight,
                call: call.span.call,
                comm: slot,
                lane: call.span.lane,
                padding: 0,
            });
        });
    });
}

/// Names a collective alike on all its ranks. Disjoint communicators may share a context, so a member
/// tells them apart.
fn key(comm: &Comm, tag: u32) -> u64 {
    let member = (comm.group().process(0)).min(comm.peers().process(0));
    let name = (comm.context().point_to_point(), member, tag);
    BuildHasherDefault::<DefaultHasher>::default().hash_one(name)
}
