//! Deadlock detection for a job on one host whose launcher has no detector. Rank 0 runs one between its
//! own sleeps, since in a deadlock it is waiting too.

use std::io::Write;
use std::time::Instant;

use oxmpi_engine::job::Job;
use oxmpi_process::{Result, abort, error};
use oxmpi_watch::{DEADLOCKED, DeadlockDetector, Order, Page, Post, Rank};
use parking_lot::Mutex;

static DETECTOR: Mutex<Option<(Post, DeadlockDetector)>> = Mutex::new(None);

pub(super) fn start(job: &Job) -> Result<()> {
    // SAFETY: a page uses only the notes.
    let segment = unsafe { job.segment() };
    let page = |rank| Page::within(segment.clone(), |it| it.notes(rank));
    super::adopt(page(job.rank), None);
    if job.rank == 0 {
        let mut detector =
            DeadlockDetector::from_settings().map_err(|cause| error!(Other, "{cause}"))?;
        let mut post = Post::default();
        (0..job.size).for_each(|rank| post.add(Rank { world: 0, rank }, Some(page(rank))));
        detector.expect(job.size);
        *DETECTOR.lock() = Some((post, detector));
    }
    Ok(())
}

pub(super) fn stop() {
    DETECTOR.lock().take();
}

/// Runs the detector once if this rank has it, and says whether it has.
pub(super) fn watch() -> bool {
    let mut watcher = DETECTOR.try_lock();
    let Some((post, detector)) = watcher.as_deref_mut().and_then(Option::as_mut) else {
        return watcher.is_none();
    };
    let now = Instant::now();
    post.look(now, "")
        .into_iter()
        .for_each(|news| detector.hear(news));
    for order in detector.orders(now) {
        match order {
            Order::Ask(question) => post.ask(question, now),
            Order::Tell(report) => {
                _ = std::io::stderr().write_all(format!("oxmpi: {report}\n").as_bytes())
            }
            Order::End(report) => abort::abort(DEADLOCKED.into(), &format!("oxmpi: {report}")),
            Order::Status(_) => {}
        }
    }
    true
}
