//! The source that drives the library while the program does not.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::eventfd::{EfdFlags, EventFd};
use oxmpi_sys::progress::{self, Next, Registration, Waker};
use oxmpi_sys::timer::Timer;
use oxmpi_transport::{Fault, Wake};
use parking_lot::Mutex;

use crate::Vendor;
use crate::closing::CHECKS;
use crate::engine::Engine;

/// How soon the library is called again while something is under way.
pub const SHORTEST_REST: Duration = Duration::from_millis(1);
/// Even a completed send may still be in the library's buffers, so the thread never stops polling.
const LONGEST_REST: Duration = Duration::from_millis(100);
/// One round of polling ends after this many calls that found nothing, or `MOST_CALLS` in all.
const IDLE_CALLS: u32 = 4;
const MOST_CALLS: u32 = 64;

/// After this many polls with no sleep, the library's descriptor is no longer watched.
const BUSY_POLLS: u32 = 4096;

/// What the program's threads and the progress thread share.
pub struct Shared<V: Vendor> {
    pub state: Mutex<State<V>>,
    /// Set while the progress thread rests for longer than [`SHORTEST_REST`].
    is_in_long_sleep: AtomicBool,
    /// Once the lock has been taken after this is set, the source makes no more calls.
    pub must_stop: AtomicBool,
    waker: Waker,
}

pub struct State<V: Vendor> {
    pub engine: Engine<V>,
    pub alarm: Alarm,
}

/// What a sleeping program waits on: the library's descriptor, and a bell for what the progress thread takes
/// from the library meanwhile.
pub struct Alarm {
    both: Epoll,
    bell: EventFd,
    library: Option<RawFd>,
    polls_since_set: u32,
    is_ringing: bool,
    /// Whether a thread of the program may be asleep, even while another polls.
    pub is_set: bool,
    /// Whether the progress thread has moved something since the program last polled.
    pub has_missed_events: bool,
}

