//! Predicts which cache lines of the pair rings will be needed next, and prefetches them.
//!
//! A wrong guess costs only time. A *ping-pong* is traffic in which we send between arrivals.

use oxmpi_copy as copy;
use oxmpi_transport::MAX_HEAD;

use crate::link::INLINE_UP_TO;
use crate::record::{self, Kind, Record};
use crate::segment::{LINE, Ring};

/// How many lines ahead a producer of records longer than one line prefetches.
const PREFETCH_LINES: u64 = 16;
/// How many lines ahead both ends prefetch in a stream of one-line records. Any further, and they
/// would take lines away from each other.
const STREAM_LINES: u64 = 4;
/// After this many one-line records in a row, the consumer treats the traffic as a stream.
const STREAM_AFTER: u32 = 2;
/// The longest record of which a waiting consumer prefetches every line.
const WATCHED_LINES: u64 = record::lines(MAX_HEAD, INLINE_UP_TO);

/// What this rank has sent.
#[derive(Default)]
pub struct SendHistory {
    /// How many records it has sent. The count wraps.
    sent: u32,
    /// The address just past the last record, and how many lines that record had.
    next: usize,
    lines: u64,
}

impl SendHistory {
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

    /// Prefetches, for writing, the lines that the next send will use if it is like the last. A
    /// peer that polls them holds them in its cache, and taking them over lasts longer than the way
    /// from here to that send.
    #[inline(always)]
    pub fn prepare_next(&self) {
        let line = |line| std::ptr::without_provenance(self.next + line as usize * LINE);
        copy::prepare_write(line(0));
        if self.lines <= WATCHED_LINES {
            (1..self.lines).for_each(|later| copy::prepare_write(line(later)));
        }
    }
}

/// The recent arrivals on one ring, from which the next is predicted.
#[derive(Default)]
pub struct Prefetcher {
    /// How many lines of the next record to prefetch while waiting. The first line is always
    /// polled.
    watched: u64,
    /// How many records of one line have come in a row, outside a ping-pong.
    run: u32,
    /// How many records this rank had sent when the last one arrived.
    sent_then: u32,
}

impl Prefetcher {
    /// Prefetches the later lines of the record that is awaited at `position`.
    #[inline(always)]
    pub fn watch(&self, ring: &Ring, position: u64) {
        for line in 1..self.watched {
            copy::prepare_read(ring.record(position + line));
        }
    }

    /// Notes a record that has arrived.
    #[inline(always)]
    pub fn note(
        &mut self,
        record: &Record<'_>,
        (ring, position): (&Ring, u64),
        history: &SendHistory,
    ) {
        let lines = record.lines();
        if std::mem::replace(&mut self.sent_then, history.sent) != history.sent {
            history.prepare_next();
            // In a ping-pong, the next record is likely as long as this one, and watching all its
            // lines fetches them together. In a stream that would only take them from the sender.
            self.watched = if lines <= WATCHED_LINES { lines } else { 1 };
            self.run = 0;
            return;
        }
        self.watched = 1;
        // Each record says where the next one starts, so without prefetching their cache misses
        // would not overlap.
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
