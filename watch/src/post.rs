//! The watcher of one host. It reads its ranks' pages, and puts questions to them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::page::{Depth, Page, Phase, Question};
use crate::sighting::{LastCall, Rank, Sighting, State};
use crate::{NAP, symbols, threads};

/// How often the pages are read: normally, and while a question is unanswered.
const ROUND: Duration = Duration::from_millis(500);
const QUICK_ROUND: Duration = Duration::from_millis(25);

/// A rank that has counted no timed sleep for this long is taken to be awake. A question also stays
/// open this long after its latest answer.
const PATIENCE: Duration = NAP.saturating_mul(5);

/// What a [`Post`] tells the [`DeadlockDetector`](crate::DeadlockDetector).
#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    /// The change in the number of ranks that are on hosts where no rank is awake.
    Drowsy(isize),
    /// The state of every rank of one host, in answer to a question.
    Seen(Question, Vec<Sighting>),
}

struct Watched {
    page: Option<Page>,
    naps: u64,
    last_nap: Option<Instant>,
}

impl Watched {
    fn is_napping(&self, now: Instant) -> bool {
        self.last_nap.is_some_and(|then| now - then < PATIENCE)
    }

    fn has_left(&self) -> bool {
        (self.page.as_ref()).is_some_and(|page| page.phase() == Phase::Left)
    }

    fn state(&self, question: Question) -> State {
        let Some(page) = self.page.as_ref().filter(|it| it.phase() != Phase::Unused) else {
            return State::Unseen;
        };
        let told = page.final_answer().map(State::Left);
        (told.or_else(|| page.account(question).map(State::Asleep))).unwrap_or_else(|| {
            let is_wanted = question.depth > Depth::Standing;
            State::Awake {
                last: is_wanted.then(|| page.last_call()).flatten(),
                is_stopped: is_wanted && threads::is_stopped(page.pid()),
            }
        })
    }
}

struct Open {
    question: Question,
    /// How many ranks were still to answer, and when that number last fell.
    missing: usize,
    since: Instant,
}

/// Watches the ranks of one host.
#[derive(Default)]
pub struct Post {
    running: BTreeMap<Rank, Watched>,
    ended: BTreeMap<Rank, State>,
    open: Option<Open>,
    /// The sum of the [`News::Drowsy`] given so far.
    drowsy: usize,
    next_round: Option<Instant>,
}

impl Post {
    /// Starts to watch a rank. One with no page is never taken to be waiting.
    pub fn add(&mut self, rank: Rank, page: Option<Page>) {
        let watched = Watched {
            page,
            naps: 0,
            last_nap: None,
        };
        self.running.insert(rank, watched);
        self.next_round.get_or_insert(Instant::now() + ROUND);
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
        self.next_round.get_or_insert(Instant::now() + ROUND);
    }

    /// Asks the ranks a question, which replaces any that is still open.
    pub fn ask(&mut self, question: Question, now: Instant) {
        self.pages().for_each(|page| page.ask(Some(question)));
        self.open = Some(Open {
            question,
            missing: usize::MAX,
            since: now,
        });
        self.next_round = Some(now);
    }

    /// When to call [`Self::look`] next.
    pub fn deadline(&self) -> Option<Instant> {
        self.next_round
    }

    /// Looks at the pages, if it is time to.
    pub fn look(&mut self, now: Instant, host: &str) -> Vec<News> {
        if self.next_round.is_none_or(|due| now < due) {
            return Vec::new();
        }
        for watched in self.running.values_mut() {
            let naps = watched.page.as_ref().map_or(0, |page| page.naps());
            let is_dormant = watched.page.as_ref().is_some_and(|page| page.is_dormant());
            if std::mem::replace(&mut watched.naps, naps) != naps || is_dormant {
                watched.last_nap = Some(now);
            }
        }
        let is_drowsy = (self.running.values()).all(|it| it.is_napping(now) || it.has_left());
        let drowsy = usize::from(is_drowsy) * (self.running.len() + self.ended.len());
        let change = drowsy as isize - std::mem::replace(&mut self.drowsy, drowsy) as isize;
        let mut news = Vec::from_iter((change != 0).then_some(News::Drowsy(change)));
        if let Some(question) = self.close_question(now) {
            news.push(News::Seen(question, self.sightings(question, host)));
            self.pages().for_each(|page| page.ask(None));
        }
        self.next_round = match self.open {
            Some(_) => Some(now + QUICK_ROUND),
            None => (!self.running.is_empty()).then_some(now + ROUND),
        };
        news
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
        let is_over = |open: &mut Open| missing == 0 || now - open.since >= PATIENCE;
        Some(self.open.take_if(is_over)?.question)
    }

    fn sightings(&self, question: Question, host: &str) -> Vec<Sighting> {
        let running = (self.running.iter()).map(|(&rank, it)| (rank, it.state(question)));
        let ended = self.ended.iter().map(|(&rank, it)| (rank, it.clone()));
        let sighting = |(rank, state)| Sighting {
            rank,
            host: host.into(),
            state,
        };
        let mut sightings: Vec<_> = running.chain(ended).map(sighting).collect();
        let waiters = sightings.iter_mut().filter_map(|it| match &mut it.state {
            State::Asleep(account) => Some(&mut account.description.waiters),
            _ => None,
        });
        symbols::find_places(&mut Vec::from_iter(waiters.flatten()));
        sightings
    }
}
