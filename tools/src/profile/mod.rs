//! Recording for `mpiexec --profile`, into memory that the launcher reads when the rank has ended.
//!
//! Calls come here from the slow path in `call`, and messages from the device's trace hook. The profile's
//! lock may be taken under the runtime's, and never the other way round.

mod calls;
mod collectives;
mod traffic;

use std::os::fd::{BorrowedFd, RawFd};
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use oxmpi_engine::job::Job;
use oxmpi_engine::observer;
use oxmpi_process::{Result, member};
use oxmpi_profile_record::{DESCRIPTOR_VARIABLE, Recorder, Region, now};
use oxmpi_sys::biased::BiasedMutex;

pub(crate) use calls::Timing;
pub use calls::note_rename;
pub use collectives::note_window;
pub(crate) use collectives::{CommRecord, enter_collective, leave_collective};
pub use traffic::note_access;

struct Profile {
    recorder: Recorder<'static>,
    names: calls::Names,
    traffic: traffic::Traffic,
}

/// Present once the process has joined a job that is being profiled.
static PROFILE: BiasedMutex<Option<Profile>> = BiasedMutex::new(None);
/// Set by `MPI_Pcontrol`.
static IS_PAUSED: AtomicBool = AtomicBool::new(false);

static DESCRIPTOR: LazyLock<Option<RawFd>> = LazyLock::new(|| {
    let number = std::env::var(DESCRIPTOR_VARIABLE).ok()?.parse().ok();
    number.filter(|&number| number >= 0)
});

/// Whether the launcher asked for a profile.
pub fn is_wanted() -> bool {
    DESCRIPTOR.is_some()
}

#[inline]
fn is_paused() -> bool {
    IS_PAUSED.load(Relaxed)
}

/// Runs `action` on the profile, if this process keeps one.
#[inline]
fn with<R>(action: impl FnOnce(&mut Profile) -> R) -> Option<R> {
    // A forked child must not write to its parent's record.
    if member::is_child() {
        return None;
    }
    PROFILE.lock().as_mut().map(action)
}

/// Starts to record, if that is wanted, in a process that has just joined its job.
pub fn attach(job: &Job) -> Result<()> {
    let Some(number) = *DESCRIPTOR else {
        return Ok(());
    };
    if with(|_| ()).is_none() {
        // SAFETY: it is only read until it has proved to be a region. If it is closed, that fails.
        let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
        // SAFETY: the launcher reads the record only once this rank has ended.
        let Ok(region) = (unsafe { Region::open(descriptor, job.size) }) else {
            // The launcher tells the user of ranks that recorded nothing.
            return Ok(());
        };
        // SAFETY: the launcher opened it for us alone, and the mapping does not need it.
        unsafe { libc::close(number) };
        begin(Box::leak(Box::new(region)));
    }
    observer::trace_messages(traffic::record_event)
}

fn begin(region: &'static mut Region) {
    let began = calls::start_of_current().unwrap_or_else(now);
    let mut recorder = Recorder::new(region.record(), began);
    recorder.set_recording(!is_paused(), began);
    let mut profile = Profile {
        recorder,
        names: Default::default(),
        traffic: Default::default(),
    };
    calls::enter_current(&mut profile);
    PROFILE.favour_this_thread();
    *PROFILE.lock() = Some(profile);
}

/// `MPI_Pcontrol`: level 0 stops this rank's recording, and 1 starts it again. Others do nothing.
pub fn control(level: i32) {
    if let 0 | 1 = level {
        IS_PAUSED.store(level == 0, Relaxed);
        with(|profile| profile.recorder.set_recording(!is_paused(), now()));
    }
}
