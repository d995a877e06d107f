//! How long an answer takes, smoothed as in RFC 6298.

use std::time::Duration;

use super::ACK_DELAY;

/// The guess until there is a measurement.
const INITIAL: Duration = Duration::from_millis(1);
/// Allows for a peer whose acknowledgements are late because its progress thread sends them.
const SLACK: Duration = Duration::from_millis(1);
/// The longest wait between probes.
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// A sample counts for at most this much over twice the estimate: the peer was probably stopped.
const LARGEST_JUMP: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct RoundTrip {
    smoothed: Option<Duration>,
    variation: Duration,
}

impl RoundTrip {
    pub fn smoothed(&self) -> Duration {
        self.smoothed.unwrap_or(INITIAL)
    }

    pub fn measure(&mut self, sample: Duration) {
        let sample = sample
            .min(2 * self.smoothed() + LARGEST_JUMP)
            .min(LONGEST_WAIT);
        (self.smoothed, self.variation) = match self.smoothed {
            None => (Some(sample), sample / 2),
            Some(old) => (
                Some((7 * old + sample) / 8),
                (3 * self.variation + old.abs_diff(sample)) / 4,
            ),
        };
    }

    /// How long to wait for an answer, after this many probes have had none.
    pub fn time_out(&self, unanswered: u32) -> Duration {
        let first = self.smoothed() + 4 * self.variation + ACK_DELAY + SLACK;
        (first * (1 << unanswered.saturating_sub(1).min(10))).min(LONGEST_WAIT)
    }
}
