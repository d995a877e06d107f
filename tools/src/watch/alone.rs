//! Deadlock detection for a job on one host whose launcher has no detector. Rank 0 runs one between its
//! own sleeps, since in a deadlock it is waiting too.

use std::io::Write;
use std::time::Instant;

use oxmpi_engine::job::Job;
use oxmpi_process::{Result, abort, error};
use oxmpi_watch::{Action, DEADLOCKED, DeadlockDetector, HostWatcher, Page, Rank};
use parking_lot::Mutex;

static DETECTOR: Mutex<Option<(HostWatcher, DeadlockDetector)>> = Mutex::new(None);

pub(super) fn start(job: &Job) -> Result<()> {
    // SAFETY: a page uses only the notes.
    let segment = unsafe { job.segment() };
    let page = |rank| Page::within(segment.clone(), |it| it.notes(rank));
    super::adopt(page(job.rank), None);
    if job.rank == 0 {
        let mut detector =
            DeadlockDetector::from_settings().map_err(|cause| error!(Other, "{cause}"))?;
        let mut watcher = HostWatcher::default();
        (0..job.size).for_each(|rank| watcher.add(Rank { world: 0, rank }, Some(page(rank))));
        detector.expect(job.size);
        *DETECTOR.lock() = Some((watcher, detector));
    }
    Ok(())
}

pub(super) fn stop() {
    DETECTOR.lock().take();
}

/// Runs the detector once if this rank has it, and says whether it has.
pub(super) fn watch() -> bool {
    let mut held = DETECTOR.try_lock();
    let Some((watcher, detector)) = held.as_deref_mut().and_then(Option::as_mut) else {
        return held.is_none();
    };
    let now = Instant::now();
    for update in watcher.poll(now, "") {
        detector.update(update);
    }
    for action in detector.actions(now) {
        match action {
            Action::Ask(question) => watcher.ask(question, now),
            Action::Print(report) => {
                _ = std::io::stderr().write_all(format!("oxmpi: {report}\n").as_bytes())
            }
            Action::End(report) => abort::abort(DEADLOCKED.into(), &format!("oxmpi: {report}")),
            Action::Status(_) => {}
        }
    }
    true
}
