//! Timing calls. One that a callback makes counts as part of the call around it.

use std::cell::RefCell;
use std::sync::LazyLock;

use oxmpi_comm::comm::{self, Comm, Context};
use oxmpi_objects::state;
use oxmpi_process::call::Call;
use oxmpi_process::{Result, abort};
use oxmpi_profile_record::{Lane, Recorder, Slot, Span, UNKNOWN, now};
use rustc_hash::FxHashMap;

use super::traffic::WaitEnd;
use super::{DESCRIPTOR, PROFILE, Profile, is_paused, is_wanted, with};

/// Contexts are never used again, so the list of those seen is emptied at this length.
const MOST_CONTEXTS: usize = 1 << 16;
/// Room for this many calls is made at once, so that one from a signal handler allocates nothing.
const USUAL_CALLS: usize = 512;

/// Parts of the names of the probes and tests, which look for a message that a later call may get.
/// Every interface uses the standard's names.
const LOOKING: [&str; 5] = [
    "MPI_Test",
    "probe",
    "Probe",
    "Request_get_status",
    "Parrived",
];

/// The slots of calls and communicators in the record.
pub struct Names {
    /// With whether each is one of the [`LOOKING`].
    calls: FxHashMap<usize, (Slot, bool)>,
    comms: FxHashMap<u64, Slot>,
}

impl Default for Names {
    fn default() -> Self {
        Self {
            calls: FxHashMap::with_capacity_and_hasher(USUAL_CALLS, Default::default()),
            comms: FxHashMap::default(),
        }
    }
}

impl Names {
    #[inline]
    fn of_call(&mut self, recorder: &mut Recorder, call: &'static Call) -> (Slot, bool) {
        let address = std::ptr::from_ref(call).addr();
        *self.calls.entry(address).or_insert_with(|| {
            let is_looking = LOOKING.iter().any(|part| call.name.contains(part));
            (recorder.call_named(call.name), is_looking)
        })
    }

    /// The slot of the communicator with this context, which is `comm` if it still exists.
    fn add_comm(&mut self, recorder: &mut Recorder, context: u64, comm: Option<&Comm>) -> Slot {
        if self.comms.len() == MOST_CONTEXTS {
            self.comms.clear();
        }
        let slot = comm.map_or(UNKNOWN, |comm| {
            recorder.comm_named(&comm.name.lock(), comm.size())
        });
        self.comms.insert(context, slot);
        slot
    }

    pub fn of_comm(&mut self, recorder: &mut Recorder, comm: &Comm) -> Slot {
        let context = comm.context().point_to_point();
        let known = self.comms.get(&context).copied();
        known.unwrap_or_else(|| self.add_comm(recorder, context, Some(comm)))
    }
}

/// A call that is being recorded.
pub struct Recorded {
    /// Its end is not known yet.
    pub span: Span,
    is_looking: bool,
    /// The context of its last message.
    pub context: Option<u64>,
    /// The last thing that it is known to have waited for.
    pub wait_end: Option<WaitEnd>,
    /// Whether the launcher will work out whom it waited for.
    pub is_sampled: bool,
}

struct Thread {
    is_in_call: bool,
    /// A call that began before there was a record, and when.
    early: Option<(&'static Call, u64)>,
    recorded: Option<Recorded>,
    lane: Option<Lane>,
    /// The time in calls that looked for a message since one last came.
    looked: u64,
}

thread_local! {
    /// It has no destructor, so exit handlers can still use it.
    static THREAD: RefCell<Thread> = const {
        RefCell::new(Thread {
            is_in_call: false,
            early: None,
            recorded: None,
            lane: None,
            looked: 0,
        })
    };
}

/// Runs `action` on this thread's call, if that is being recorded.
#[inline]
pub fn with_current<R>(action: impl FnOnce(&mut Recorded) -> R) -> Option<R> {
    THREAD.with_borrow_mut(|thread| thread.recorded.as_mut().map(action))
}

/// When the call that is joining the job began.
pub fn start_of_current() -> Option<u64> {
    THREAD.with_borrow(|thread| thread.early.map(|(_, start)| start))
}

/// Puts the call that is joining the job into the new record.
pub fn enter_current(profile: &mut Profile) {
    THREAD.with_borrow_mut(|thread| {
        if let Some((call, start)) = thread.early.filter(|_| !is_paused()) {
            thread.enter(profile, call, start);
        }
    });
}

impl Thread {
    #[inline]
    fn enter(&mut self, profile: &mut Profile, call: &'static Call, start: u64) {
        let (slot, is_looking) = profile.names.of_call(&mut profile.recorder, call);
        let lane = profile.recorder.enter(self.lane, slot, start);
        self.lane = Some(lane);
        self.recorded = Some(Recorded {
            span: Span::of_call(slot, lane, start, start),
            is_looking,
            context: None,
            wait_end: None,
            is_sampled: false,
        });
    }

