//! Cuts the outgoing stream into datagrams, and sends again what was lost.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::congestion::Congestion;
use super::round_trip::RoundTrip;
use super::width::PathMtu;
use super::{MAX_WINDOW, MIN_WINDOW, Payload, slices};
use crate::statistics::Traffic;
use crate::wire::{Datagram, Header, UNLISTED, URGENT, WINDOW_UNIT};

/// The least that a datagram counts for: a shorter one still takes about this much of a queue or a
/// socket's buffer.
const LEAST_COST: usize = 1024;

/// A datagram counts as lost once this many later ones have arrived: the initial threshold, and the
/// most that reordering raises it to.
const REORDERING_THRESHOLD: (u64, u64) = (3, 128);

/// The most bursts whose send times are remembered.
const KEPT_BURSTS: usize = 2 * MAX_WINDOW / LEAST_COST;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Delivery {
    InFlight,
    Lost,
    Arrived,
}

/// The data of one datagram.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    len: usize,
    first_number: u64,
    number: u64,
    sent_at: Instant,
    delivery: Delivery,
    losses: u8,
}

impl Span {
    fn end(&self) -> u64 {
        self.start + self.len as u64
    }

    fn cost(&self) -> usize {
        self.len.max(LEAST_COST)
    }
}

#[derive(Default)]
pub struct Sender {
    /// The stream from `acknowledged` on.
    pub(super) queue: VecDeque<u8>,
    acknowledged: u64,
    sent: u64,
    /// The peer has room up to here.
    limit: u64,
    /// The most room that the peer has offered.
    peer_window: usize,
    /// Covers the stream from `acknowledged` to `sent`.
    spans: VecDeque<Span>,
    /// The cost of the spans in flight.
    in_flight: usize,
    /// How many spans are lost.
    lost: usize,
    /// The cost sent since an acknowledgement was last asked for.
    since_ack_request: usize,
    next_number: u64,
    /// The highest number that the peer has seen.
    seen: u64,
    /// The last number of each burst that the peer has not seen whole, and when it went out.
    bursts: VecDeque<(u64, Instant)>,
    reordering_threshold: u64,
    width: PathMtu,
    pub(super) probe_at: Option<Instant>,
    unanswered_probes: u32,
    /// Since when probes have had no answer.
    pub silent_since: Option<Instant>,
    round_trip: RoundTrip,
    congestion: Congestion,
}

impl Sender {
    pub fn new(datagram: usize) -> Self {
        Self {
            limit: MIN_WINDOW as u64,
            peer_window: MIN_WINDOW,
            next_number: 1,
            reordering_threshold: REORDERING_THRESHOLD.0,
            width: PathMtu::new(datagram - Header::LEN),
            ..Self::default()
        }
    }

    /// How many bytes have been written and never sent.
    pub fn unsent(&self) -> usize {
        self.queue.len() - (self.sent - self.acknowledged) as usize
    }

    /// Whether more has been written than the peer has offered room for.
    pub fn is_past_limit(&self) -> bool {
        self.acknowledged + self.queue.len() as u64 > self.limit
    }

    /// The most data in one datagram.
    pub fn payload(&self) -> usize {
        self.width.payload
    }

