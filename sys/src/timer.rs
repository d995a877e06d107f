//! Calls a function on the progress thread, unless the program comes back in time to cancel that.
//!
//! Most settings are cancelled, so a cancellation only clears a flag, and the kernel's timer is moved only
//! when it would expire much too early.
//!
//! Moving it takes over 10 µs in some virtual machines, which is too much for a loop of short messages.
//! So a caller that has long come back in time gets a longer limit there, until it is late once.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::progress::{self, Next, Registration, Waker};

/// The limit is stretched after this many settings in a row have been cancelled in time. It then is this
/// many times the cost of moving the kernel's timer, so one late alarm costs as much as those moves did.
const STRETCH: u32 = 128;
/// A move that took longer was probably interrupted. This keeps a stretched limit near 2 ms.
const MOST_COST: Duration = Duration::from_micros(16);

struct Shared {
    descriptor: TimerFd,
    is_set: AtomicBool,
}

/// A timer that can be set and cancelled millions of times a second.
pub struct Timer {
    shared: Arc<Shared>,
    /// When the present setting was made, and the limit that it asked for.
    setting: Option<(Instant, Duration)>,
    /// The kernel's timer expires no sooner than this.
    expiry: Instant,
    /// How far ahead it was last moved.
    last_move: Duration,
    /// A running mean of the time that moving it takes.
    cost: Duration,
    /// How many settings in a row have been cancelled within their limits, up to [`STRETCH`].
    in_time: u32,
    _source: Registration,
}

impl Timer {
    /// A timer that will call `alarm` on the progress thread.
    pub fn start(alarm: impl Fn() + Send + 'static) -> io::Result<Self> {
        let flags = TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK;
        let shared = Arc::new(Shared {
            descriptor: TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?,
            is_set: AtomicBool::new(false),
        });
        let own = shared.clone();
        let _source = progress::register(&Waker::default(), move |is_readable| {
            // The read fails if the timer has been moved meanwhile.
            if is_readable && own.descriptor.wait().is_ok() && own.is_set.swap(false, SeqCst) {
                alarm();
            }
            Next {
                readable: Some(own.descriptor.as_fd().as_raw_fd()),
                within: None,
            }
        })?;
        Ok(Self {
            shared,
            setting: None,
            expiry: Instant::now(),
            last_move: Duration::ZERO,
            cost: Duration::ZERO,
            in_time: 0,
            _source,
        })
    }

    /// Has `alarm` called within `limit`, or the stretched limit. A timer that is set already is never
    /// put off.
    ///
    /// That call may be just beginning, so `alarm` must get at the caller's data through a lock that
    /// the caller holds.
    #[inline]
    pub fn set(&mut self, limit: Duration) {
        let is_soon_enough = self.setting.is_some_and(|(_, set)| set <= limit);
        if !(is_soon_enough && self.shared.is_set.load(Relaxed)) {
            self.set_afresh(limit);
        }
    }

    fn set_afresh(&mut self, limit: Duration) {
        // The flag comes first: an expiry that missed it is then seen to be in the past.
        let was_set = self.shared.is_set.swap(true, SeqCst);
        let now = Instant::now();
        if !was_set {
            self.judge(now);
        }
        self.setting = Some((now, limit));
        let (left, allowed) = (self.expiry - now, self.allowed(limit));
        // A caller that alternates between two limits should not move the timer for each.
        let least = match self.last_move < limit {
            true => self.last_move / 4,
            false => limit / 2,
        };
        if left > allowed || !was_set && left <= least {
            self.move_to(now, allowed);
            if allowed == limit && limit < MOST_COST * STRETCH {
                self.cost = (7 * self.cost + now.elapsed().min(MOST_COST)) / 8;
            }
        }
    }

    /// Withdraws the call of `alarm`, unless that has begun.
    #[inline]
    pub fn cancel(&mut self) {
        if let Some((_, limit)) = self.setting {
            self.shared.is_set.store(false, Relaxed);
            let now = Instant::now();
            self.judge(now);
            // The caller is about to wait, so the move delays it less now than at the next setting.
            let allowed = self.allowed(limit);
            if allowed > limit && self.expiry - now <= allowed / 2 {
                self.move_to(now, allowed);
            }
        }
    }

    /// Ends the present setting, and counts it if it could have been stretched.
    fn judge(&mut self, now: Instant) {
        match self.setting.take() {
            Some((since, limit)) if limit < self.cost * STRETCH => {
                let is_in_time = now - since < limit;
                self.in_time = STRETCH.min(self.in_time + 1) * u32::from(is_in_time);
            }
            _ => {}
        }
    }

    fn allowed(&self, limit: Duration) -> Duration {
        match self.in_time {
            STRETCH => limit.max(self.cost * STRETCH),
            _ => limit,
        }
    }

    fn move_to(&mut self, now: Instant, after: Duration) {
        (self.expiry, self.last_move) = (now + after, after);
        // The kernel takes a time of zero to mean never.
        let expiration = Expiration::OneShot(after.max(Duration::from_nanos(1)).into());
        (self.shared.descriptor)
            .set(expiration, TimerSetTimeFlags::empty())
            .expect("the descriptor is a timer, and the time is valid");
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::mpsc;

    use super::*;

    const LOST_AFTER: Duration = Duration::from_secs(60);
    const HOUR: Duration = Duration::from_secs(3600);

    fn reporter() -> (Timer, mpsc::Receiver<()>) {
        let (alarm, alarms) = mpsc::channel();
        let timer = Timer::start(move || alarm.send(()).unwrap());
        (timer.unwrap(), alarms)
    }

    #[test]
    fn no_alarm_is_lost_whenever_the_last_was_cancelled() {
        let ((mut timer, alarms), mut random) = (reporter(), fastrand::Rng::with_seed(1));
        for _ in 0..2000 {
            timer.set(Duration::from_micros(random.u64(..60)));
            let end = Instant::now() + Duration::from_micros(random.u64(..80));
            while Instant::now() < end {}
            timer.cancel();
            alarms.try_iter().count();
            timer.set(Duration::from_micros(random.u64(..60)));
            alarms.recv_timeout(LOST_AFTER).unwrap();
        }
    }

    #[test]
    fn a_limit_is_stretched_only_for_a_caller_that_has_always_been_in_time() {
        let ((mut timer, _alarms), start) = (reporter(), Instant::now());
        let limit = Duration::from_micros(80);
        let mut allowed_after = |cost, settings, absence| {
            timer.cost = cost;
            for _ in 0..settings {
                timer.setting = Some((start, limit));
                timer.judge(start + absence);
            }
            timer.allowed(limit)
        };
        assert_eq!(allowed_after(MOST_COST, 127, limit / 2), limit);
        assert_eq!(allowed_after(MOST_COST, 1, limit / 2), 128 * MOST_COST);
        assert_eq!(allowed_after(MOST_COST, 1, 2 * limit), limit);
        let bare_metal = Duration::from_nanos(500);
        assert_eq!(allowed_after(bare_metal, 1000, limit / 2), limit);
    }

    #[test]
    fn the_shortest_limit_holds_and_a_cancelled_timer_is_silent() {
        let (mut timer, alarms) = reporter();
        for limits in [[HOUR, Duration::ZERO], [Duration::from_millis(1), HOUR]] {
            limits.into_iter().for_each(|limit| timer.set(limit));
            alarms.recv_timeout(LOST_AFTER).unwrap();
            timer.cancel();
        }
        timer.set(Duration::from_secs(1));
        timer.cancel();
        assert!(alarms.recv_timeout(Duration::from_millis(1100)).is_err());
    }
}