    /// An error is a context whose communicator must be looked up first.
    #[inline]
    fn leave(&mut self, profile: &mut Profile) -> Result<(), u64> {
        let Some(call) = &mut self.recorded else {
            return Ok(());
        };
        let span = &mut call.span;
        // Another thread's poll may have ended the wait, and a test waits for no transfer by name.
        let wait_end = call.wait_end.or(profile.traffic.wait_end_since(span.start));
        if let Some(context) = call.context.or(wait_end.map(|wait_end| wait_end.context))
            && !call.is_sampled
        {
            let context = Context::owner_of(context);
            span.comm = *profile.names.comms.get(&context).ok_or(context)?;
        }
        span.end_at(now());
        match wait_end {
            _ if call.is_sampled => self.looked = 0,
            Some(wait_end) => {
                let waited = wait_end.time.saturating_sub(span.start);
                span.note_wait(waited, wait_end.peer);
                wait_end.charge(profile, waited + std::mem::take(&mut self.looked));
            }
            None if call.is_looking => self.looked += span.inside,
            None => {}
        }
        profile.recorder.leave(*span);
        self.recorded = None;
        Ok(())
    }
}

/// Times the outermost call of a thread, until it is dropped.
pub struct Timing(());

impl Timing {
    #[inline]
    pub fn begin(call: &'static Call) -> Option<Self> {
        is_wanted().then_some(())?;
        THREAD.with(|thread| {
            let mut thread =
                (thread.try_borrow_mut()).unwrap_or_else(|_| abort::fail_for_reentry());
            (!std::mem::replace(&mut thread.is_in_call, true)).then_some(())?;
            // The clock is read under the lock, so that the record's times never go backwards.
            let has_record = with(|profile| {
                if !is_paused() {
                    thread.enter(profile, call, now());
                }
            });
            thread.early = has_record.is_none().then(|| (call, now()));
            Some(Self(()))
        })
    }

    /// The same in a signal handler. Its call goes unrecorded if it has interrupted the recording.
    pub fn begin_signal_safe(call: &'static Call) -> Option<Self> {
        let is_safe = LazyLock::get(&DESCRIPTOR).is_some_and(Option::is_some)
            && !PROFILE.would_reenter()
            && !state::would_reenter()
            && THREAD.with(|thread| thread.try_borrow_mut().is_ok());
        is_safe.then(|| Self::begin(call))?
    }
}

impl Drop for Timing {
    #[inline]
    fn drop(&mut self) {
        let leave = |profile: &mut Profile| THREAD.with_borrow_mut(|thread| thread.leave(profile));
        while let Some(Err(context)) = with(leave) {
            learn_name(context);
        }
        THREAD.with_borrow_mut(|thread| thread.is_in_call = false);
    }
}

/// Says that a communicator has got a new name.
pub fn note_rename() {
    if is_wanted() {
        with(|profile| profile.names.comms.clear());
    }
}

/// Finding the communicator takes the library's lock, so it is done outside the profile's.
#[cold]
fn learn_name(context: u64) {
    let comm = comm::with_context(context);
    with(|profile| (profile.names).add_comm(&mut profile.recorder, context, comm.as_deref()));
}
