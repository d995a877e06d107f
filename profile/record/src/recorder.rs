//! Writing a record.

use crate::layout::{CommRow, LANES, Name, OpenCall};
use crate::span::Appender;
use crate::{Kind, Lane, Peer, Record, Sample, Slot, Span, UNKNOWN};

/// The lane of a call that was made while every lane was taken. Such a call counts in the totals
/// only.
const NO_LANE: Lane = Lane::MAX;

/// Keeps a rank's record. The times given to it must not go backwards.
pub struct Recorder<'a> {
    record: Record<'a>,
    appender: Appender,
    /// How many threads are in calls.
    open: usize,
    /// How many lanes have been used.
    lanes: usize,
}

impl<'a> Recorder<'a> {
    /// Begins an empty record.
    pub fn new(record: Record<'a>, now: u64) -> Self {
        record.head.began = now;
        let mut recorder = Self {
            record,
            appender: Appender::default(),
            open: 0,
            lanes: 0,
        };
        recorder.set_recording(true, now);
        recorder
    }

    /// Notes whether the time that follows counts as recorded.
    pub fn set_recording(&mut self, is_recording: bool, now: u64) {
        self.record.head.recorded.set_running(is_recording, now);
        self.record.head.latest = now;
    }

    /// The slot of a call. This searches the table.
    pub fn call_named(&mut self, name: &str) -> Slot {
        let (Record { head, calls, .. }, name) = (&mut self.record, Name::new(name.as_bytes()));
        let found = calls[..head.calls].iter().position(|row| row.name == name);
        found.unwrap_or_else(|| {
            calls[head.calls].name = name;
            head.calls += 1;
            head.calls - 1
        }) as Slot
    }

    /// The slot of the communicators with this name and size. This searches the table.
    pub fn comm_named(&mut self, name: &[u8], size: usize) -> Slot {
        let Record { head, comms, .. } = &mut self.record;
        let row = CommRow {
            name: Name::new(name),
            size: size as u64,
        };
        if let Some(found) = comms[..head.comms].iter().position(|known| *known == row) {
            return found as Slot;
        }
        let Some(free) = comms.get_mut(head.comms) else {
            return UNKNOWN;
        };
        *free = row;
        head.comms += 1;
        (head.comms - 1) as Slot
    }

    /// Begins a call of a thread that last had the lane `usual`, and gives it a lane.
    #[inline]
    pub fn enter(&mut self, usual: Option<Lane>, call: Slot, now: u64) -> Lane {
        if self.open == 0 {
            self.record.head.inside.set_running(true, now);
        }
        self.open += 1;
        let lane = usual.filter(|&lane| self.is_free(lane.into()));
        let lane = lane.unwrap_or_else(|| self.find_lane());
        if let Some(open) = self.record.head.open.get_mut(usize::from(lane)) {
            *open = OpenCall {
                start: now,
                call: call.into(),
            };
        }
        lane
    }

    #[inline]
    fn is_free(&self, lane: usize) -> bool {
        (self.record.head.open.get(lane)).is_some_and(|open| open.start == 0)
    }

    #[cold]
    fn find_lane(&mut self) -> Lane {
        let unused = self.lanes..LANES;
        self.lanes = LANES.min(self.lanes + 1);
        let free = unused.chain(0..LANES).find(|&lane| self.is_free(lane));
        free.map_or(NO_LANE, |lane| lane as Lane)
    }

    /// Ends a call.
    #[inline]
    pub fn leave(&mut self, span: Span) {
        let Record {
            head, calls, spans, ..
        } = &mut self.record;
        self.open -= 1;
        if self.open == 0 {
            head.inside.set_running(false, span.end);
        }
        head.latest = span.end;
        let row = &mut calls[usize::from(span.call)];
        row.count += 1;
        row.time += span.inside;
        row.bytes += span.bytes;
        let Some(open) = head.open.get_mut(usize::from(span.lane)) else {
            return;
        };
        open.start = 0;
        if head.spans == spans.len() {
            let most = spans.len() / 8 * 7;
            self.appender.coarsen(spans, &mut head.spans, most);
        }
        self.appender.append(spans, &mut head.spans, span);
    }

    /// The traffic with a rank. Ranks beyond the job's own are of other jobs, and count as one.
    #[inline]
    pub fn peer(&mut self, rank: u32) -> &mut Peer {
        let peers = &mut *self.record.peers;
        &mut peers[(peers.len() - 1).min(rank as usize)]
    }

    /// Counts one message or access.
    #[inline]
    pub fn sent(&mut self, kind: Kind, to: u32, bytes: u64) {
        let amount = &mut self.peer(to).sent[kind as usize];
        amount.count += 1;
        amount.bytes += bytes;
    }