    /// Sends lost data and then new data, under copies of `report`. Says if anything went out.
    pub fn transmit(
        &mut self,
        now: Instant,
        report: Header,
        output: &mut impl FnMut(Header, Payload<'_>),
        traffic: &mut Traffic,
    ) -> bool {
        let first_number = self.next_number;
        let mut index = 0;
        while self.lost > 0 && self.in_flight < self.congestion.window {
            if self.spans[index].delivery == Delivery::Lost {
                self.fit(index);
                self.lost -= 1;
                let (header, payload) = self.launch(now, index, report);
                output(header, payload);
                traffic.retransmissions += 1;
            }
            index += 1;
        }
        let end = self.limit.min(self.sent + self.unsent() as u64);
        while self.sent < end && self.in_flight < self.congestion.window {
            let len = self.payload().min((end - self.sent) as usize);
            self.spans.push_back(Span {
                start: self.sent,
                len,
                first_number: self.next_number,
                number: self.next_number,
                sent_at: now,
                delivery: Delivery::InFlight,
                losses: 0,
            });
            self.sent += len as u64;
            let (header, payload) = self.launch(now, self.spans.len() - 1, report);
            output(header, payload);
        }
        let has_sent = self.next_number > first_number;
        if has_sent {
            self.end_burst(now);
        }
        has_sent
    }

    /// Splits a lost span that the path has become too narrow for.
    fn fit(&mut self, index: usize) {
        let len = self.payload();
        let span = &mut self.spans[index];
        if span.len > len {
            (span.first_number, span.losses) = (self.next_number, 1);
            let rest = Span {
                start: span.start + len as u64,
                len: span.len - len,
                ..*span
            };
            span.len = len;
            self.spans.insert(index + 1, rest);
            self.lost += 1;
        }
    }

    fn launch(&mut self, now: Instant, index: usize, mut header: Header) -> (Header, Payload<'_>) {
        let span = &mut self.spans[index];
        (span.number, span.sent_at, span.delivery) = (self.next_number, now, Delivery::InFlight);
        self.next_number += 1;
        self.in_flight += span.cost();
        self.since_ack_request += span.cost();
        if span.losses > 0
            || self.since_ack_request >= self.congestion.window.min(self.peer_window) / 3
        {
            header.flags |= URGENT;
            self.since_ack_request = 0;
        }
        (header.offset, header.number) = (span.start, span.number as u32);
        let start = (span.start - self.acknowledged) as usize;
        (header, slices(&self.queue, start..start + span.len))
    }

    fn end_burst(&mut self, now: Instant) {
        if self.bursts.len() < KEPT_BURSTS {
            self.bursts.push_back((self.next_number - 1, now));
        }
    }

    /// Numbers an empty datagram, whose acknowledgement will show what is missing.
    pub fn probe(&mut self, now: Instant) -> u32 {
        self.next_number += 1;
        self.end_burst(now);
        self.unanswered_probes = self.unanswered_probes.saturating_add(1);
        self.silent_since.get_or_insert(now);
        self.probe_at = None;
        (self.next_number - 1) as u32
    }

    /// Starts the probe timer if data is unacknowledged, or in any case with `always`.
    pub fn keep_probing(&mut self, now: Instant, always: bool) {
        if self.probe_at.is_none() && (always || !self.queue.is_empty()) {
            self.probe_at = Some(now + self.round_trip.time_out(self.unanswered_probes));
        }
    }

    /// Processes the acknowledgement in a datagram from the peer.
    pub fn acknowledge(&mut self, now: Instant, datagram: &Datagram<'_>, traffic: &mut Traffic) {
        let header = &datagram.header;
        let behind = ((self.next_number - 1) as u32).wrapping_sub(header.seen);
        let Some(seen) = (self.next_number - 1).checked_sub(behind.into()) else {
            return;
        };
        if header.received > self.sent {
            return;
        }
        let window = usize::from(header.window) * WINDOW_UNIT;
        self.peer_window = self.peer_window.max(window);
        self.limit = self.limit.max(header.received + window as u64);
        if self.spans.is_empty() && seen <= self.seen {
            return;
        }

        let before = self.acknowledged;
        while (self.spans.front()).is_some_and(|span| span.end() <= header.received) {
            self.arrive(0, seen);
            self.acknowledged = self.spans[0].end();
            self.spans.pop_front();
        }
        self.queue.drain(..(self.acknowledged - before) as usize);
        let mut listed = header.received;
        for range in datagram.sack_ranges() {
            let first = self.spans.partition_point(|span| span.start < range.start);
            let end = self.spans.partition_point(|span| span.end() <= range.end);
            (first..end).for_each(|index| self.arrive(index, seen));
            listed = range.end;
        }
        let is_news = seen > self.seen;
        if is_news {
            (self.seen, self.silent_since) = (seen, None);
            self.measure(now, header.delay, traffic);
        }
        let covered = if header.has(UNLISTED) {
            listed
        } else {
            self.sent
        };
        self.find_losses(now, seen, covered);

        if self.spans.is_empty() {
            self.since_ack_request = 0;
        }
        // A peer that answers but has no room is probed ever more slowly.
        let is_shut_out = self.spans.is_empty() && self.sent == self.limit;
        if self.acknowledged > before || is_news && !is_shut_out {
            (self.unanswered_probes, self.probe_at) = (0, None);
            self.keep_probing(now, false);
        }
    }

    fn arrive(&mut self, index: usize, seen: u64) {
        let span = self.spans[index];
        self.spans[index].delivery = Delivery::Arrived;
        match span.delivery {
            Delivery::Arrived => return,
            Delivery::InFlight => self.in_flight -= span.cost(),
            Delivery::Lost => self.lost -= 1,
        }
        if span.delivery == Delivery::Lost || span.number > seen {
            // An earlier copy was only late.
            self.reordering_threshold = (2 * self.reordering_threshold).min(REORDERING_THRESHOLD.1);
            self.congestion.undo();
        }
        self.congestion
            .deliver(span.number, span.cost(), self.payload());
        self.width.arrive(span.number, span.len);
    }

    fn measure(&mut self, now: Instant, delay: u16, traffic: &mut Traffic) {
        let older = self.bursts.partition_point(|&(last, _)| last < self.seen);
        self.bursts.drain(..older);
        if let Some(&(_, sent_at)) = self.bursts.front().filter(|_| delay < u16::MAX) {
            let sample = (now - sent_at).saturating_sub(Duration::from_micros(delay.into()));
            self.round_trip.measure(sample);
            traffic.round_trips.add(sample);
        }
    }

    /// Finds lost spans, which later ones have overtaken, in the part of the stream that an
    /// acknowledgement `covered`.
    fn find_losses(&mut self, now: Instant, seen: u64, covered: u64) {
        for index in 0..self.spans.len() {
            let span = self.spans[index];
            // A span that was never resent was sent before all later spans, so those need no check.
            if span.end() > covered || span.number > seen && span.losses == 0 {
                break;
            }
            let is_overtaken = span.delivery == Delivery::InFlight && span.number <= seen;
            if is_overtaken
                && (span.number + self.reordering_threshold <= seen
                    || now - span.sent_at > self.round_trip.smoothed() * 5 / 4)
            {
                self.lose(index);
            }
        }
    }

    fn lose(&mut self, index: usize) {
        let span = self.spans[index];
        self.spans[index].delivery = Delivery::Lost;
        self.in_flight -= span.cost();
        self.lost += 1;
        self.spans[index].losses = span.losses.saturating_add(1);
        self.congestion
            .lose(span.number, self.next_number, self.payload());
        self.width
            .lose(span.first_number, span.len, self.spans[index].losses);
    }

    pub fn shrink(&mut self) {
        if self.queue.is_empty() {
            (self.queue, self.spans) = Default::default();
        }
    }
}
