//! What a waiting thread does around each sleep: it shows the deadlock detector that it is idle, and
//! answers the detector's questions. A *nap* is a sleep with a time limit.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use oxmpi_engine::engine;
use oxmpi_engine::job::{self, Job};
use oxmpi_engine::observer::Awaited;
use oxmpi_objects::state;
use oxmpi_process::{abort, call};
use oxmpi_sys::doorbell::Armed;
use oxmpi_sys::thread::without_signals;
use oxmpi_watch::answer::{Answer, Uncertainty, WaitDescription, Waiter};
use oxmpi_watch::threads::{self, Tid};
use oxmpi_watch::{Depth, NAP, PageData, Question};
use parking_lot::Mutex;

use super::{alone, description, page, page_of, snapshot};

/// A thread that has shown no nap for this long has woken, and is no longer waited for.
const ABSENCE: Duration = NAP.saturating_mul(3);
/// A thread that has found nothing to do for this long stops napping, and sleeps until it is wanted.
const UNTIMED_AFTER: Duration = Duration::from_secs(2);

/// A time in which one thread's wait has found nothing to do.
#[derive(Clone, Copy)]
struct IdlePeriod {
    /// No two have the same.
    number: u64,
    since: Instant,
    /// What was being asked before the thread last looked for work.
    question: Option<Question>,
}

thread_local! {
    static PERIOD: Cell<Option<IdlePeriod>> = const { Cell::new(None) };
    /// The last call when this thread began to wait, before another thread could make many.
    static CALL: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// A thread that has been asleep for at least a nap.
pub(super) struct Sleeper {
    pub thread: Tid,
    pub period: u64,
    pub is_on_socket: bool,
    last_nap: Instant,
    is_untimed: bool,
    answer: Option<(Question, Option<Waiter>)>,
}

static SLEEPERS: Mutex<Vec<Sleeper>> = Mutex::new(Vec::new());

/// How many threads of the library are driving the engine, and how often one has done anything.
static STEPS_RUNNING: AtomicU64 = AtomicU64::new(0);
static USEFUL_STEPS: AtomicU64 = AtomicU64::new(0);

/// No question of the detector's is answered between this and [`end_background_step`].
pub(crate) fn begin_background_step() {
    STEPS_RUNNING.fetch_add(1, SeqCst);
}

pub(crate) fn end_background_step(has_acted: bool) {
    USEFUL_STEPS.fetch_add(has_acted.into(), SeqCst);
    STEPS_RUNNING.fetch_sub(1, SeqCst);
}

/// How often a thread of the library has acted, unless one is acting or has left a task to run.
fn useful_steps() -> Option<u64> {
    // While the lock is held, such a task is either in the woken list or held by a running step.
    let state = state::lock();
    let is_quiet = !engine::get(&state)?.has_woken_tasks() && STEPS_RUNNING.load(SeqCst) == 0;
    is_quiet.then(|| USEFUL_STEPS.load(SeqCst))
}

/// For a wait that has begun to give up its core.
pub(crate) fn note_call() {
    CALL.set(call::current());
}

/// Starts an idle period. A thread that has done anything must call it again before [`rest`].
pub(crate) fn fall_asleep() {
    static PERIODS: AtomicU64 = AtomicU64::new(0);
    PERIOD.set(Some(IdlePeriod {
        number: PERIODS.fetch_add(1, SeqCst),
        since: Instant::now(),
        question: None,
    }));
}

/// Runs `sleep` for a thread that has just found nothing to do, and must look again before it comes back.
/// The sleep takes at most a [`NAP`], or else ends when the bell that it is given rings.
pub(crate) fn rest<R>(awaited: Awaited, sleep: impl FnOnce(Option<Armed<'_>>) -> R) -> R {
    let watched = job::current().and_then(|job| Some((job, page_of(job)?, PERIOD.get()?)));
    let result = match watched {
        Some((job, page, period)) if period.since.elapsed() >= NAP => {
            // A handler that calls MPI must not find this thread holding a lock.
            let is_watcher = without_signals(|| {
                show(job, page, period, awaited);
                alone::watch()
            });
            if is_watcher || period.since.elapsed() < UNTIMED_AFTER {
                sleep(None)
            } else {
                without_signals(|| note_untimed(true));
                let result = page.sleep_untimed(sleep);
                without_signals(|| note_untimed(false));
                result
            }
        }
        _ => sleep(None),
    };
    let question = page().and_then(PageData::question);
    PERIOD.set(PERIOD.get().map(|period| IdlePeriod { question, ..period }));
    result
}

/// A thread that sleeps with no timer shows no naps, and must still be waited for.
fn note_untimed(is_untimed: bool) {
    let thread = threads::own_id();
    if let Some(sleeper) = SLEEPERS.lock().iter_mut().find(|it| it.thread == thread) {
        (sleeper.is_untimed, sleeper.last_nap) = (is_untimed, Instant::now());
    }
}

#[cold]
fn show(job: &Job, page: &PageData, period: IdlePeriod, awaited: Awaited) {
    page.nap();
    let (thread, now, mut sleepers) = (threads::own_id(), Instant::now(), SLEEPERS.lock());
    let earlier = sleepers.extract_if(.., |it| it.thread == thread).next();
    let question = period.question.filter(|&it| page.question() == Some(it));
    let answer = question.map(|question| {
        let given = earlier
            .filter(|it| it.period == period.number)
            .and_then(|it| it.answer);
        given.filter(|it| it.0 == question).unwrap_or_else(|| {
            let tell = || description::waiter(job, CALL.get(), awaited);
            (question, (question.depth > Depth::Snapshot).then(tell))
        })
    });
    sleepers.retain(|it| it.is_untimed || now.saturating_duration_since(it.last_nap) < ABSENCE);
    sleepers.push(Sleeper {
        thread,
        period: period.number,
        is_on_socket: matches!(awaited, Awaited::OtherJob),
        last_nap: now,
        is_untimed: false,
        answer,
    });
    sleepers.sort_by_key(|it| it.thread);
    let has_answered = |it: &Sleeper| it.answer.as_ref().map(|it| it.0) == question;
    if let Some(question) = question
        && sleepers.iter().all(has_answered)
        && let Some(whole) = whole_answer(job, &sleepers, question.depth)
    {
        if question.depth == Depth::Last {
            // What a program printed last is the best clue to its deadlock, and a kill would lose it.
            abort::flush_stdout();
        }
        page.answer(question, whole);
    }
}

fn whole_answer(job: &Job, sleepers: &[Sleeper], depth: Depth) -> Option<Answer> {
    let mut snapshot = snapshot::of(job, sleepers)?;
    snapshot.counters.push(useful_steps()?);
    if threads::is_traced() {
        snapshot.uncertainties.push(Uncertainty::Debugger);
    }
    let waiters = sleepers
        .iter()
        .filter_map(|it| it.answer.as_ref()?.1.clone());
    let description = match depth {
        Depth::Snapshot => WaitDescription::default(),
        _ => description::of(job, waiters.collect()),
    };
    Some(Answer {
        snapshot,
        description,
    })
}

/// Frees what the sleepers have left.
pub(super) fn forget() {
    *SLEEPERS.lock() = Vec::new();
}
