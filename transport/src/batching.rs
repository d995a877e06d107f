//! The batching of short frames, for networks on which each write is a system call.
//!
//! A frame that closely follows another is always held. The first frame of a burst is held only if
//! the caller has a record of sending several frames and then waiting. If it computed instead, the
//! frame would be delayed.

use std::time::{Duration, Instant};

/// How long a network may hold a frame when its caller makes no further call. With the time that the
/// progress thread takes to wake, the frame leaves within 100 µs. A network's timer may stretch this for a
/// caller that has long flushed in time.
pub const LONGEST_HOLD: Duration = Duration::from_micros(80);

/// A frame follows another closely if it comes within this time, which is about that of a write.
const BURST_GAP: Duration = Duration::from_micros(5);
/// First frames are held once this many bursts in a row have had several frames and been flushed
/// promptly.
const HOLD_FIRST_AFTER: i32 = 16;
/// If holding a first frame delayed it, stop holding them for a while: one burst for each
/// microsecond of the delay, up to this many.
const LONGEST_PAUSE: u128 = 1000;

/// Decides which of the short frames for one peer are held back, so that several share one write.
///
/// The network counts its polls and flushes, each of which ends a burst, and passes that count as
/// `flushes`.
#[derive(Default)]
pub struct Bursts {
    /// When the last frame was taken, and the count of flushes at that time.
    last: Option<(Instant, u64)>,
    has_several: bool,
    is_first_held: bool,
    prompt_bursts: i32,
}

impl Bursts {
    /// Whether there has been no flush since the last frame.
    #[inline]
    pub fn goes_on(&self, flushes: u64) -> bool {
        self.last.is_some_and(|(_, then)| then == flushes)
    }

    /// Decides whether to hold a frame that is short enough. If not, the caller must write it and
    /// call [`Self::note_write`].
    #[inline]
    pub fn holds(&mut self, flushes: u64, clock: impl Fn() -> Instant) -> bool {
        let now = match self.last {
            Some((then, flushes_then)) if flushes_then == flushes => {
                let now = clock();
                self.has_several = now - then < BURST_GAP;
                if !self.has_several {
                    self.prompt_bursts = self.prompt_bursts.min(0);
                    return false;
                }
                now
            }
            // The first frame of a burst. The clock is read only if the frame is held.
            _ => {
                if !std::mem::take(&mut self.has_several) {
                    self.prompt_bursts = self.prompt_bursts.min(0);
                }
                if self.prompt_bursts < HOLD_FIRST_AFTER {
                    return false;
                }
                self.is_first_held = true;
                clock()
            }
        };
        self.last = Some((now, flushes));
        true
    }

    /// Notes that a frame has been written, with all that was held.
    #[inline]
    pub fn note_write(&mut self, flushes: u64, now: Instant) {
        self.last = Some((now, flushes));
    }

    /// Notes that the held frames are about to be written because the caller has flushed.
    pub fn note_flush(&mut self, now: Instant) {
        let delay = self.last.map_or(Duration::ZERO, |(then, _)| now - then);
        let was_first_held = std::mem::take(&mut self.is_first_held);
        self.prompt_bursts = if delay < BURST_GAP {
            HOLD_FIRST_AFTER.min(self.prompt_bursts + 1)
        } else if was_first_held {
            -(delay.as_micros().min(LONGEST_PAUSE) as i32)
        } else {
            self.prompt_bursts.min(0)
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Caller {
        bursts: Bursts,
        now: Instant,
        flushes: u64,
    }

    impl Caller {
        fn new() -> Self {
            Self {
                bursts: Bursts::default(),
                now: Instant::now(),
                flushes: 0,
            }
        }

        /// Sends some frames, computes, and flushes. Gives the number of writes.
        fn burst(&mut self, frames: usize, microseconds: u64) -> usize {
            let (mut writes, mut is_held) = (0, false);
            for _ in 0..frames {
                is_held = self.bursts.holds(self.flushes, || self.now);
                if !is_held {
                    self.bursts.note_write(self.flushes, self.now);
                    writes += 1;
                }
            }
            self.now += Duration::from_micros(microseconds);
            if is_held {
                self.bursts.note_flush(self.now);
            }
            self.flushes += 1;
            writes + usize::from(is_held)
        }

        /// How many promptly flushed bursts take two writes, before one takes a single write.
        fn bursts_until_trusted(&mut self) -> usize {
            (0..5000).take_while(|_| self.burst(3, 0) == 2).count()
        }
    }

    #[test]
    fn a_caller_that_always_waits_at_once_gets_one_write_a_burst() {
        let mut caller = Caller::new();
        assert_eq!(caller.bursts_until_trusted(), 16);
        assert!((0..100).all(|_| caller.burst(2, 0) == 1));
    }

    #[test]
    fn a_caller_that_computes_meanwhile_keeps_its_first_frames_prompt() {
        let mut caller = Caller::new();
        assert!((0..100).all(|_| caller.burst(2, 50) == 2));
        for _ in 0..100 {
            assert!((0..10).all(|_| caller.burst(2, 0) == 2));
            caller.burst(1, 900);
            assert_eq!(caller.bursts.prompt_bursts, 10);
        }
    }

    #[test]
    fn a_first_frame_that_was_held_in_vain_is_long_remembered() {
        let mut caller = Caller::new();
        caller.bursts_until_trusted();
        caller.burst(1, 900);
        assert_eq!(caller.bursts_until_trusted(), 916);
    }
}
