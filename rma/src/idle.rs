//! Pushes one-sided accesses along whenever any MPI call has to wait.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Window;

/// A target that is inside an MPI call answers well within this.
const PATIENCE: Duration = Duration::from_micros(100);

struct Watched {
    windows: Vec<Weak<Window>>,
    last_pushed: Option<Instant>,
}

static WATCHED: Mutex<Watched> = Mutex::new(Watched {
    windows: Vec::new(),
    last_pushed: None,
});

/// Registers a window, so that waits push its accesses along for as long as it lives.
pub(crate) fn watch(window: &Arc<Window>) {
    oxmpi_runtime::callbacks::IDLE.add(push_along);
    let windows = &mut WATCHED.lock().windows;
    if windows.len() == windows.capacity() {
        windows.retain(|window| window.strong_count() > 0);
    }
    windows.push(Arc::downgrade(window));
}

fn push_along() {
    let Some(mut watched) = WATCHED.try_lock() else {
        return;
    };
    let is_recent = |last: Instant| last.elapsed() < PATIENCE;
    if watched.last_pushed.is_some_and(is_recent) {
        return;
    }
    // It fails only once MPI has ended, which the interrupted call finds out too.
    (watched.windows).retain(|window| window.upgrade().is_some_and(|it| it.push_along().is_ok()));
    watched.last_pushed = Some(Instant::now());
}
