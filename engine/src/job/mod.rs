//! Where the processes of the job are, and opening and closing the links to them.

mod introduce;

pub use introduce::{introduce, own_card};

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use oxmpi_bootstrap::Bootstrap;
use oxmpi_ch3::Limits;
use oxmpi_objects::group::Process;
use oxmpi_objects::state;
use oxmpi_process::latest::Latest;
use oxmpi_process::member::{self, Launcher};
use oxmpi_process::phase::{self, ThreadLevel};
use oxmpi_process::{Result, error};
use oxmpi_sys::doorbell::Doorbell;
use oxmpi_sys::progress::{Registration, Waker};
use oxmpi_sys::timer::Timer;
use oxmpi_sys::topology::Cpus;
use oxmpi_sys::yielding::Yielder;
use oxmpi_transport::{Directory, Fault, Peer};
use oxmpi_transport_shm::{Segment, SlotPairs};
use parking_lot::{Mutex, MutexGuard};

use crate::engine::{self, Device, Engine, HasEngine, Link};
use crate::links::{Card, Links, Name, Transports};

oxmpi_env::settings! {
    /// Whether a waiting rank keeps its core for a second, and never yields it.
    SPIN: bool = "0";
    /// Whether nonblocking operations advance on the progress thread while their rank computes.
    ASYNC_PROGRESS: bool = "1";
}

/// The most ranks in a job, and the most processes that one rank can know.
pub const MAX_PROCESSES: usize = 1 << 22;

/// What the program's threads share with the engine's source on the progress thread.
#[derive(Default)]
pub(crate) struct Background {
    pub stage: parking_lot::Mutex<Stage>,
    /// Whether a future is pending. It is cleared only under the library's lock.
    pub has_futures: AtomicBool,
    /// Whether the progress thread may be inside a waker, which is the program's code.
    pub is_waking: AtomicBool,
    /// Set by [`Job::wake_for_requests`].
    pub is_asked_by_own_rank: AtomicBool,
    /// How many services need the thread to keep polling.
    pub pollers: AtomicUsize,
    /// The processors of all the host's ranks, if they are known.
    pub cpus: OnceLock<Cpus>,
}

#[derive(Default)]
pub(crate) enum Stage {
    #[default]
    Unstarted,
    Running {
        _registration: Registration,
        /// It hands the networks to the progress thread.
        timer: Option<Timer>,
        /// The source that does long work.
        work: Option<(Waker, Registration)>,
    },
    Stopped,
}

/// This process's place in the job.
pub struct Job {
    /// Its rank in `MPI_COMM_WORLD`.
    pub rank: usize,
    /// The size of `MPI_COMM_WORLD`.
    pub size: usize,
    /// Which section of the launcher's command line started it.
    pub appnum: Option<usize>,
    slot_pairs: SlotPairs,
    pub(crate) links: Links,
    yielder: OnceLock<Yielder<'static>>,
    /// Whether the user has asked that waits keep their core.
    pub(crate) spins: bool,
    /// Whether the progress thread may advance the program's operations.
    pub(crate) has_async_progress: bool,
    pub(crate) background: Background,
    universe_size: Option<usize>,
    launcher: Launcher,
}

impl Job {
    /// How many ranks the launcher could usefully run, if it says.
    pub fn universe_size(&self) -> Option<usize> {
        self.universe_size
    }

    /// The connection to the launcher.
    pub fn launcher(&self) -> MutexGuard<'_, Box<dyn Bootstrap>> {
        self.launcher.lock()
    }

    /// What this rank's waiting threads sleep on.
    pub(crate) fn doorbell(&self) -> &Doorbell {
        self.links.bell.doorbell()
    }

    /// Has the progress thread start afresh to advance the program's operations.
    pub(crate) fn wake_for_requests(&self) {
        (self.background.is_asked_by_own_rank).store(true, Ordering::Relaxed);
        self.links.waker.wake();
    }

    /// What this rank's waiting threads give up their cores through.
    pub(crate) fn yielder(&'static self) -> &'static Yielder<'static> {
        let bell = &self.links.bell;
        (self.yielder).get_or_init(|| Yielder::new(bell.segment.yields(), bell.place))
    }

    /// Whether `process` is a rank of this job that shares memory with this one, or is this one.
    pub fn is_intra_node(&self, process: Process) -> bool {
        self.place_of(process).is_some()
    }

    /// Whether every rank of the job is on this node.
    #[inline]
    pub fn is_single_node(&self) -> bool {
        self.links.node_ranks.len() == self.size
    }

    /// The ranks that are on this node, in rising order.
    pub fn node_ranks(&self) -> &[usize] {
        &self.links.node_ranks
    }

    /// How many ranks the launcher put on this host, whether or not they share memory.
    pub fn ranks_on_host(&self) -> usize {
        let hosts = &self.links.roster.hosts;
        hosts
            .iter()
            .filter(|&&host| host == hosts[self.rank])
            .count()
    }

    /// The number of an intra-node process in the host's shared memory.
    pub fn place_of(&self, process: Process) -> Option<usize> {
        self.links.node_ranks.binary_search(&(process as Peer)).ok()
    }

    /// A number that ranks which are on the same node share, and on which all ranks agree. A process
    /// of another job has none.
    pub fn host_of(&self, process: Process) -> Option<u32> {
        let host = *self.links.roster.hosts.get(process as usize)?;
        Some(if self.links.uses_shm { host } else { process })
    }

    /// How many processes have a number: the job's ranks, and those that it has met and not forgotten.
    pub fn processes_known(&self) -> usize {
        self.links.roster.len()
    }

    /// What every process calls `process`.
    pub fn name_of(&self, process: Process) -> Name {
        self.links.roster.name(process as Peer)
    }

    /// The card of `process`. In a job on one host, only [`own_card`] and [`introduce()`] file any.
    pub fn card_of(&self, process: Process) -> Result<Arc<Card>> {
        (self.links.roster.card(process as Peer)).map_err(|cause| error!(Other, "{cause}"))
    }

    /// This rank's number in the host's shared memory.
    pub fn own_place(&self) -> usize {
        self.links.bell.place
    }

    /// The host's shared memory.
    ///
    /// # Safety
    /// The caller must use only the ranks' notes in it. The rest belongs to the links.
    pub unsafe fn segment(&self) -> &Arc<Segment> {
        &self.links.bell.segment
    }

    /// This rank's slots for shared-memory collectives.
    ///
    /// # Safety
    /// The caller must publish only in slots that it has taken.
    pub unsafe fn slot_pairs(&self) -> &SlotPairs {
        &self.slot_pairs
    }

    /// Records the processors that the host's ranks have between them. The progress thread may use any,
    /// so that it can take the core of a rank that waits for it.
    pub fn set_host_cpus(&self, cpus: Cpus) {
        if self.has_async_progress {
            self.background.cpus.get_or_init(|| cpus);
        }
    }

    /// Records that all the host's ranks have started. While they loaded, they looked like other programs,
    /// to which waits do not yield.
    pub fn note_all_started(&'static self) {
        self.yielder().resume();
    }

    /// Closes the networks, once what this rank has sent is safe.
    pub fn close_links(&self) -> Result<()> {
        if let Some(yielder) = self.yielder.get() {
            yielder.retire();
        }
        self.links.close()
    }

    /// Closes the networks while the process is being unloaded, when some libraries have ended.
    pub fn close_links_at_unload(&self) -> Result<()> {
        let networks = state::lock().engine()?.device.link().replace_networks(None);
        let Some(mut networks) = networks else {
            return Ok(());
        };
        networks.abandon_all_but(&self.links.choice.lasting());
        networks.close().map_err(|fault| error!(Other, "{fault}"))
    }
}

