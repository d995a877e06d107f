//! The source that keeps the channels going while the program computes or sleeps.
//!
//! Waking the progress thread for each datagram would slow a program that is polling. So while the
//! program sends or receives, the source runs once a tick. Otherwise it waits for the socket, with no
//! timer of its own.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use oxmpi_sys::progress::{Next, Waker};
use oxmpi_transport::Sink;
use parking_lot::{Mutex, MutexGuard};

use crate::socket::Socket;
use crate::station::Station;

/// How soon the source takes over from a program that has stopped polling.
const TICK: Duration = Duration::from_millis(1);

/// How the progress thread waits between two polls.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rest {
    Tick,
    /// It waits for a datagram, or until this time.
    Watch(Option<Instant>),
}

pub struct State {
    pub station: Station,
    rest: Rest,
    /// Whether the program has polled since the progress thread last ran.
    has_polled: bool,
    /// Whether it has sent or received anything since then.
    was_busy: bool,
    /// Whether the program is asleep, and wants `alarm` raised at the next event.
    is_armed: bool,
    is_alarm_raised: bool,
}

/// The socket and its channels, shared by the program and the progress thread.
pub struct Shared {
    state: Mutex<State>,
    socket: Arc<Socket>,
    /// Wakes the progress thread.
    pub waker: Waker,
    /// Wakes the program.
    alarm: EventFd,
}

impl Shared {
    pub fn new(station: Station, socket: Arc<Socket>) -> io::Result<Self> {
        Ok(Self {
            state: Mutex::new(State {
                station,
                rest: Rest::Tick,
                has_polled: false,
                was_busy: false,
                is_armed: false,
                is_alarm_raised: false,
            }),
            socket,
            waker: Waker::default(),
            alarm: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?,
        })
    }

    /// Lets the program send, or poll by [`State::poll`].
    pub fn call<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = work(&mut state);
        self.release(state);
        result
    }

    /// Runs `work` for the liveness monitor, after handling the datagrams that have arrived.
    pub fn visit<T>(&self, work: impl FnOnce(&mut Station) -> T) -> T {
        self.call(|state| {
            state.station.serve(None);
            let result = work(&mut state.station);
            self.announce(state);
            result
        })
    }

    /// Unlocks, and wakes the progress thread if it would sleep through work.
    fn release(&self, mut state: MutexGuard<'_, State>) {
        let Rest::Watch(until) = state.rest else {
            return;
        };
        let is_sooner = |due| until.is_none_or(|until| due < until);
        if state.station.deadline.is_some_and(is_sooner) {
            state.rest = Rest::Tick;
            drop(state);
            self.waker.wake();
        }
    }

    fn announce(&self, state: &mut State) {
        if state.is_armed && state.station.take_news() {
            (state.is_armed, state.is_alarm_raised) = (false, true);
            let _ = self.alarm.write(1);
        }
    }

    /// Hands the socket to the progress thread, and returns the descriptor that will signal the
    /// next event. `None` means that there is an event already.
    pub fn arm(&self) -> Option<RawFd> {
        let mut state = self.state.lock();
        state.station.flush();
        if state.station.take_news() {
            self.release(state);
            return None;
        }
        if std::mem::take(&mut state.is_alarm_raised) {
            let _ = self.alarm.read();
        }
        (state.is_armed, state.has_polled, state.was_busy) = (true, false, false);
        if state.rest == Rest::Tick {
            drop(state);
            self.waker.wake();
        } else {
            self.release(state);
        }
        Some(self.alarm.as_raw_fd())
    }

    /// The source.
    pub fn poll(&self) -> Next {
        // Whoever holds the lock is making progress, and contending for it would slow them.
        let rest = (self.state.try_lock()).map_or(Rest::Tick, |mut state| self.look(&mut state));
        match rest {
            Rest::Tick => Next {
                readable: None,
                within: Some(TICK),
            },
            Rest::Watch(until) => Next {
                readable: Some(self.socket.as_fd().as_raw_fd()),
                within: until.map(|until| until - Instant::now()),
            },
        }
    }

    fn look(&self, state: &mut State) -> Rest {
        if std::mem::take(&mut state.has_polled) {
            state.station.flush();
        } else {
            state.station.serve(None);
        }
        self.announce(state);
        state.rest = if std::mem::take(&mut state.was_busy) {
            Rest::Tick
        } else {
            Rest::Watch(state.station.deadline)
        };
        state.rest
    }

    /// Waits for a datagram, in place of a source that has been dropped.
    pub fn wait(&self, limit: Duration) {
        let mut socket = [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
        // After any failure the caller looks again.
        let _ = ppoll(&mut socket, Some(limit.into()), None);
    }
}

impl State {
    /// The station, for a program that is about to send.
    pub fn sending(&mut self) -> &mut Station {
        self.was_busy = true;
        &mut self.station
    }

    /// Gives `sink` what has arrived, and says whether anything did, even just an acknowledgement.
    pub fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let any = self.station.serve(Some(sink));
        self.has_polled = true;
        self.was_busy |= any;
        any
    }
}
