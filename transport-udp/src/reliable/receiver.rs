//! Puts the incoming stream in order, and says what has arrived.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use super::{ACK_DELAY, slices, split};
use crate::statistics::Traffic;
use crate::wire::{Datagram, Header, MAX_SACK_RANGES, SackRange, UNLISTED, URGENT, WINDOW_UNIT};

/// The most ranges received beyond a gap that are kept. A correct sender has too few datagrams in
/// flight to make more.
const KEPT_SACK_RANGES: usize = 1024;

#[derive(Default)]
pub struct Receiver {
    window: usize,
    /// How much has been read.
    read: u64,
    /// How much has arrived without a gap.
    received: u64,
    /// The stream from `read` on, with zeros in the gaps.
    pub(super) kept: VecDeque<u8>,
    /// What has arrived beyond `received`, in order, with no two touching.
    sack_ranges: Vec<Range<u64>>,
    /// The highest number that has arrived, and when it did.
    seen: Option<(u32, Instant)>,
    /// `read`, when the peer was last told.
    reported_read: u64,
    pub(super) ack_at: Option<Instant>,
    pub(super) is_urgent: bool,
}

impl Receiver {
    pub fn new(window: usize) -> Self {
        Self {
            window,
            ..Self::default()
        }
    }

    pub fn accept<'a>(
        &mut self,
        now: Instant,
        datagram: &Datagram<'a>,
        is_reading: bool,
        traffic: &mut Traffic,
    ) -> &'a [u8] {
        let Datagram { header, data, .. } = datagram;
        if data.is_empty() && !header.has(URGENT) {
            return &[];
        }
        if self
            .seen
            .is_none_or(|(seen, _)| header.number.wrapping_sub(seen).cast_signed() > 0)
        {
            self.seen = Some((header.number, now));
        }
        self.ack_at.get_or_insert_with(|| now + ACK_DELAY);
        self.is_urgent |= header.has(URGENT) || self.has_islands();
        let end = header.offset + data.len() as u64;
        if data.is_empty() || end > self.read + self.window as u64 {
            return &[];
        }
        if is_reading && header.offset == self.read && self.kept.is_empty() {
            (self.read, self.received) = (end, end);
            return data;
        }
        self.is_urgent |= header.offset != self.received;
        let start = header.offset.max(self.received);
        if end > start && self.mark(start..end) {
            traffic.out_of_order += datagram.count * u64::from(end > self.received);
            self.keep(start, &data[(start - header.offset) as usize..]);
        } else {
            traffic.duplicates += datagram.count;
        }
        &[]
    }

    /// Notes that `range` has arrived, and says if any of it is to be kept.
    fn mark(&mut self, range: Range<u64>) -> bool {
        let first = self.sack_ranges.partition_point(|it| it.end < range.start);
        let last = self.sack_ranges.partition_point(|it| it.start <= range.end);
        let merged = match &self.sack_ranges[first..last] {
            [only] if only.start <= range.start && range.end <= only.end => return false,
            [] if self.sack_ranges.len() >= KEPT_SACK_RANGES && range.start > self.received => {
                return false;
            }
            touched => (touched.iter()).fold(range, |all, it| {
                all.start.min(it.start)..all.end.max(it.end)
            }),
        };
        if merged.start == self.received {
            self.received = merged.end;
            self.sack_ranges.drain(first..last);
        } else {
            self.sack_ranges.splice(first..last, [merged]);
        }
        true
    }

    fn keep(&mut self, offset: u64, data: &[u8]) {
        let start = (offset - self.read) as usize;
        if self.kept.len() < start {
            self.kept.resize(start, 0);
        }
        let (inside, beyond) = data.split_at(data.len().min(self.kept.len() - start));
        let (front, back) = self.kept.as_mut_slices();
        let [first, second] = split(front.len(), start..start + inside.len());
        back[second].copy_from_slice(&inside[first.len()..]);
        front[first.clone()].copy_from_slice(&inside[..first.len()]);
        self.kept.extend(beyond);
    }

    /// How many bytes can be read.
    pub fn unread(&self) -> usize {
        (self.received - self.read) as usize
    }

    /// Lends `reader` all that can be read, in two parts.
    pub fn read<T>(&mut self, reader: impl FnOnce([&[u8]; 2]) -> T) -> T {
        let result = reader(slices(&self.kept, 0..self.unread()));
        self.kept.drain(..self.unread());
        self.read = self.received;
        // The peer may be waiting for this room.
        self.is_urgent |= self.read - self.reported_read >= self.window as u64 / 2;
        result
    }

    /// An acknowledgement header, without the list of ranges received beyond a gap.
    pub fn report(&self, now: Instant) -> Header {
        let (seen, since) = self.seen.unwrap_or((0, now));
        Header {
            received: self.received,
            seen,
            delay: (now - since).as_micros().try_into().unwrap_or(u16::MAX),
            window: ((self.window - self.unread()) / WINDOW_UNIT) as u8,
            flags: if self.has_islands() { UNLISTED } else { 0 },
            ..Header::default()
        }
    }

    /// The first ranges received beyond a gap, to go with `report`.
    pub fn list_sack_ranges(&self, report: &mut Header) -> Vec<SackRange> {
        if self.sack_ranges.len() <= MAX_SACK_RANGES {
            report.flags &= !UNLISTED;
        }
        let relative = |it: &Range<u64>| [it.start, it.end].map(|at| (at - self.received) as u32);
        self.sack_ranges
            .iter()
            .take(MAX_SACK_RANGES)
            .map(relative)
            .collect()
    }

    pub fn reported(&mut self) {
        self.reported_read = self.read;
        self.is_urgent = false;
        self.ack_at = None;
    }

    pub fn has_islands(&self) -> bool {
        !self.sack_ranges.is_empty()
    }

    pub fn shrink(&mut self) {
        if self.kept.is_empty() {
            self.kept = VecDeque::new();
        }
    }
}
