//! Guesses which lines of the pair rings will be needed next, and asks for them early.
//!
//! A wrong guess costs only time. A *ping-pong* is traffic in which we send between arrivals.

use oxmpi_sys::copy;
use oxmpi_transport::MAX_HEAD;

use crate::link::INLINE_UP_TO;
use crate::record::{self, Kind, Record};
use crate::segment::{LINE, Ring};

/// How far ahead of its position a producer of longer records asks for lines.
const PREFETCH_LINES: u64 = 16;
/// How far ahead both ends of a stream of short records do. Further, they take lines from each other.
const STREAM_LINES: u64 = 4;
/// A consumer takes this many such records for a stream.
const STREAM_AFTER: u32 = 2;
/// The longest record that a consumer waits for on all its lines.
const WATCHED_LINES: u64 = record::lines(MAX_HEAD, INLINE_UP_TO);

/// What this rank has sent.
#[derive(Default)]
pub struct Habit {
    /// How many records, wrapping.
    sent: u32,
    /// The address after the last one, and how many lines that had.
    next: usize,
    lines: u64,
}

impl Habit {
    /// Notes a record of `lines` lines that ends at `end`.
    #[inline(always)]
    pub fn note_sent(&mut self, ring: &Ring, end: u64, lines: u64) {
        let ahead = if lines == 1 {
            STREAM_LINES
        } else {
            PREFETCH_LINES
        };
        for line in 0..lines.min(ahead) {
            copy::prepare_write(ring.record(end + ahead - line));
        }
        *self = Self {
            sent: self.sent.wrapping_add(1),
            next: ring.record(end).addr(),
            lines,
        };
    }

    /// Asks for the lines that the next send will take if it is like the last. A peer that waits
    /// for it holds them, and taking them away takes longer than getting from here to that send.
    #[inline(always)]
    pub fn prepare_next(&self) {
        let line = |line| std::ptr::without_provenance(self.next + line as usize * LINE);
        copy::prepare_write(line(0));
        if self.lines <= WATCHED_LINES {
            (1..self.lines).for_each(|later| copy::prepare_write(line(later)));
        }
    }
}

/// What has come in on one ring.
#[derive(Default)]
pub struct Forecast {
    /// How many lines of the next record to watch. The first always is.
    watched: u64,
    /// How many records of one line have come in a row, outside a ping-pong.
    run: u32,
    /// The count of records sent, when the last one came in.
    sent_then: u32,
}

impl Forecast {
    /// Asks for the later lines of the record that is awaited at `position`.
    #[inline(always)]
    pub fn watch(&self, ring: &Ring, position: u64) {
        for line in 1..self.watched {
            copy::prepare_read(ring.record(position + line));
        }
    }

    /// Notes a record that has arrived.
    #[inline(always)]
    pub fn note(&mut self, record: &Record<'_>, (ring, position): (&Ring, u64), habit: &Habit) {
        let lines = record.lines();
        if std::mem::replace(&mut self.sent_then, habit.sent) != habit.sent {
            habit.prepare_next();
            // In a ping-pong, the next record is likely as long as this one, and watching all its
            // lines fetches them together. In a stream that would only take them from the sender.
            self.watched = if lines <= WATCHED_LINES { lines } else { 1 };
            self.run = 0;
            return;
        }
        self.watched = 1;
        // Each record says where the next starts, so their misses would come one by one.
        let fetch = |line| copy::prepare_read(ring.record(position + line));
        if lines > 1 || record.kind != Kind::Inline {
            self.run = 0;
        } else if self.run >= STREAM_AFTER {
            fetch(STREAM_LINES);
        } else {
            self.run += 1;
            if self.run == STREAM_AFTER {
                (2..=STREAM_LINES).for_each(fetch);
            }
        }
    }
}
