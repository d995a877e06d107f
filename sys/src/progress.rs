//! The process's one progress thread.
//!
//! Whatever must be driven while the program is outside MPI registers a *source*: a function that
//! does what is due, and says when it wants its next call. The thread starts with the first source,
//! ends with the last, and sleeps whenever no source is due.

use std::cell::Cell;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::time::TimeSpec;
use parking_lot::Mutex;

/// The thread's name.
pub const THREAD_NAME: &str = "oxmpi-progress";

/// A source that always has more to do is called for this long before the others get their turn.
const TIME_SLICE: Duration = Duration::from_micros(100);

/// When a source is called again. Its [`Waker`] may always ask for a call sooner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Next {
    /// Once this descriptor is readable.
    pub readable: Option<RawFd>,
    /// Once this time has passed.
    pub within: Option<Duration>,
}

/// Asks for a call of one source. It may be used before that is registered.
#[derive(Clone, Default)]
pub struct Waker(Arc<AtomicBool>);

impl Waker {
    /// Has the source called soon. That call sees all that this thread has written.
    pub fn wake(&self) {
        if !self.0.swap(true, Ordering::AcqRel)
            && let Some(running) = &*RUNNING.lock()
        {
            running.sources.interrupt_sleep();
        }
    }
}

struct Source {
    poll: Box<dyn FnMut(bool) -> Next + Send>,
    waker: Waker,
    readable: Option<RawFd>,
    due: Option<Instant>,
}

impl Source {
    fn run_if_due(&mut self, is_readable: bool) {
        let (is_woken, start) = (self.waker.0.swap(false, Ordering::AcqRel), Instant::now());
        if is_woken || is_readable || self.due.is_some_and(|due| due <= start) {
            let mut next = (self.poll)(is_readable);
            while next.within == Some(Duration::ZERO) && start.elapsed() < TIME_SLICE {
                next = (self.poll)(false);
            }
            self.readable = next.readable;
            self.due = next.within.and_then(|it| Instant::now().checked_add(it));
        }
    }
}

/// It is locked during a call of the source, and emptied when the registration ends.
type Slot = Arc<Mutex<Option<Source>>>;

struct Sources {
    slots: Mutex<Vec<Slot>>,
    event: EventFd,
}

impl Sources {
    fn interrupt_sleep(&self) {
        // The write fails only if the counter is full, and it is readable then.
        let _ = self.event.write(1);
    }

    /// Sleeps until a source is due or the time is `until`, and then calls those that are due.
    /// Returns false if there are no sources.
    fn turn(&self, mut until: Option<Instant>) -> bool {
        let slots = self.slots.lock().clone();
        if slots.is_empty() {
            return false;
        }
        let watch = |descriptor: Option<RawFd>| libc::pollfd {
            // The kernel passes over a negative descriptor.
            fd: descriptor.unwrap_or(-1),
            events: libc::POLLIN,
            revents: 0,
        };
        let mut watched = vec![watch(Some(self.event.as_raw_fd()))];
        for slot in &slots {
            // A slot is locked if its source is being dropped, or has led to this turn.
            let source = slot.try_lock();
            let source = source.as_deref().and_then(Option::as_ref);
            watched.push(watch(source.and_then(|it| it.readable)));
            let due = source.and_then(|it| match it.waker.0.load(Ordering::Relaxed) {
                true => Some(Instant::now()),
                false => it.due,
            });
            until = until.into_iter().chain(due).min();
        }
        let limit = until.map(|until| TimeSpec::from(until - Instant::now()));
        let limit = (limit.as_ref()).map_or(std::ptr::null(), |it| std::ptr::from_ref(it.as_ref()));
        let count = watched.len() as libc::nfds_t;
        // SAFETY: the array and the limit outlive the call. A failure, or a descriptor that has been
        // closed, only ends the sleep.
        unsafe { libc::ppoll(watched.as_mut_ptr(), count, limit, std::ptr::null()) };
        if watched[0].revents != 0 {
            let _ = self.event.read();
        }
        for (slot, watched) in slots.iter().zip(&watched[1..]) {
            if let Some(Some(source)) = slot.try_lock().as_deref_mut() {
                source.run_if_due(watched.revents != 0);
            }
        }
        true
    }
}

struct Running {
    sources: Arc<Sources>,
    thread: JoinHandle<()>,
}

static RUNNING: Mutex<Option<Running>> = Mutex::new(None);

