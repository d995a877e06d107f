//! Events. Each is delivered as it happens, on the thread that caused it, with no lock held.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use oxmpi_comm::comm::Comm;
use oxmpi_objects::Handle;
use oxmpi_process::host;
use oxmpi_process::phase::{self, ThreadLevel};
use oxmpi_sys::mutex::Mutex;

use super::category::Category;
use super::{Label, Result, Tools};

/// The rate of the one source's clock, which is that of `MPI_Wtime`.
pub const TICKS_PER_SECOND: i64 = 1_000_000_000;

/// The source's time.
pub fn now() -> i64 {
    (host::time() * TICKS_PER_SECOND as f64) as i64
}

/// What happened. Its discriminant is the index of its [`Type`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "see `all`")]
pub enum Kind {
    CommCreated,
    CommFreed,
    CallFailed,
}

/// The description of a kind of event.
pub struct Type {
    /// Its name and meaning.
    pub label: Label,
    /// The names of its elements.
    pub elements: &'static [&'static str],
}

/// Every type of event, by index.
pub fn all() -> &'static [Type] {
    static ALL: LazyLock<[Type; 3]> = LazyLock::new(|| {
        const COMM: &[&str] = &["communicator", "rank", "size"];
        [
            (
                "communicator_created",
                "A communicator has got its handle.",
                COMM,
            ),
            (
                "communicator_freed",
                "A communicator is about to lose its handle.",
                COMM,
            ),
            (
                "call_failed",
                "A call has failed, and its error handler is next.",
                &["code"],
            ),
        ]
        .map(|(name, about, elements)| Type {
            label: Label::new(name, about, Category::Calls),
            elements,
        })
    });
    &*ALL
}

/// One datum of an event. A tool gets each as an `int`.
#[derive(Clone, Copy, Debug)]
pub enum Element {
    /// A communicator.
    Comm(Handle<Comm>),
    /// A number.
    Int(i32),
}

/// One occurrence, which lasts as long as its callbacks.
pub struct Instance {
    /// When it happened.
    pub time: i64,
    /// Its data.
    pub elements: Vec<Element>,
}

/// What a callback can cope with, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are the standard's levels")]
pub enum Safety {
    None,
    MpiRestricted,
    ThreadSafe,
    AsyncSignalSafe,
}

/// A tool's function. It is given an instance, and the level that the occasion needs.
pub type Callback = Arc<dyn Fn(usize, Safety) + Send + Sync>;
/// A tool's function that is told how many events no callback was safe enough for.
pub type DroppedHandler = Arc<dyn Fn(i64, Safety, usize) + Send + Sync>;

#[derive(Default)]
struct Listeners {
    /// For each level, a callback and its `user_data`.
    callbacks: [Option<(Callback, usize)>; 4],
    on_dropped: Option<DroppedHandler>,
    dropped: i64,
    on_free: Option<Box<dyn FnOnce() + Send>>,
}

impl Listeners {
    /// The call that reports the events dropped so far, if there were any and the tool cares.
    fn report_dropped(&mut self, safety: Safety, data: usize) -> Option<impl FnOnce() + use<>> {
        let handler = self.on_dropped.clone().filter(|_| self.dropped > 0)?;
        let count = std::mem::take(&mut self.dropped);
        Some(move || handler(count, safety, data))
    }
}

/// A tool's interest in one type of event.
pub struct Registration {
    index: usize,
    listeners: Mutex<Listeners>,
}

impl Registration {
    /// Sets or removes the callback for one level.
    pub fn set_callback(&self, safety: Safety, callback: Option<Callback>, user_data: usize) {
        self.listeners.lock().callbacks[safety as usize] =
            callback.map(|callback| (callback, user_data));
    }

    /// Sets or removes the handler of dropped events.
    pub fn set_dropped_handler(&self, handler: Option<DroppedHandler>) {
        self.listeners.lock().on_dropped = handler;
    }

    fn deliver(&self, instance: usize, safety: Safety) {
        let mut listeners = self.listeners.lock();
        let mut safe_enough = listeners.callbacks[safety as usize..].iter().flatten();
        let Some((callback, data)) = safe_enough.next().cloned() else {
            listeners.dropped += i64::from(listeners.callbacks.iter().any(Option::is_some));
            return;
        };
        let report = listeners.report_dropped(safety, data);
        drop(listeners);
        report.into_iter().for_each(|report| report());
        callback(instance, safety);
    }
}

/// A delivery on another thread may outlast the handle, and the tool must be told only after it.
impl Drop for Registration {
    fn drop(&mut self) {
        if let Some(on_free) = self.listeners.get_mut().on_free.take() {
            on_free();
        }
    }
}

/// Keeps the tools' lock out of programs that have no tool.
static IS_WANTED: AtomicBool = AtomicBool::new(false);

impl Tools {
    /// Makes a registration for the type of event with this index.
    pub fn register(&mut self, index: i32) -> Result<usize> {
        super::at(all(), index)?;
        IS_WANTED.store(true, Relaxed);
        let (index, listeners) = (index as usize, Mutex::default());
        self.registrations
            .add(Arc::new(Registration { index, listeners }))
    }

    /// The registration of a handle.
    pub fn registration(&mut self, handle: usize) -> Result<&Registration> {
        Ok(self.registrations.get(handle)?)
    }

    /// The instance of a handle that a running callback was given.
    pub fn instance(&mut self, handle: usize) -> Result<&Instance> {
        Ok(self.instances.get(handle)?)
    }

    fn needed_safety(&self) -> Safety {
        let level =
            phase::thread_level().map_or(self.thread_level, |job| job.max(self.thread_level));
        if level == ThreadLevel::Multiple {
            Safety::ThreadSafe
        } else {
            Safety::None
        }
    }
}

/// Ends a registration. `on_free` runs once none of its callbacks does.
pub fn unregister(
    handle: usize,
    user_data: usize,
    on_free: impl FnOnce(Safety) + Send + 'static,
) -> Result<()> {
    let mut tools = super::lock()?;
    let (registration, safety) = (tools.registrations.remove(handle)?, tools.needed_safety());
    drop(tools);
    let mut listeners = registration.listeners.lock();
    let report = listeners.report_dropped(safety, user_data);
    listeners.on_free = Some(Box::new(move || on_free(safety)));
    drop(listeners);
    report.into_iter().for_each(|report| report());
    Ok(())
}

/// Tells the tools that want to know. No lock may be held.
pub fn raise(kind: Kind, elements: &[Element]) {
    if IS_WANTED.load(Relaxed) {
        // An interface that has been closed has nobody to tell.
        let _ = deliver(kind, elements);
    }
}

#[cold]
fn deliver(kind: Kind, elements: &[Element]) -> Result<()> {
    let mut tools = super::lock()?;
    let registrations = tools.registrations.0.values();
    let interested: Vec<_> = registrations
        .filter(|it| it.index == kind as usize)
        .cloned()
        .collect();
    let instance = tools.instances.add(Instance {
        time: now(),
        elements: elements.to_vec(),
    })?;
    let safety = tools.needed_safety();
    drop(tools);
    interested
        .into_iter()
        .for_each(|it| it.deliver(instance, safety));
    super::lock()?.instances.remove(instance).map(drop)
}

/// Raises one of the events of a communicator.
pub(crate) fn raise_for(kind: Kind, comm: &Comm) {
    let Some(handle) = comm.handle() else { return };
    let [rank, size] = [comm.rank(), comm.size()].map(|number| Element::Int(number as i32));
    raise(kind, &[Element::Comm(handle), rank, size]);
}