    /// Adds a collective to the sample, which drops those of the lowest priority when it is full.
    #[inline]
    pub fn met(&mut self, sample: Sample) {
        let Record { head, samples, .. } = &mut self.record;
        if head.samples == samples.len() {
            let kept = samples.len() / 4 * 3;
            let by_priority = |a: &Sample, b: &Sample| b.priority().total_cmp(&a.priority());
            let (_, first_dropped, _) = samples.select_nth_unstable_by(kept, by_priority);
            (head.threshold, head.samples) = (first_dropped.priority(), kept);
        }
        if sample.priority() > head.threshold {
            samples[head.samples] = sample;
            head.samples += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Limits, Recording, Region};

    /// A job so large that each rank has the smallest limits.
    const MANY_RANKS: usize = 10_000;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        /// Each step lets some time pass, and then a thread enters or leaves a call.
        #[test]
        fn coarsening_keeps_the_totals_and_both_ends(
            steps in prop::collection::vec((0..5_usize, 0..24_u32, 0..3_u16), 2..3000),
        ) {
            let (mut region, _) = Region::create(MANY_RANKS).unwrap();
            let mut recorder = Recorder::new(region.record(), 1);
            let slots = ["a", "b", "c"].map(|name| recorder.call_named(name));
            let (mut threads, mut now) = ([(None, None); 5], 1);
            let (mut times, mut count, mut inside) = ([0; 3], 0, 0);
            for &(thread, pause, call) in &steps {
                let any_open = threads.iter().any(|(_, open)| open.is_some());
                now += 1 << pause;
                inside += u64::from(any_open) << pause;
                let (lane, open) = &mut threads[thread];
                if let Some((call, start)) = open.take() {
                    recorder.leave(Span::of_call(call, lane.unwrap(), start, now));
                    times[usize::from(call)] += now - start;
                } else {
                    *lane = Some(recorder.enter(*lane, slots[usize::from(call)], now));
                    *open = Some((call, now));
                    count += 1;
                }
            }
            for (call, start) in threads.iter().filter_map(|thread| thread.1) {
                times[usize::from(call)] += now - start;
            }

            let recording = Recording::read(&region.record(), Some(now)).unwrap();
            let spans = &recording.spans;
            prop_assert!(spans.len() <= Limits::of_job(MANY_RANKS).spans + threads.len());
            prop_assert_eq!(Vec::from_iter(recording.calls.iter().map(|call| call.time)), times);
            prop_assert_eq!(recording.inside, inside);
            prop_assert_eq!(spans.iter().map(|span| span.count).sum::<u64>(), count);
            prop_assert_eq!(spans.iter().map(|span| span.inside).sum::<u64>(), times.iter().sum());
            prop_assert_eq!(spans.iter().map(|span| span.start).min(), Some(1 + (1 << steps[0].1)));
            prop_assert_eq!(spans.iter().map(|span| span.end).max(), Some(now));
        }
    }

    #[test]
    fn a_long_call_among_a_million_short_ones_stays_whole() {
        let (mut region, _) = Region::create(MANY_RANKS).unwrap();
        let mut recorder = Recorder::new(region.record(), 1);
        let [short, long] = ["short", "long"].map(|name| recorder.call_named(name));
        let mut now = 1;
        for index in 0..1_000_000 {
            let (call, time) = if index == 400_000 {
                (long, 50_000_000)
            } else {
                (short, 50)
            };
            let lane = recorder.enter(Some(0), call, now);
            recorder.leave(Span::of_call(call, lane, now, now + time));
            now += time + 50;
        }
        let spans = Recording::read(&region.record(), None).unwrap().spans;
        let longs = Vec::from_iter(spans.iter().filter(|span| span.call == long));
        assert_eq!(longs, [&Span::of_call(long, 0, 40_000_001, 90_000_001)]);
    }

    #[test]
    fn more_threads_than_lanes_still_count() {
        let (mut region, _) = Region::create(1).unwrap();
        let mut recorder = Recorder::new(region.record(), 1);
        let call = recorder.call_named("a");
        for lane in Vec::from_iter((0..40).map(|_| recorder.enter(None, call, 10))) {
            recorder.leave(Span::of_call(call, lane, 10, 30));
        }
        let recording = Recording::read(&region.record(), None).unwrap();
        let total = &recording.calls[0];
        assert_eq!((total.count, total.time, recording.inside), (40, 800, 20));
        assert_eq!(recording.spans.len(), LANES);
    }
}
