//! How much may be in flight: slow start, then additive increase and multiplicative decrease.

use super::{MAX_WINDOW, MIN_WINDOW};

/// The window never falls below this many datagrams.
const FLOOR: usize = 4;

pub struct Congestion {
    pub window: usize,
    /// Slow start ends here.
    threshold: usize,
    /// Delivered since the window last grew.
    delivered: usize,
    /// Losses of datagrams with lower numbers than this have shrunk the window already.
    recovery: u64,
    /// The window and threshold before the last decrease.
    before: (usize, usize),
}

impl Default for Congestion {
    fn default() -> Self {
        Self {
            window: MIN_WINDOW,
            threshold: MAX_WINDOW,
            delivered: 0,
            recovery: 0,
            before: (0, 0),
        }
    }
}

impl Congestion {
    pub fn deliver(&mut self, number: u64, bytes: usize, payload: usize) {
        if number < self.recovery || self.window >= MAX_WINDOW {
            return;
        }
        if self.window < self.threshold {
            self.window += bytes;
            return;
        }
        self.delivered += bytes;
        if self.delivered >= self.window {
            self.delivered = 0;
            self.window += payload;
        }
    }

    /// Reacts to the loss of datagram `number`.
    pub fn lose(&mut self, number: u64, next_number: u64, payload: usize) {
        if number >= self.recovery {
            self.before = (self.window, self.threshold);
            self.window = (self.window * 7 / 10).max(FLOOR * payload).min(self.window);
            (self.threshold, self.delivered) = (self.window, 0);
            self.recovery = next_number;
        }
    }

    /// Undoes the last decrease, because its datagram was only late.
    pub fn undo(&mut self) {
        let (window, threshold) = std::mem::take(&mut self.before);
        self.window = self.window.max(window);
        self.threshold = self.threshold.max(threshold);
    }
}
