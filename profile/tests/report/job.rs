//! Made-up jobs, recorded as real ranks would record them.

use oxmpi_profile::record::{Kind, Recorder, Recording, Region, Sample, Span};
use oxmpi_profile::{Collector, Report, Section};

pub const MS: u64 = 1_000_000;
const START: u64 = 1000 * MS;
/// Each host's clock is this much ahead of the one before.
const SKEW: u64 = 3_600_000 * MS;
const RANKS_A_HOST: usize = 100;

/// In each step of 10 ms, a rank works for 2 ms, sends to the next and receives from the one before.
/// It then works for 1 ms, or for 7 ms if it is late, and all meet in an allreduce.
pub struct Job {
    pub ranks: usize,
    pub steps: u64,
    /// The late rank of a step.
    pub late: fn(u64) -> usize,
    pub command: &'static [&'static str],
    pub communicator: &'static str,
}

impl Job {
    pub const SMALL: Self = Self {
        ranks: 4,
        steps: 10,
        late: |_| 2,
        command: &["./solve", "--steps", "10"],
        communicator: "MPI_COMM_WORLD",
    };

    pub fn recording(&self, rank: usize) -> Recording {
        let start = START + (rank / RANKS_A_HOST) as u64 * SKEW;
        let (mut region, _) = Region::create(self.ranks).unwrap();
        let mut recorder = Recorder::new(region.record(), start);
        let [exchange, reduce] =
            ["MPI_Sendrecv", "MPI_Allreduce"].map(|name| recorder.call_named(name));
        let comm = recorder.comm_named(self.communicator.as_bytes(), self.ranks);
        let [next, previous] = [1, self.ranks - 1].map(|step| ((rank + step) % self.ranks) as u32);
        let mut keys = fastrand::Rng::with_seed(1);
        for step in 0..self.steps {
            let base = start + step * 10 * MS;
            let entry = base + 2 * MS;
            let lane = recorder.enter(Some(0), exchange, entry);
            let mut span = Span::of_call(exchange, lane, entry, entry + MS / 2);
            recorder.sent(Kind::PointToPoint, next, 4000);
            recorder.peer(previous).waited_for_send[0] += MS / 10;
            span.note_sent(4000, next);
            recorder.leave(span);

            let entry = span.end
                + if rank == (self.late)(step) {
                    7 * MS
                } else {
                    MS
                };
            let (lane, exit) = (recorder.enter(Some(0), reduce, entry), base + 10 * MS);
            let (key, weight, call) = (keys.u64(..), 10 * MS, reduce);
            recorder.met(Sample {
                key,
                entry,
                exit,
                weight,
                call,
                comm,
                lane,
                padding: 0,
            });
            let mut span = Span::of_call(reduce, lane, entry, exit);
            span.comm = comm;
            recorder.leave(span);
        }
        Recording::read(&region.record(), None).unwrap()
    }

    /// Adds the job as the next world, without its recordings.
    pub fn start(&self, collector: &mut Collector) {
        let command = self.command.iter().map(|&word| word.into()).collect();
        let hosts = (0..self.ranks).map(|rank| ((rank / RANKS_A_HOST) as u32, "node"));
        collector.add_world(
            vec![Section {
                command,
                ranks: self.ranks,
            }],
            hosts,
        );
        for host in 1..self.ranks.div_ceil(RANKS_A_HOST) as u64 {
            collector.note_time(host as u32, MS - 10_000, MS + host * SKEW, MS + 10_000);
        }
    }

    pub fn run(&self, collector: &mut Collector, world: usize) {
        self.start(collector);
        for rank in 0..self.ranks {
            collector.add(world, rank, self.recording(rank));
            collector.note_end(world);
        }
    }

    pub fn report(&self) -> Report {
        let mut collector = Collector::default();
        self.run(&mut collector, 0);
        collector.finish().unwrap()
    }
}
