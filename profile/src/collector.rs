//! Gathers the ranks' recordings. The ranks of all worlds are numbered consecutively.

use std::collections::BTreeMap;

use oxmpi_profile_record::{
    Amount, Communicator, Kind, Limits, NOBODY, Recording, Slot, Span, UNKNOWN, coarsen,
};

use crate::clock::Clock;
use crate::grid::{self, Grid};
use crate::late;
use crate::report::{Call, Ending, FORMAT, Host, Program, Rank, Report, Traffic, VERSION};
use crate::waits::{Reason, Waits};

/// A program of a world.
pub struct Section {
    /// Its name and arguments.
    pub command: Vec<String>,
    /// How many ranks run it.
    pub ranks: usize,
}

struct World {
    /// The number of its first rank.
    first: usize,
    size: usize,
    /// How many ranks have yet to end.
    running: usize,
    /// They wait here until all can be put on one clock.
    recordings: Vec<(usize, Recording)>,
}

/// Gives each distinct value a slot.
#[derive(Default)]
struct Table<T>(BTreeMap<T, Slot>);

impl<T: Ord> Table<T> {
    fn slot_of(&mut self, value: T) -> Slot {
        match self.0.len() as Slot {
            UNKNOWN => self.0.get(&value).map_or(UNKNOWN, |&slot| slot),
            next => *self.0.entry(value).or_insert(next),
        }
    }

    fn into_list(self) -> Vec<T> {
        let by_slot = self.0.into_iter().map(|(value, slot)| (slot, value));
        BTreeMap::from_iter(by_slot).into_values().collect()
    }
}

/// A job's profile while the job runs.
#[derive(Default)]
pub struct Collector {
    programs: Vec<Program>,
    worlds: Vec<World>,
    /// By the launcher's number for each: its place in the report, and its name.
    hosts: BTreeMap<u32, (usize, String)>,
    /// By place.
    clocks: Vec<Clock>,
    ranks: Vec<Rank>,
    timelines: Vec<Vec<Span>>,
    spans: usize,
    calls: Table<String>,
    comms: Table<Communicator>,
    traffic: [Grid<2>; 3],
    to_other_jobs: Amount,
    waits: Waits,
    is_sampled: bool,
}

impl Collector {
    /// Adds the next world, with the number and name of each rank's host.
    pub fn add_world<'a>(
        &mut self,
        sections: Vec<Section>,
        hosts: impl Iterator<Item = (u32, &'a str)>,
    ) {
        let (job, first) = (self.worlds.len(), self.ranks.len());
        let programs = sections.into_iter();
        (self.programs).extend(programs.map(|Section { command, ranks }| Program {
            job,
            command,
            ranks,
        }));
        for (rank, (host, name)) in hosts.enumerate() {
            let next = self.hosts.len();
            let entry = self.hosts.entry(host);
            let &mut (host, _) = entry.or_insert_with(|| (next, name.into()));
            self.ranks.push(Rank {
                job,
                rank,
                host,
                ..Rank::default()
            });
        }
        let total = self.ranks.len();
        self.clocks.resize_with(self.hosts.len(), Clock::default);
        self.timelines.resize(total, Vec::new());
        self.traffic.iter_mut().for_each(|grid| grid.fit(total));
        self.waits.grid.fit(total);
        self.worlds.push(World {
            first,
            size: total - first,
            running: total - first,
            recordings: Vec::new(),
        });
    }

    /// Notes that a host's clock read `answer` between this host's times `asked` and `heard`.
    pub fn note_time(&mut self, host: u32, asked: u64, answer: u64, heard: u64) {
        if let Some(&(place, _)) = self.hosts.get(&host) {
            self.clocks[place].note(asked, answer, heard);
        }
    }

    /// Adds what a rank recorded, before [`Self::note_end`].
    pub fn add(&mut self, world: usize, rank: usize, mut recording: Recording) {
        let World { first, size, .. } = self.worlds[world];
        let number = first + rank;
        let number_of = |rank: u32| Some(first + rank as usize).filter(|_| (rank as usize) < size);
        for (other, peer) in std::mem::take(&mut recording.peers) {
            for kind in Kind::ALL {
                let Amount { count, bytes } = peer.sent[kind as usize];
                if let Some(other) = number_of(other) {
                    self.traffic[kind as usize].add(number, other, [count, bytes]);
                } else {
                    self.to_other_jobs.count += count;
                    self.to_other_jobs.bytes += bytes;
                }
            }
            let Some(other) = number_of(other) else {
                continue;
            };
            let ([send, relay, serve], [receive, relay_too, serve_too]) =
                (peer.waited_for_send, peer.waited_for_receive);
            let mut add = |reason, time| self.waits.add(number, other, reason, time);
            add(Reason::Send, send);
            add(Reason::Receive, receive);
            add(Reason::Relay, relay + relay_too);
            add(Reason::Serve, serve + serve_too);
        }
        for span in &mut recording.spans {
            for rank in [&mut span.awaited, &mut span.to] {
                *rank = number_of(*rank).map_or(NOBODY, |number| number as u32);
            }
        }
        self.use_common_slots(number, &mut recording);
        self.worlds[world].recordings.push((number, recording));
    }