impl Alarm {
    fn new() -> nix::Result<Self> {
        let both = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        both.add(&bell, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        Ok(Self {
            both,
            bell,
            library: None,
            polls_since_set: 0,
            is_ringing: false,
            is_set: false,
            has_missed_events: false,
        })
    }

    fn watch(&mut self, library: RawFd) -> nix::Result<()> {
        if self.library.replace(library).is_none() {
            // SAFETY: the library keeps its descriptor open until it is closed.
            let library = unsafe { BorrowedFd::borrow_raw(library) };
            (self.both).add(library, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        }
        Ok(())
    }

    /// Says that the program is about to sleep.
    pub fn set(&mut self) {
        (self.is_set, self.polls_since_set) = (true, 0);
    }

    /// Counts a poll, and stops watching the library's descriptor once the program is busy, because
    /// a watched socket is slower for every message.
    #[inline]
    pub fn count_poll(&mut self) {
        self.polls_since_set += u32::from(self.is_set);
        if self.is_set && self.polls_since_set == BUSY_POLLS {
            self.is_set = false;
            if let Some(library) = self.library {
                // SAFETY: the library keeps its descriptor open until it is closed.
                let library = unsafe { BorrowedFd::borrow_raw(library) };
                self.library.take_if(|_| self.both.delete(library).is_ok());
            }
            // Another thread may be asleep, and must arm again.
            self.ring();
        }
    }

    fn ring(&mut self) {
        if !std::mem::replace(&mut self.is_ringing, true) {
            self.bell.write(1).expect("the count is 0");
        }
    }

    fn silence(&mut self) {
        if std::mem::take(&mut self.is_ringing) {
            self.bell.read().expect("the count is 1");
        }
    }
}

impl<V: Vendor> State<V> {
    /// Arms the library, and says what will announce its next event.
    pub fn arm(&mut self) -> Wake {
        let Self { engine, alarm } = self;
        alarm.silence();
        engine.catch_up();
        if engine.has_failed() {
            return Wake::Now;
        }
        let armed = engine.vendor.arm().map_err(|error| engine.fail(error));
        let Ok(Wake::When { readable, within }) = armed else {
            return Wake::Now;
        };
        if let Some(Err(error)) = readable.map(|library| alarm.watch(library)) {
            engine.fail(format!("cannot watch the library's descriptor: {error}"));
            return Wake::Now;
        }
        let retry = engine.has_backlog().then_some(SHORTEST_REST);
        Wake::When {
            readable: Some(alarm.both.0.as_raw_fd()),
            within: within.into_iter().chain(retry).min(),
        }
    }

    /// Sleeps until the library has work, for at most [`SHORTEST_REST`].
    pub fn nap(&mut self) {
        if self.arm() != Wake::Now {
            let limit = SHORTEST_REST.as_millis() as u8;
            // An interruption only shortens the nap.
            let _ = self.alarm.both.wait(&mut [EpollEvent::empty()], limit);
        }
    }

    /// Drives the library on the program's behalf, and says whether anything happened.
    fn drive_for_program(&mut self) -> bool {
        let waiting = self.engine.arrivals.len();
        let (mut any, mut idle) = (false, 0);
        for _ in 0..MOST_CALLS {
            let moved = self.engine.drive();
            any |= moved;
            idle = if moved { 0 } else { idle + 1 };
            if idle == IDLE_CALLS {
                break;
            }
        }
        self.engine.shrink_arrivals(waiting);
        self.alarm.has_missed_events |= any;
        // Driving the library may have disarmed it.
        if self.alarm.is_set && (self.alarm.has_missed_events || self.arm() == Wake::Now) {
            self.alarm.ring();
        }
        any
    }
}

impl<V: Vendor> Shared<V> {
    pub fn new(engine: Engine<V>) -> Result<Arc<Self>, Fault> {
        let alarm = Alarm::new().map_err(|error| format!("cannot make a descriptor: {error}"))?;
        Ok(Arc::new(Self {
            state: Mutex::new(State { engine, alarm }),
            is_in_long_sleep: AtomicBool::new(false),
            must_stop: AtomicBool::new(false),
            waker: Waker::default(),
        }))
    }

    /// Wakes the progress thread, if it is in a long sleep. The caller holds the lock.
    #[inline]
    pub fn wake(&self) {
        if self.is_in_long_sleep.load(Relaxed) && self.is_in_long_sleep.swap(false, Relaxed) {
            self.waker.wake();
        }
    }

    /// A timer that sends the held frames.
    pub fn start_timer(self: &Arc<Self>) -> Result<Timer, Fault> {
        let shared = self.clone();
        let flush = move || {
            let mut state = shared.state.lock();
            if !shared.must_stop.load(Relaxed) && !state.engine.is_closed {
                state.drive_for_program();
            }
        };
        Timer::start(flush).map_err(|error| format!("cannot make a timer: {error}").into())
    }

    pub fn register(self: &Arc<Self>, timeout: Duration) -> Result<Registration, Fault> {
        let mut source = Source {
            shared: self.clone(),
            timeout,
            last_check: Instant::now(),
            rest: SHORTEST_REST,
            polls: 0,
        };
        let poll = move |_| Next {
            readable: None,
            within: source.poll(),
        };
        (progress::register(&self.waker, poll))
            .map_err(|error| format!("cannot start the progress thread: {error}").into())
    }
}

struct Source<V: Vendor> {
    shared: Arc<Shared<V>>,
    timeout: Duration,
    last_check: Instant,
    /// The time that it last asked to sleep for.
    rest: Duration,
    /// The program's count of polls, when this last looked.
    polls: u64,
}

impl<V: Vendor> Source<V> {
    /// Returns the time until the next call, unless the source has been stopped.
    fn poll(&mut self) -> Option<Duration> {
        let (shared, timeout) = (&self.shared, self.timeout);
        if shared.must_stop.load(Relaxed) {
            return None;
        }
        let between_checks = timeout / CHECKS;
        let is_check_due = !timeout.is_zero() && self.last_check.elapsed() >= between_checks;
        let was_woken = !shared.is_in_long_sleep.swap(false, Relaxed) && self.rest > SHORTEST_REST;
        let state = shared.state.try_lock();
        let Some(mut state) = state.or_else(|| is_check_due.then(|| shared.state.lock())) else {
            // The program is in a call, and may leave something undone.
            self.rest = self.rest.clamp(SHORTEST_REST, 4 * SHORTEST_REST);
            return Some(self.rest);
        };
        if shared.must_stop.load(Relaxed) {
            return None;
        }
        let is_away = std::mem::replace(&mut self.polls, state.engine.polls) == self.polls;
        let moved = (is_away || is_check_due) && state.drive_for_program();
        if is_check_due {
            self.last_check = Instant::now();
            state.engine.check_signs_of_life(timeout);
            state.drive_for_program();
        }
        let is_needed = state.engine.is_under_way() && !state.engine.has_failed();
        self.rest = if moved && is_needed {
            Duration::ZERO
        } else if moved || is_needed || was_woken {
            SHORTEST_REST
        } else {
            let longest_rest = LONGEST_REST.min(between_checks / 2).max(SHORTEST_REST);
            (2 * self.rest).clamp(SHORTEST_REST, longest_rest)
        };
        (shared.is_in_long_sleep).store(self.rest > SHORTEST_REST, Relaxed);
        Some(self.rest)
    }
}
