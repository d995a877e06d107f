//! The deadlock detector of a whole job. It decides when to question the ranks, and what to do
//! about their answers.

use std::time::{Duration, Instant};

use crate::decision::{self, Decision, Previous};
use crate::host_watcher::HostUpdate;
use crate::page::{Depth, Question};
use crate::rank_state::{RankState, State};
use crate::report;

oxmpi_env::settings! {
    /// What is done about a certain deadlock: end the job, only report it, or nothing.
    DEADLOCK: Deadlock = "end";
    /// Seconds that every rank must have waited before a job that may yet go on is reported.
    STALL_TIME: u64 = "10";
}

/// The values of [`DEADLOCK`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadlock {
    /// It is reported, and the job is ended.
    End,
    /// It is reported, and the job is left running.
    Report,
    /// None is looked for.
    Off,
}

oxmpi_env::words!(Deadlock {
    "end" => Self::End,
    "report" => Self::Report,
    "off" => Self::Off,
    "0" => Self::Off,
});

/// The pause after a question that found no deadlock.
const PAUSE: Duration = Duration::from_secs(1);
/// The pause when another question is unlikely to find anything new.
const LONG_PAUSE: Duration = Duration::from_secs(4);

/// How long a status report waits for hosts that do not answer.
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);

/// What the owner of a [`DeadlockDetector`] must do.
#[derive(Debug, PartialEq)]
pub enum Action {
    /// Pass this question to every [`HostWatcher`](crate::HostWatcher).
    Ask(Question),
    /// Show this to those who wanted a status. It is `None` if no rank has started MPI.
    Status(Option<String>),
    /// Print this, and let the job run.
    Print(String),
    /// Print this, and end the job.
    End(String),
}

struct Round {
    question: Question,
    /// How many ranks the job had when it was asked.
    ranks: usize,
    states: Vec<RankState>,
    /// When a status must be given, if one is wanted.
    status_due: Option<Instant>,
}

/// Watches a job.
pub struct DeadlockDetector {
    policy: Deadlock,
    /// How long a job must be stalled before it is reported, when a deadlock is not certain.
    stall_time: Duration,
    previous: Previous,
    ranks: usize,
    /// How many of them are on hosts where no rank is awake.
    waiting: isize,
    round: Option<Round>,
    questions: u64,
    wants_status: bool,
    /// When the next question may be asked, and how much it will ask for.
    next: (Instant, Depth),
    unchanged_since: Option<Instant>,
    has_reported_stall: bool,
}

impl DeadlockDetector {
    /// A deadlock detector that follows this process's settings.
    pub fn from_settings() -> Result<Self, oxmpi_env::Error> {
        let stall_time = Duration::from_secs(STALL_TIME.get()?);
        Ok(Self::new(DEADLOCK.get()?, stall_time))
    }

    pub(crate) fn new(policy: Deadlock, stall_time: Duration) -> Self {
        Self {
            policy,
            stall_time,
            previous: Previous::new(),
            ranks: 0,
            waiting: 0,
            round: None,
            questions: 0,
            wants_status: false,
            next: (Instant::now(), Depth::Snapshot),
            unchanged_since: None,
            has_reported_stall: false,
        }
    }

    /// Adds ranks to the job. Each must be added to its host's [`HostWatcher`](crate::HostWatcher)
    /// before that gets another question.
    pub fn expect(&mut self, ranks: usize) {
        self.ranks += ranks;
    }

    /// Requests a status report, which soon comes as an [`Action::Status`].
    pub fn want_status(&mut self) {
        self.wants_status = (self.round.as_ref()).is_none_or(|it| it.status_due.is_none());
    }

    /// Takes a message from a host's [`HostWatcher`](crate::HostWatcher).
    pub fn update(&mut self, update: HostUpdate) {
        match (update, &mut self.round) {
            (HostUpdate::Waiting(change), _) => self.waiting += change,
            (HostUpdate::States(question, states), Some(round)) if question == round.question => {
                round.states.extend(states);
            }
            (HostUpdate::States(..), _) => {}
        }
    }

    /// When to call [`Self::actions`] next, unless a host sends an update first.
    pub fn deadline(&self) -> Option<Instant> {
        match &self.round {
            Some(round) => round.status_due,
            None => (self.policy != Deadlock::Off && self.waiting == self.ranks as isize)
                .then_some(self.next.0),
        }
    }

    /// What is to be done now.
    pub fn actions(&mut self, now: Instant) -> Vec<Action> {
        let mut actions = Vec::new();
        let is_over = |round: &mut Round| {
            round.states.len() >= round.ranks || round.status_due.is_some_and(|due| due <= now)
        };
        if let Some(mut round) = self.round.take_if(is_over) {
            round.states.sort_by_key(|it| it.rank);
            if round.status_due.is_some() {
                actions.push(Action::Status(status(&round)));
            }
            self.next = (now + PAUSE, Depth::Snapshot);
            if round.states.len() == self.ranks && self.policy != Deadlock::Off {
                actions.extend(self.decide(&round, now));
            }
        }
        let is_due = self.round.is_none() && self.deadline().is_some_and(|due| due <= now);
        let wants_status = std::mem::take(&mut self.wants_status);
        if is_due || wants_status {
            self.questions += 1;
            let (number, mut depth) = (self.questions, self.next.1);
            if wants_status {
                depth = depth.max(Depth::WaitDescription);
            }
            let question = Question { number, depth };
            self.round = Some(Round {
                question,
                ranks: self.ranks,
                states: Vec::new(),
                status_due: wants_status.then_some(now + STATUS_TIMEOUT),
            });
            actions.push(Action::Ask(question));
        }
        actions
    }

    fn decide(&mut self, round: &Round, now: Instant) -> Option<Action> {
        let (states, depth) = (&round.states, round.question.depth);
        let uncertainties = match decision::compare(&mut self.previous, states) {
            Decision::Running => {
                if states.iter().all(|it| it.state.has_left()) {
                    self.next.0 = now + LONG_PAUSE;
                }
                self.unchanged_since = None;
                return None;
            }
            Decision::Changed => {
                if self.unchanged_since.replace(now).is_none() {
                    self.next.0 = now;
                }
                return None;
            }
            Decision::Unchanged(uncertainties) => uncertainties,
        };
        let unchanged_for = now - *self.unchanged_since.get_or_insert(now);
        let wanted = match uncertainties.is_empty() {
            true if self.policy == Deadlock::End => Depth::Last,
            false if self.has_reported_stall => {
                self.next.0 = now + LONG_PAUSE;
                return None;
            }
            false if unchanged_for < self.stall_time => return None,
            _ => Depth::WaitDescription,
        };
        if depth < wanted {
            self.next = (now, wanted);
            return None;
        }
        if !uncertainties.is_empty() {
            self.has_reported_stall = true;
            let report = report::stall(states, &uncertainties, self.stall_time);
            return Some(Action::Print(report));
        }
        // A deadlock is reported once, so detection stops here.
        Some(match std::mem::replace(&mut self.policy, Deadlock::Off) {
            Deadlock::End => Action::End(report::deadlock(states, true)),
            _ => Action::Print(report::deadlock(states, false)),
        })
    }
}

fn status(round: &Round) -> Option<String> {
    let silent = round.ranks.saturating_sub(round.states.len());
    let is_seen = |it: &RankState| !matches!(it.state, State::Unseen | State::Died(0));
    (silent > 0 || round.states.iter().any(is_seen)).then(|| report::status(&round.states, silent))
}
