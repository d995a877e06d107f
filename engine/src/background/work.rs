//! Long work that needs no other rank, such as a file access, done on the progress thread.
//!
//! It is cut into steps, between which the thread's other sources get their turns. Pieces of work run
//! one after another, in the order in which they were queued.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use oxmpi_objects::state;
use oxmpi_sys::progress::{self, Next};
use parking_lot::Mutex;

use crate::job::{self, Stage};
use crate::observer;

/// Does one step, and says whether it was the last.
type Step = Box<dyn FnMut() -> bool + Send>;

/// The unfinished work, oldest first. A thread locks the oldest while it does a step of it.
static QUEUE: Mutex<VecDeque<Arc<Mutex<Option<Step>>>>> = Mutex::new(VecDeque::new());

/// Does one step of the oldest work on this thread. Returns false if there was none.
pub fn step() -> bool {
    let Some(oldest) = QUEUE.lock().front().cloned() else {
        return false;
    };
    let mut oldest = oldest.lock();
    if oldest.take_if(|step| step()).is_some() {
        QUEUE.lock().pop_front();
        observer::get().background_step_ends(true);
    }
    true
}

/// Has the progress thread look at the queue. Returns false if it cannot, or may not.
fn wake_thread() -> bool {
    let job = job::current().filter(|job| job.has_async_progress);
    let Some(job) = job.filter(|_| super::start().is_ok()) else {
        return false;
    };
    let Stage::Running { work, .. } = &mut *job.background.stage.lock() else {
        return false;
    };
    if work.is_none() {
        let waker = progress::Waker::default();
        let registration = progress::register(&waker, |_| {
            let favourite = state::favourite();
            let within = step().then_some(Duration::ZERO);
            state::favour_again(favourite);
            Next {
                readable: None,
                within,
            }
        });
        *work = registration.ok().map(|registration| (waker, registration));
    }
    work.as_ref().map(|(waker, _)| waker.wake()).is_some()
}

/// Queues work, and gives a future for its result. `step` is called until it gives one. It may neither
/// call the user's code nor wait for another rank.
///
/// Without a progress thread, the work is done before this returns.
pub fn queue<T: Send + 'static>(
    mut step: impl FnMut() -> Option<T> + Send + 'static,
) -> impl Future<Output = T> + Send + 'static {
    let outcome = Arc::new(Mutex::new((None, None::<Waker>)));
    let shared = outcome.clone();
    let work = move || {
        let Some(result) = step() else { return false };
        let (_, waker) = std::mem::replace(&mut *shared.lock(), (Some(result), None));
        waker.into_iter().for_each(Waker::wake);
        true
    };
    // A rank that waits for the work is not deadlocked, even between two steps.
    observer::get().background_step_begins();
    (QUEUE.lock()).push_back(Arc::new(Mutex::new(Some(Box::new(work)))));
    if !wake_thread() {
        finish_all();
    }
    std::future::poll_fn(move |context| {
        let (result, waker) = &mut *outcome.lock();
        *waker = Some(context.waker().clone());
        result.take().map_or(Poll::Pending, Poll::Ready)
    })
}

/// Does all the work that is left on this thread.
pub(super) fn finish_all() {
    while step() {}
}
