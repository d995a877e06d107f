//! Tests the decision against a model, in which it can be worked out whether a job can go on.
//!
//! Random programs run under a random schedule. Each step is small, so that a rank may be held up
//! between reading a question, looking for work and answering, as a stopped one is.

use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::answer::{Answer, Name, Snapshot, Traffic};
use crate::{Action, Deadlock, DeadlockDetector, HostUpdate, Question, Rank, RankState, State};

#[derive(Clone, Copy)]
enum Step {
    Send(usize),
    Receive(usize),
    Compute,
}

/// Where a waiting rank is in its cycle of sleeping, reading the question and polling.
#[derive(Clone, Copy)]
enum Nap {
    Asleep,
    HasRead(Option<Question>),
    HasLooked(Option<Question>),
}

#[derive(Clone)]
struct Process {
    /// What is left of its program, last step first. With none left, it has exited.
    steps: Vec<Step>,
    host: usize,
    nap: Nap,
    counter: u64,
    /// By sender: messages in its shared memory, on the network, and taken in but not matched.
    shared: Vec<u64>,
    in_flight: Vec<u64>,
    unexpected: Vec<u64>,
    sent: Vec<u64>,
    received: Vec<u64>,
    answer: Option<(Question, Snapshot)>,
}

#[derive(Clone)]
struct Job(Vec<Process>);

fn name(rank: usize) -> Name {
    Name {
        job: 1,
        rank: rank as u32,
    }
}

impl Job {
    /// Matched sends and receives, of which a few are then dropped or swapped.
    fn random(random: &mut Rng) -> Self {
        let (size, hosts) = (random.usize(1..6), random.usize(1..4));
        let mut programs = vec![Vec::new(); size];
        for _ in 0..random.usize(1..25) {
            let (from, to) = (random.usize(..size), random.usize(..size));
            programs[from].extend(random.bool().then_some(Step::Compute));
            programs[from].extend((random.u8(..30) > 0).then_some(Step::Send(to)));
            programs[to].push(Step::Receive(from));
            if let [.., a, b] = &mut programs[to][..]
                && random.u8(..8) == 0
            {
                std::mem::swap(a, b);
            }
        }
        let process = |steps: Vec<Step>| Process {
            steps: steps.into_iter().rev().collect(),
            host: random.usize(..hosts),
            nap: Nap::Asleep,
            counter: 0,
            shared: vec![0; size],
            in_flight: vec![0; size],
            unexpected: vec![0; size],
            sent: vec![0; size],
            received: vec![0; size],
            answer: None,
        };
        Self(programs.into_iter().map(process).collect())
    }

    fn snapshot(&self, rank: usize) -> Snapshot {
        let process = &self.0[rank];
        let traffic = |peer| Traffic {
            peer: name(peer),
            sent: process.sent[peer],
            received: process.received[peer],
        };
        Snapshot {
            name: name(rank),
            counters: vec![process.counter],
            traffic: Some((0..self.0.len()).map(traffic).collect()),
            ..Snapshot::default()
        }
    }

    /// One look for work, and that work. `arrives` says whether the network delivers now.
    fn work(&mut self, rank: usize, arrives: bool) -> bool {
        let mut has_moved = true;
        match self.0[rank].steps.last().copied() {
            None => return false,
            Some(Step::Compute) => {}
            Some(Step::Send(to)) if self.0[to].host == self.0[rank].host => {
                self.0[to].shared[rank] += 1
            }
            Some(Step::Send(to)) => {
                self.0[rank].sent[to] += 1;
                self.0[to].in_flight[rank] += 1;
            }
            Some(Step::Receive(from)) if self.0[rank].unexpected[from] > 0 => {
                self.0[rank].unexpected[from] -= 1
            }
            Some(Step::Receive(_)) => {
                has_moved = false;
                let own = &mut self.0[rank];
                for from in 0..own.unexpected.len() {
                    let landed = own.in_flight[from].min(arrives.into());
                    let taken = landed + std::mem::take(&mut own.shared[from]);
                    own.in_flight[from] -= landed;
                    own.received[from] += landed;
                    own.unexpected[from] += taken;
                    has_moved |= taken > 0;
                }
                own.counter += u64::from(has_moved);
                return has_moved;
            }
        }
        self.0[rank].steps.pop();
        self.0[rank].counter += 1;
        has_moved
    }

