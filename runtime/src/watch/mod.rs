//! Showing this rank to whoever watches the job for deadlocks. `oxmpi-watch` has the argument.
//!
//! Nothing here runs until a wait has spun, yielded and gone to sleep.

mod alone;
mod description;
mod sleep;
mod standing;

use std::sync::{Arc, OnceLock, Weak};

use oxmpi_engine::job::Job;
use oxmpi_env::settings::{self, Deadlock};
use oxmpi_process::phase::ThreadLevel;
use oxmpi_process::{Result, call};
use oxmpi_sys::mutex::Mutex;
use oxmpi_watch::signals::Handler;
use oxmpi_watch::threads::{self, Tid};
use oxmpi_watch::{Cells, Depth, Page, Question};

use crate::comm::Comm;

pub use description::awaiting;
pub use oxmpi_watch::account::What;
pub(crate) use sleep::{begin_background_step, end_background_step, fall_asleep, note_call, rest};

/// This rank's page, and the size of the world that the launcher gave it for.
static PAGE: OnceLock<(Page, Option<usize>)> = OnceLock::new();

static THREADS: Mutex<Threads> = Mutex::new(Threads {
    level: ThreadLevel::Single,
    main: 0,
    vendors: Vec::new(),
    vendors_handlers: Vec::new(),
});

static OWNERS: Mutex<Vec<Weak<dyn Owner>>> = Mutex::new(Vec::new());

struct Threads {
    /// The most that any user of MPI has asked for.
    level: ThreadLevel,
    main: Tid,
    /// Those that a network's or a launcher's library started.
    vendors: Vec<Tid>,
    /// The signal handlers that such a library installed where the program had none.
    vendors_handlers: Vec<Handler>,
}

/// A window or a file, which reports name in place of its private communicator.
pub trait Owner: Send + Sync {
    /// That communicator.
    fn comm(&self) -> &Arc<Comm>;

    /// What kind of thing it is, and the user's name for it.
    fn label(&self) -> (&'static str, Vec<u8>);

    /// The ranks whose locks this process holds.
    fn locks(&self) -> Vec<usize> {
        Vec::new()
    }
}

/// Makes `owner` known to reports, for as long as it lives.
pub fn list(owner: &Arc<impl Owner + 'static>) {
    let mut owners = OWNERS.lock();
    if owners.len() == owners.capacity() {
        owners.retain(|owner| owner.strong_count() > 0);
    }
    owners.push(Arc::downgrade(owner) as _);
}

fn owners() -> Vec<Arc<dyn Owner>> {
    OWNERS.lock().iter().filter_map(Weak::upgrade).collect()
}

/// The [label](Owner::label) of the window or file whose private communicator this is, if any.
pub(crate) fn owner_label(comm: &Comm) -> Option<(&'static str, Vec<u8>)> {
    let is_owner = |owner: &Arc<dyn Owner>| std::ptr::eq(&**owner.comm(), comm);
    owners().into_iter().find(is_owner).map(|it| it.label())
}

fn page() -> Option<&'static Cells> {
    PAGE.get().map(|(page, _)| &**page)
}

/// The open question, if answering it as before would have the job reported as deadlocked.
fn last_question() -> Option<Question> {
    let only_reports = || matches!(settings::DEADLOCK.get(), Ok(Deadlock::Report));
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
pub(crate) fn allow(level: ThreadLevel) {
    let allowed = &mut THREADS.lock().level;
    *allowed = level.max(*allowed);
}

/// The start of a rank, up to the point at which it has a job.
pub(crate) struct Joining {
    had_one_thread: bool,
    handlers: Vec<Handler>,
}

impl Joining {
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

    pub fn end(self, job: &Job) -> Result<()> {
        let mut known = THREADS.lock();
        known.main = threads::own_id();
        // With another thread about, a new thread or handler might be the program's.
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
fn page_of(job: &Job) -> Option<&'static Cells> {
    page().filter(|_| {
        PAGE.get()
            .is_some_and(|(_, size)| size.is_none_or(|size| size == job.size))
    })
}

/// Runs `close`, after which this rank sends nothing, and tells the watcher so.
pub(crate) fn leave<R>(job: &Job, close: impl FnOnce() -> R) -> R {
    let farewell = page_of(job).zip(standing::of_traffic(job));
    let closed = close();
    if let Some((page, standing)) = farewell {
        page.leave(standing);
    }
    *OWNERS.lock() = Vec::new();
    THREADS.lock().vendors_handlers = Vec::new();
    sleep::forget();
    alone::stop();
    closed
}
