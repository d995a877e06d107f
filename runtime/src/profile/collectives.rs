//! Noting when this rank comes to each blocking collective. It sends nothing for that.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_profile_record::{Sample, now};

use super::calls::with_current;
use super::{is_wanted, with};
use crate::comm::Comm;

/// What the profile keeps in a communicator.
pub struct Trail {
    /// When its last collective ended, or else when it was made.
    last_exit: AtomicU64,
    /// Its context, if it is a window's own.
    window: OnceLock<u64>,
}

impl Default for Trail {
    fn default() -> Self {
        Self {
            last_exit: AtomicU64::new(if is_wanted() { now() } else { 0 }),
            window: OnceLock::new(),
        }
    }
}

impl Trail {
    pub(super) fn mark_as_window(&self, context: u64) {
        if is_wanted() {
            self.window.get_or_init(|| context);
            with(|profile| profile.traffic.windows.insert(context));
        }
    }
}

impl Drop for Trail {
    fn drop(&mut self) {
        if let Some(context) = self.window.get() {
            with(|profile| profile.traffic.windows.remove(context));
        }
    }
}

/// This rank's part in a collective, which lasts until this is dropped.
pub struct Attendance<'a> {
    comm: &'a Comm,
    tag: u32,
    entry: u64,
}

impl<'a> Attendance<'a> {
    /// Notes the arrival at the collective that has this tag, if its call is being recorded.
    #[inline]
    pub fn begin(comm: &'a Comm, tag: u32) -> Option<Self> {
        (is_wanted() && (comm.size() > 1 || comm.is_inter())).then_some(())?;
        // A call's first collective is what that call came for.
        let entry = with_current(|call| match std::mem::replace(&mut call.is_sampled, true) {
            false => call.span.start,
            true => now(),
        })?;
        Some(Self { comm, tag, entry })
    }

    /// Disjoint communicators may share a context, so a member tells them apart.
    fn key(&self) -> u64 {
        let member = (self.comm.group().process(0)).min(self.comm.peers().process(0));
        let name = (self.comm.context().point_to_point(), member, self.tag);
        BuildHasherDefault::<DefaultHasher>::default().hash_one(name)
    }
}

impl Drop for Attendance<'_> {
    fn drop(&mut self) {
        let (exit, trail) = (now(), self.comm.trail());
        let weight = exit.saturating_sub(trail.last_exit.load(Relaxed));
        trail.last_exit.store(exit, Relaxed);
        with(|profile| {
            let comm = profile.names.of_comm(&mut profile.recorder, self.comm);
            with_current(|call| {
                call.span.comm = comm;
                profile.recorder.met(Sample {
                    key: self.key(),
                    entry: self.entry,
                    exit,
                    weight,
                    call: call.span.call,
                    comm,
                    lane: call.span.lane,
                    padding: 0,
                });
            });
        });
    }
}
