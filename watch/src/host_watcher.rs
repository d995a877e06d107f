//! The watcher of one host. It reads its ranks' pages, and puts questions to them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::page::{Depth, Page, Phase, Question};
use crate::rank_state::{LastCall, Rank, RankState, State};
use crate::{NAP, symbols, threads};

/// How often the pages are read: normally, and while a question is unanswered.
const INTERVAL: Duration = Duration::from_millis(500);
const SHORT_INTERVAL: Duration = Duration::from_millis(25);

/// A rank that has counted no timed sleep for this long is taken to be awake. A question also stays
/// open this long after its latest answer.
const ANSWER_TIMEOUT: Duration = NAP.saturating_mul(5);

/// What a [`HostWatcher`] tells the [`DeadlockDetector`](crate::DeadlockDetector).
#[derive(Debug, Serialize, Deserialize)]
pub enum HostUpdate {
    /// The change in the number of ranks that are on hosts where no rank is awake.
    Waiting(isize),
    /// The state of every rank of one host, in answer to a question.
    States(Question, Vec<RankState>),
}

struct Watched {
    page: Option<Page>,
    naps: u64,
    last_nap: Option<Instant>,
}

impl Watched {
    fn is_napping(&self, now: Instant) -> bool {
        self.last_nap
            .is_some_and(|then| now - then < ANSWER_TIMEOUT)
    }

    fn has_left(&self) -> bool {
        (self.page.as_ref()).is_some_and(|page| page.phase() == Phase::Left)
    }

    fn state(&self, question: Question) -> State {
        let Some(page) = self.page.as_ref().filter(|it| it.phase() != Phase::Unused) else {
            return State::Unseen;
        };
        let left = page.final_answer().map(State::Left);
        (left.or_else(|| page.answer_to(question).map(State::Asleep))).unwrap_or_else(|| {
            let is_wanted = question.depth > Depth::Snapshot;
            State::Awake {
                last: is_wanted.then(|| page.last_call()).flatten(),
                is_stopped: is_wanted && threads::is_stopped(page.pid()),
            }
        })
    }
}

struct OpenQuestion {
    question: Question,
    /// How many ranks were still to answer, and when that number last fell.
    missing: usize,
    since: Instant,
}

/// Watches the ranks of one host.
#[derive(Default)]
pub struct HostWatcher {
    running: BTreeMap<Rank, Watched>,
    ended: BTreeMap<Rank, State>,
    open: Option<OpenQuestion>,
    /// The sum of the [`HostUpdate::Waiting`] given so far.
    waiting: usize,
    next_poll: Option<Instant>,
}

impl HostWatcher {
    /// Starts to watch a rank. One with no page is never taken to be waiting.
    pub fn add(&mut self, rank: Rank, page: Option<Page>) {
        let watched = Watched {
            page,
            naps: 0,
            last_nap: None,
        };
        self.running.insert(rank, watched);
        self.next_poll.get_or_insert(Instant::now() + INTERVAL);
    }

    /// The last call of a rank that is in MPI, or was when it ended.
    pub fn last_call(&self, rank: Rank) -> Option<LastCall> {
        self.running.get(&rank)?.page.as_ref()?.last_call()
    }

    /// Notes that a rank's process has ended.
    pub fn remove(&mut self, rank: Rank) {
        let page = self.running.remove(&rank).and_then(|it| it.page);
        let final_answer = page.as_ref().and_then(|page| page.final_answer());
        let died = || State::Died(page.map_or(0, |page| page.job()));
        self.ended
            .insert(rank, final_answer.map_or_else(died, State::Exited));
        self.next_poll.get_or_insert(Instant::now() + INTERVAL);
    }

    /// Asks the ranks a question, which replaces any that is still open.
    pub fn ask(&mut self, question: Question, now: Instant) {
        self.pages().for_each(|page| page.ask(Some(question)));
        self.open = Some(OpenQuestion {
            question,
            missing: usize::MAX,
            since: now,
        });
        self.next_poll = Some(now);
    }

    /// When to call [`Self::poll`] next.
    pub fn deadline(&self) -> Option<Instant> {
        self.next_poll
    }

    /// Reads the pages, if it is time to.
    pub fn poll(&mut self, now: Instant, host: &str) -> Vec<HostUpdate> {
        if self.next_poll.is_none_or(|due| now < due) {
            return Vec::new();
        }
        for watched in self.running.values_mut() {
            let Some(page) = &watched.page else { continue };
            let naps = page.naps();
            if std::mem::replace(&mut watched.naps, naps) != naps || page.has_untimed_sleeper() {
                watched.last_nap = Some(now);
            }
        }
        let are_all_waiting = (self.running.values()).all(|it| it.is_napping(now) || it.has_left());
        let waiting = usize::from(are_all_waiting) * (self.running.len() + self.ended.len());
        let change = waiting as isize - std::mem::replace(&mut self.waiting, waiting) as isize;
        let mut updates = Vec::from_iter((change != 0).then_some(HostUpdate::Waiting(change)));
        if let Some(question) = self.close_question(now) {
            updates.push(HostUpdate::States(question, self.states(question, host)));
            self.pages().for_each(|page| page.ask(None));
        }
        self.next_poll = match self.open {
            Some(_) => Some(now + SHORT_INTERVAL),
            None => (!self.running.is_empty()).then_some(now + INTERVAL),
        };
        updates
    }

    fn pages(&self) -> impl Iterator<Item = &Page> {
        self.running.values().filter_map(|it| it.page.as_ref())
    }

    /// The open question, once no more answers are to be expected.
    fn close_question(&mut self, now: Instant) -> Option<Question> {
        let open = self.open.as_mut()?;
        let may_answer = |watched: &&Watched| {
            watched.page.as_ref().is_some_and(|page| {
                page.phase() == Phase::Joined
                    && !page.has_answered(open.question)
                    && (page.is_in_call() || watched.is_napping(now))
            })
        };
        let missing = self.running.values().filter(may_answer).count();
        if missing < open.missing {
            (open.missing, open.since) = (missing, now);
        }
        let is_over = |open: &mut OpenQuestion| missing == 0 || now - open.since >= ANSWER_TIMEOUT;
        Some(self.open.take_if(is_over)?.question)
    }

    fn states(&self, question: Question, host: &str) -> Vec<RankState> {
        let running = (self.running.iter()).map(|(&rank, it)| (rank, it.state(question)));
        let ended = self.ended.iter().map(|(&rank, it)| (rank, it.clone()));
        let with_host = |(rank, state)| RankState {
            rank,
            host: host.into(),
            state,
        };
        let mut states: Vec<_> = running.chain(ended).map(with_host).collect();
        let waiters = states.iter_mut().filter_map(|it| match &mut it.state {
            State::Asleep(answer) => Some(&mut answer.description.waiters),
            _ => None,
        });
        symbols::find_places(&mut Vec::from_iter(waiters.flatten()));
        states
    }
}
