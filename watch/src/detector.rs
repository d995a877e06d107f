//! The deadlock detector of a whole job. It decides when to question the ranks, and what to do
//! about their answers.

use std::time::{Duration, Instant};

use crate::judge::{Judge, Verdict};
use crate::page::{Depth, Question};
use crate::post::News;
use crate::report;
use crate::sighting::{Sighting, State};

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
const STATUS_PATIENCE: Duration = Duration::from_secs(5);

/// What the owner of a [`DeadlockDetector`] must do.
#[derive(Debug, PartialEq)]
pub enum Order {
    /// Pass this question to every [`Post`](crate::Post).
    Ask(Question),
    /// Show this to those who wanted a status. It is `None` if no rank has started MPI.
    Status(Option<String>),
    /// Print this, and let the job run.
    Tell(String),
    /// Print this, and end the job.
    End(String),
}

struct Round {
    question: Question,
    /// How many ranks the job had when it was asked.
    ranks: usize,
    sightings: Vec<Sighting>,
    /// When a status must be given, if one is wanted.
    status_due: Option<Instant>,
}

/// Watches a job.
pub struct DeadlockDetector {
    policy: Deadlock,
    /// How long a job must be stalled before it is reported, when a deadlock is not certain.
    patience: Duration,
    judge: Judge,
    ranks: usize,
    drowsy: isize,
    round: Option<Round>,
    questions: u64,
    wants_status: bool,
    /// When the next question may be asked, and how much it will ask for.
    next: (Instant, Depth),
    still_since: Option<Instant>,
    has_told_of_doubts: bool,
}

impl DeadlockDetector {
    /// A deadlock detector that follows this process's settings.
    pub fn from_settings() -> Result<Self, oxmpi_env::Error> {
        let patience = Duration::from_secs(STALL_TIME.get()?);
        Ok(Self::new(DEADLOCK.get()?, patience))
    }

    pub(crate) fn new(policy: Deadlock, patience: Duration) -> Self {
        Self {
            policy,
            patience,
            judge: Judge::default(),
            ranks: 0,
            drowsy: 0,
            round: None,
            questions: 0,
            wants_status: false,
            next: (Instant::now(), Depth::Standing),
            still_since: None,
            has_told_of_doubts: false,
        }
    }

    /// Adds ranks to the job. Each must be added to its host's [`Post`](crate::Post) before that
    /// gets another question.
    pub fn expect(&mut self, ranks: usize) {
        self.ranks += ranks;
    }

    /// Requests a status report, which soon comes as an [`Order::Status`].
    pub fn want_status(&mut self) {
        self.wants_status = (self.round.as_ref()).is_none_or(|it| it.status_due.is_none());
    }

    /// Takes a message from a host's [`Post`](crate::Post).
    pub fn hear(&mut self, news: News) {
        match (news, &mut self.round) {
            (News::Drowsy(change), _) => self.drowsy += change,
            (News::Seen(question, sightings), Some(round)) if question == round.question => {
                round.sightings.extend(sightings);
            }
            (News::Seen(..), _) => {}
        }
    }

    /// When to call [`Self::orders`] next, unless there is news first.
    pub fn deadline(&self) -> Option<Instant> {
        match &self.round {
            Some(round) => round.status_due,
            None => (self.policy != Deadlock::Off && self.drowsy == self.ranks as isize)
                .then_some(self.next.0),
        }
    }

    /// What is to be done now.
    pub fn orders(&mut self, now: Instant) -> Vec<Order> {
        let mut orders = Vec::new();
        let is_over = |round: &mut Round| {
            round.sightings.len() >= round.ranks || round.status_due.is_some_and(|due| due <= now)
        };
        if let Some(mut round) = self.round.take_if(is_over) {
            round.sightings.sort_by_key(|it| it.rank);
            if round.status_due.is_some() {
                orders.push(Order::Status(status(&round)));
            }
            self.next = (now + PAUSE, Depth::Standing);
            if round.sightings.len() == self.ranks && self.policy != Deadlock::Off {
                orders.extend(self.decide(&round, now));
            }
        }
        let is_due = self.round.is_none() && self.deadline().is_some_and(|due| due <= now);
        let wants_status = std::mem::take(&mut self.wants_status);
        if is_due || wants_status {
            self.questions += 1;
            let question = Question {
                number: self.questions,
                depth: self.next.1.max(if wants_status {
                    Depth::WaitDescription
                } else {
                    Depth::Standing
                }),
            };
            self.round = Some(Round {
                question,
                ranks: self.ranks,
                sightings: Vec::new(),
                status_due: wants_status.then_some(now + STATUS_PATIENCE),
            });
            orders.push(Order::Ask(question));
        }
        orders
    }

    fn decide(&mut self, round: &Round, now: Instant) -> Option<Order> {
        let (survey, depth) = (&round.sightings, round.question.depth);
        let doubts = match self.judge.hear(survey) {
            Verdict::Moving => {
                if survey.iter().all(|it| it.state.has_left()) {
                    self.next.0 = now + LONG_PAUSE;
                }
                self.still_since = None;
                return None;
            }
            Verdict::Settling => {
                if self.still_since.replace(now).is_none() {
                    self.next.0 = now;
                }
                return None;
            }
            Verdict::Still(doubts) => doubts,
        };
        let still_for = now - *self.still_since.get_or_insert(now);
        let wanted = match doubts.is_empty() {
            true if self.policy == Deadlock::End => Depth::Last,
            false if self.has_told_of_doubts => {
                self.next.0 = now + LONG_PAUSE;
                return None;
            }
            false if still_for < self.patience => return None,
            _ => Depth::WaitDescription,
        };
        if depth < wanted {
            self.next = (now, wanted);
            return None;
        }
        if !doubts.is_empty() {
            self.has_told_of_doubts = true;
            return Some(Order::Tell(report::stall(survey, &doubts, self.patience)));
        }
        // A deadlock is reported once, so detection stops here.
        Some(match std::mem::replace(&mut self.policy, Deadlock::Off) {
            Deadlock::End => Order::End(report::deadlock(survey, true)),
            _ => Order::Tell(report::deadlock(survey, false)),
        })
    }
}

fn status(round: &Round) -> Option<String> {
    let silent = round.ranks.saturating_sub(round.sightings.len());
    let is_seen = |it: &Sighting| !matches!(it.state, State::Unseen | State::Died(0));
    (silent > 0 || round.sightings.iter().any(is_seen))
        .then(|| report::status(&round.sightings, silent))
}
