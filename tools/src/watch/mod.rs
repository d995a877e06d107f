//! This rank's side of deadlock detection. The README of `oxmpi-watch` explains why it is sound.
//!
//! Nothing here runs until a wait has spun, yielded and gone to sleep.

mod alone;
mod description;
mod sleep;
mod snapshot;

use std::sync::OnceLock;

use oxmpi_engine::job::Job;
use oxmpi_process::phase::ThreadLevel;
use oxmpi_process::{Result, call};
use oxmpi_sys::mutex::Mutex;
use oxmpi_watch::signals::Handler;
use oxmpi_watch::threads::{self, Tid};
use oxmpi_watch::{DEADLOCK, Deadlock, Depth, Page, PageData, Question};

pub use description::awaiting;
pub use oxmpi_comm::comm::{Owner, list_owner as list};
pub use oxmpi_watch::answer::What;
pub(crate) use sleep::{begin_background_step, end_background_step, fall_asleep, note_call, rest};

/// This rank's page, and the size of the world that the launcher gave it for.
static PAGE: OnceLock<(Page, Option<usize>)> = OnceLock::new();

static THREADS: Mutex<Threads> = Mutex::new(Threads {
    level: ThreadLevel::Single,
    main: 0,
    vendors: Vec::new(),
    vendors_handlers: Vec::new(),
});

struct Threads {
    /// The most that any user of MPI has asked for.
    level: ThreadLevel,
    main: Tid,
    /// Those that a network's or a launcher's library started.
    vendors: Vec<Tid>,
    /// The signal handlers that such a library installed where the program had none.
    vendors_handlers: Vec<Handler>,
}

fn page() -> Option<&'static PageData> {
    PAGE.get().map(|(page, _)| &**page)
}

/// The open question, if answering it as before would have the job reported as deadlocked.
fn last_question() -> Option<Question> {
    let only_reports = || matches!(DEADLOCK.get(), Ok(Deadlock::Report));
    (page()?.question()).filter(|it| {
        it.depth == Depth::Last || it.depth == Depth::WaitDescription && only_reports()
    })
}

/// Whether there is a [`last_question`] for which this has not yet answered `true`.
pub(crate) fn is_newly_stuck() -> bool {
    static SEEN: Mutex<Option<Question>> = Mutex::new(None);
    last_question().is_some_and(|it| SEEN.lock().replace(it) != Some(it))
}

fn adopt(page: Page, size: Option<usize>) {
    if page.claim() {
        // SAFETY: this process has claimed the page, and the launcher only reads that cell.
        unsafe { call::trace_in(PAGE.get_or_init(|| (page, size)).0.trace()) };
    }
}

/// Notes what a user of MPI has promised about threads.
pub fn allow(level: ThreadLevel) {
    let allowed = &mut THREADS.lock().level;
    *allowed = level.max(*allowed);
}

/// What the process was like before it joined its job. The threads and signal handlers that appear
/// meanwhile belong to a network's library, and cannot end a wait.
pub struct Joining {
    had_one_thread: bool,
    handlers: Vec<Handler>,
}

impl Joining {
    /// Comes before the links are opened.
    pub fn begin() -> Self {
        match PAGE.get() {
            Some((page, Some(_))) => _ = page.claim(),
            Some(_) => {}
            None => Page::inherited()
                .into_iter()
                .for_each(|(page, size)| adopt(page, Some(size))),
        }
        Self {
            had_one_thread: threads::is_alone(),
            handlers: Handler::all(),
        }
    }

    /// Comes once they are open, and shows this rank to the detector.
    pub fn end(self, job: &Job) -> Result<()> {
        let mut known = THREADS.lock();
        known.main = threads::own_id();
        // If the program had another thread, a new thread or handler might be the program's.
        if self.had_one_thread && !threads::is_alone() {
            known.vendors = threads::list();
            known.vendors.retain(|&thread| thread != threads::own_id());
        }
        if self.had_one_thread {
            let is_new = |new: &Handler| self.handlers.iter().all(|old| old.signal != new.signal);
            known.vendors_handlers = Handler::all().into_iter().filter(is_new).collect();
        }
        drop(known);
        if PAGE.get().is_none() && job.is_single_node() {
            alone::start(job)?;
        }
        if let Some(page) = page_of(job) {
            page.join(job.name_of(0).job);
        }
        Ok(())
    }
}

/// The page, unless it was meant for a rank that started this job.
fn page_of(job: &Job) -> Option<&'static PageData> {
    page().filter(|_| {
        PAGE.get()
            .is_some_and(|(_, size)| size.is_none_or(|size| size == job.size))
    })
}

/// Runs `close`, after which this rank sends nothing, and tells the detector so.
pub fn leave<R>(job: &Job, close: impl FnOnce() -> R) -> R {
    let last_snapshot = page_of(job).zip(snapshot::of_traffic(job));
    let closed = close();
    if let Some((page, snapshot)) = last_snapshot {
        page.leave(snapshot);
    }

    THREADS.lock().vendors_handlers = Vec::new();
    sleep::forget();
    alone::stop();
    closed
}