/// The job that was joined last.
static JOB: Latest<Job> = Latest::unset();

/// It is true until the ranks have compared their processors, since spinning without a core of
/// one's own is the costlier mistake.
static OVERSUBSCRIBED: AtomicBool = AtomicBool::new(true);

/// The job, from the first start of MPI on. It stays after the end.
#[inline]
pub fn current() -> Option<&'static Job> {
    JOB.get()
}

/// Whether the host's ranks outnumber the processors that they may use. It is equal on ranks that
/// are on the same node, and only on those.
#[inline(always)]
pub fn is_oversubscribed() -> bool {
    OVERSUBSCRIBED.load(Ordering::Relaxed)
}

/// The job, unless MPI has not started or has ended.
#[inline]
pub fn running() -> Result<&'static Job> {
    current()
        .filter(|_| member::is_joined())
        .ok_or_else(phase::not_running)
}

/// Wakes this rank's other threads, after a change that no peer will announce.
#[inline]
pub fn wake_other_threads() {
    if let Some(job) = current() {
        job.doorbell().ring();
    }
}

/// Records that the ranks of this host have enough processors, or do not.
pub fn set_oversubscribed(is_oversubscribed: bool) -> Result<()> {
    OVERSUBSCRIBED.store(is_oversubscribed, Ordering::Relaxed);
    if is_oversubscribed {
        state::lock().engine()?.device.expect_oversubscription();
    }
    Ok(())
}

/// Records the NUMA node on which this rank has settled.
pub fn set_numa_node(node: u32) -> Result<()> {
    let mut state = state::lock();
    state
        .engine()?
        .device
        .link()
        .intra_node()
        .set_numa_node(node);
    Ok(())
}

/// A job that has its links, and no engine yet.
pub struct Connected {
    job: &'static Job,
    link: Link,
}

impl Connected {
    /// The job.
    pub fn job(&self) -> &'static Job {
        self.job
    }

    /// Starts the engine, and biases the lock to this thread.
    pub fn start(self, limits: Limits) {
        state::favour_this_thread();
        let engine = Engine::new(Device::new(self.link, self.job.size, limits));
        engine::replace(&mut state::lock(), Some(engine));
    }
}

/// Opens the links that the job needs, and makes it the [`current`] one.
///
/// # Safety
/// No operation of an earlier job may be pending.
pub unsafe fn connect(
    mut launcher: Box<dyn Bootstrap>,
    transports: Transports,
    thread_level: ThreadLevel,
) -> Result<Connected, Fault> {
    let (rank, size) = (launcher.rank(), launcher.size());
    if size > MAX_PROCESSES {
        return Err(format!("{size} ranks are more than the limit of {MAX_PROCESSES}").into());
    }
    let (appnum, universe_size) = (launcher.appnum()?, launcher.universe_size()?);
    let launcher = Arc::new(Mutex::new(launcher));
    let (links, link) = Links::connect(&launcher, transports, thread_level)?;
    let job = JOB.set(Job {
        yielder: OnceLock::new(),
        spins: SPIN.get()?,
        has_async_progress: ASYNC_PROGRESS.get()?,
        background: Background::default(),
        rank,
        size,
        appnum,
        universe_size,
        slot_pairs: SlotPairs::new(links.bell.segment.clone(), links.bell.place),
        links,
        launcher: launcher.clone(),
    });
    member::note_joined(rank, size, launcher);
    Ok(Connected { job, link })
}