    fn use_common_slots(&mut self, number: usize, recording: &mut Recording) {
        let mut calls = Vec::new();
        for total in std::mem::take(&mut recording.calls) {
            let slot = self.calls.slot_of(total.name);
            calls.push(slot);
            (self.ranks[number].calls).push((slot, total.count, total.time, total.bytes));
        }
        let comms = std::mem::take(&mut recording.comms).into_iter();
        let comms = Vec::from_iter(comms.map(|comm| self.comms.slot_of(comm)));
        let (spans, samples) = (recording.spans.iter_mut(), recording.samples.iter_mut());
        let spans = spans.map(|it| (&mut it.call, &mut it.comm));
        let samples = samples.map(|it| (&mut it.call, &mut it.comm));
        for (call, comm) in spans.chain(samples) {
            *call = calls[usize::from(*call)];
            *comm = comms.get(usize::from(*comm)).map_or(UNKNOWN, |&slot| slot);
        }
    }

    /// Notes that one more rank of a world has ended.
    pub fn note_end(&mut self, world: usize) {
        self.worlds[world].running -= 1;
        if self.worlds[world].running == 0 {
            self.close(world);
        }
    }

    fn close(&mut self, world: usize) {
        let mut recordings = std::mem::take(&mut self.worlds[world].recordings);
        let mut error = 0;
        for (number, recording) in &mut recordings {
            let clock = &self.clocks[self.ranks[*number].host];
            align(recording, clock);
            error = error.max(clock.error());
        }
        self.is_sampled |= late::blame(&mut recordings, 2 * error, &mut self.waits);
        for (number, recording) in recordings {
            let rank = &mut self.ranks[number];
            rank.ending = match recording.was_cut_short {
                true => Ending::CutShort,
                false => Ending::Finalized,
            };
            (rank.began, rank.ended) = (recording.began, recording.ended);
            (rank.recorded, rank.inside) = (recording.recorded, recording.inside);
            self.spans += recording.spans.len();
            self.timelines[number] = recording.spans;
        }
        // Each world kept as many spans as if it were the whole job, so the total may need
        // reducing.
        let most = Limits::of_job(self.ranks.len()).spans;
        if self.spans > 2 * most * self.ranks.len() {
            (self.timelines.iter_mut()).for_each(|spans| coarsen(spans, most));
            self.spans = self.timelines.iter().map(Vec::len).sum();
        }
    }

    /// The report on the ranks that have been added, unless none recorded anything.
    pub fn finish(mut self) -> Option<Report> {
        (0..self.worlds.len()).for_each(|world| self.close(world));
        let recorded = self.ranks.iter().filter(|rank| rank.has_record());
        let origin = recorded.map(|rank| rank.began).min()?;
        for rank in self.ranks.iter_mut().filter(|rank| rank.has_record()) {
            (rank.began, rank.ended) = (rank.began - origin, rank.ended.saturating_sub(origin));
        }
        for span in self.timelines.iter_mut().flatten() {
            span.start = span.start.saturating_sub(origin);
            span.end = span.end.saturating_sub(origin);
        }
        let hosts = BTreeMap::from_iter(self.hosts.into_values());
        let host = |(name, clock): (String, &Clock)| Host {
            name,
            clock_error: clock.error(),
        };
        let [point_to_point, collective, one_sided] = self.traffic.map(Grid::into_runs);
        Some(Report {
            format: FORMAT,
            version: VERSION,
            duration: self.ranks.iter().map(|rank| rank.ended).max()?,
            programs: self.programs,
            hosts: hosts.into_values().zip(&self.clocks).map(host).collect(),
            calls: total_calls(self.calls.into_list(), &self.ranks),
            communicators: self.comms.into_list(),
            waits: self.waits.take_list(),
            arrivals_are_sampled: self.is_sampled,
            traffic: Traffic {
                block: grid::block_of(self.ranks.len()),
                point_to_point,
                collective,
                one_sided,
                waiting: self.waits.grid.into_runs(),
                to_other_jobs: self.to_other_jobs,
            },
            ranks: self.ranks,
            timelines: self.timelines,
        })
    }
}

fn align(recording: &mut Recording, clock: &Clock) {
    let spans = (recording.spans.iter_mut()).map(|it| (&mut it.start, &mut it.end));
    let samples = (recording.samples.iter_mut()).map(|it| (&mut it.entry, &mut it.exit));
    let whole = [(&mut recording.began, &mut recording.ended)];
    for (start, end) in spans.chain(samples).chain(whole) {
        *start = clock.align(*start);
        *end = clock.align(*end).max(*start);
    }
}

fn total_calls(names: Vec<String>, ranks: &[Rank]) -> Vec<Call> {
    let mut calls = Vec::from_iter(names.into_iter().map(|name| Call {
        name,
        ..Call::default()
    }));
    for (number, rank) in ranks.iter().enumerate() {
        for &(slot, count, time, bytes) in &rank.calls {
            let call = &mut calls[usize::from(slot)];
            call.count += count;
            call.time += time;
            call.bytes += bytes;
            if time > call.longest.1 {
                call.longest = (number, time);
            }
        }
    }
    calls
}