thread_local! {
    static IS_PROGRESS_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Keeps a source registered. Dropping this waits for a call that is under way, and drops the source.
pub struct Registration(Slot);

/// Has the progress thread call `poll` now, and from then on whenever its last answer or `waker`
/// says so. `poll` is told whether its descriptor has become readable. It should not block, since the
/// other sources wait meanwhile.
pub fn register(
    waker: &Waker,
    poll: impl FnMut(bool) -> Next + Send + 'static,
) -> io::Result<Registration> {
    let slot = Arc::new(Mutex::new(Some(Source {
        poll: Box::new(poll),
        waker: waker.clone(),
        readable: None,
        due: Some(Instant::now()),
    })));
    match &mut *RUNNING.lock() {
        Some(Running { sources, .. }) => {
            sources.slots.lock().push(slot.clone());
            sources.interrupt_sleep();
        }
        none => {
            let sources = Arc::new(Sources {
                slots: Mutex::new(vec![slot.clone()]),
                event: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?,
            });
            let own = sources.clone();
            let thread = crate::thread::spawn(THREAD_NAME, move || {
                IS_PROGRESS_THREAD.set(true);
                crate::thread::prefer_short_slices();
                while own.turn(None) {}
            })?;
            *none = Some(Running { sources, thread });
        }
    }
    Ok(Registration(slot))
}

impl Drop for Registration {
    fn drop(&mut self) {
        // A source may end its own registration. It is then dropped once it has returned.
        let is_progress_thread = IS_PROGRESS_THREAD.get();
        let slot = match is_progress_thread {
            true => self.0.try_lock(),
            false => Some(self.0.lock()),
        };
        drop(slot.and_then(|mut slot| slot.take()));
        let idle = RUNNING.lock().take_if(|Running { sources, .. }| {
            let mut slots = sources.slots.lock();
            slots.retain(|slot| !Arc::ptr_eq(slot, &self.0));
            sources.interrupt_sleep();
            slots.is_empty()
        });
        if let Some(Running { thread, .. }) = idle.filter(|_| !is_progress_thread) {
            // A panic there has been reported already.
            let _ = thread.join();
        }
    }
}

/// For a wait that the progress thread itself may come to, as when a waker calls MPI. On that thread
/// it gives the other sources one turn, waiting up to `limit` for one to be due, and returns true.
pub fn drive_other_sources(limit: Duration) -> bool {
    let running = IS_PROGRESS_THREAD.get().then(|| RUNNING.lock());
    let sources = running.and_then(|running| Some(running.as_ref()?.sources.clone()));
    sources.is_some_and(|sources| sources.turn(Some(Instant::now() + limit)))
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::atomic::AtomicU32;
    use std::sync::mpsc;

    use super::*;

    const LOST_AFTER: Duration = Duration::from_secs(60);

    /// A source that reports each call, and gives `next` as its answer.
    fn reporter(waker: &Waker, next: Next) -> (Registration, mpsc::Receiver<bool>) {
        let (report, calls) = mpsc::channel();
        let poll = move |is_readable| {
            report.send(is_readable).ok();
            next
        };
        (register(waker, poll).unwrap(), calls)
    }

    #[test]
    fn a_source_is_called_at_first_and_then_only_when_asked() {
        let (waker, event) = (Waker::default(), EventFd::new().unwrap());
        let next = Next {
            readable: Some(event.as_raw_fd()),
            within: None,
        };
        let (registration, calls) = reporter(&waker, next);
        assert_eq!(calls.recv_timeout(LOST_AFTER), Ok(false));
        assert!(calls.recv_timeout(Duration::from_millis(20)).is_err());
        for _ in 0..1000 {
            waker.wake();
            assert_eq!(calls.recv_timeout(LOST_AFTER), Ok(false));
        }
        event.write(1).unwrap();
        assert_eq!(calls.recv_timeout(LOST_AFTER), Ok(true));
        drop(registration);
        assert!(calls.iter().all(|is_readable| is_readable));
    }

    #[test]
    fn a_source_that_is_always_busy_starves_no_timer() {
        let after = |within| Next {
            readable: None,
            within: Some(within),
        };
        let _busy = register(&Waker::default(), move |_| after(Duration::ZERO)).unwrap();
        let (start, tick) = (Instant::now(), Duration::from_millis(2));
        let (_timer, calls) = reporter(&Waker::default(), after(tick));
        assert!((0..=10).all(|_| calls.recv_timeout(LOST_AFTER).is_ok()));
        assert!(start.elapsed() >= 10 * tick);
    }

    #[test]
    fn a_source_may_wait_for_another_and_end_its_own_registration() {
        static CALLS: AtomicU32 = AtomicU32::new(0);
        let (give, given) = mpsc::channel::<Registration>();
        let (alive, dropped) = mpsc::channel::<()>();
        let poll = move |_| {
            let (own, _alive) = (given.recv().unwrap(), &alive);
            let count = |_| {
                CALLS.fetch_add(1, Ordering::Relaxed);
                Next::default()
            };
            let other = register(&Waker::default(), count).unwrap();
            while CALLS.load(Ordering::Relaxed) == 0 {
                assert!(drive_other_sources(Duration::from_millis(1)));
            }
            drop((other, own));
            Next::default()
        };
        let registration = register(&Waker::default(), poll).unwrap();
        give.send(registration).unwrap();
        let end = dropped.recv_timeout(LOST_AFTER);
        assert_eq!(end, Err(mpsc::RecvTimeoutError::Disconnected));
        assert_eq!(CALLS.load(Ordering::Relaxed), 1);
        assert!(!drive_other_sources(LOST_AFTER));
    }
}