    fn step(&mut self, rank: usize, asked: Option<Question>, arrives: bool) {
        let nap = self.0[rank].nap;
        self.0[rank].nap = match nap {
            Nap::Asleep => Nap::HasRead(asked),
            Nap::HasRead(_) if self.work(rank, arrives) => Nap::Asleep,
            Nap::HasRead(question) => Nap::HasLooked(question),
            Nap::HasLooked(question) => {
                if let Some(question) = question.filter(|&it| {
                    self.0[rank]
                        .answer
                        .as_ref()
                        .is_none_or(|given| given.0 != it)
                }) {
                    self.0[rank].answer = Some((question, self.snapshot(rank)));
                }
                Nap::Asleep
            }
        };
    }

    fn rank_state(&self, rank: usize, question: Question) -> RankState {
        let state = match self.0[rank].answer.clone() {
            _ if self.0[rank].steps.is_empty() => State::Exited(self.snapshot(rank)),
            Some((answered, snapshot)) if answered == question => State::Asleep(Answer {
                snapshot,
                ..Answer::default()
            }),
            _ => State::Awake {
                last: None,
                is_stopped: false,
            },
        };
        RankState {
            rank: Rank { world: 0, rank },
            host: String::new(),
            state,
        }
    }

    fn can_move(&self) -> bool {
        (0..self.0.len()).any(|rank| self.clone().work(rank, true))
    }

    fn is_over(&self) -> bool {
        self.0.iter().all(|it| it.steps.is_empty())
    }
}

/// Runs a job until it finishes or the detector ends it, and says whether the detector did.
fn run(seed: u64) -> bool {
    let mut random = Rng::with_seed(seed);
    let (mut job, mut now) = (Job::random(&mut random), Instant::now());
    let size = job.0.len();
    let mut detector = DeadlockDetector::new(Deadlock::End, Duration::from_secs(10));
    detector.expect(size);
    detector.update(HostUpdate::Waiting(size as isize));
    let (mut asked, mut unread) = (None, Vec::new());
    let (mut speeds, slowness) = (vec![1; size], 1 << random.u32(..8));
    for turn in 0..200_000 {
        if turn % 50 == 0 {
            speeds.fill_with(|| 1 << random.u32(..5));
        }
        let rank = random.usize(..size);
        if random.u32(..16) < speeds[rank] {
            job.step(rank, asked, random.u32(..slowness) == 0);
        }
        // A page is read once it has an answer, or at a random time, which stands for a time-out.
        if let Some(question) = asked
            && let Some(at) = unread.iter().position(|&it| it == rank)
            && let seen = job.rank_state(rank, question)
            && (!matches!(seen.state, State::Awake { .. }) || random.u8(..50) == 0)
        {
            unread.swap_remove(at);
            detector.update(HostUpdate::States(question, vec![seen]));
        }
        if random.u16(..2000) == 0 {
            detector.want_status();
        }
        now += Duration::from_millis(random.u64(..400));
        for action in detector.actions(now) {
            // The decision is made by the time that the last question is asked.
            if matches!(
                action,
                Action::End(_)
                    | Action::Ask(Question {
                        depth: crate::Depth::Last,
                        ..
                    })
            ) {
                assert!(
                    !job.can_move() && !job.is_over(),
                    "seed {seed}: a false deadlock"
                );
            }
            match action {
                Action::Ask(question) => (asked, unread) = (Some(question), (0..size).collect()),
                Action::End(_) => return true,
                Action::Status(_) | Action::Print(_) => {}
            }
        }
        if job.is_over() {
            return false;
        }
    }
    panic!("seed {seed}: the job neither ended nor was found to be stuck");
}

#[test]
fn a_job_is_ended_if_and_only_if_it_cannot_go_on() {
    const JOBS: u64 = 2000;
    let deadlocks = (0..JOBS).filter(|&seed| run(seed)).count() as u64;
    assert!(
        (JOBS / 10..JOBS * 9 / 10).contains(&deadlocks),
        "{deadlocks} deadlocks test little"
    );
}
