//! Communicators.

mod area;
mod area_setup;
mod bridge;
mod channel;
mod collective;
mod compare;
mod context;
mod create;
mod disconnect;
pub mod errors;
pub mod finalize;
mod hardware;
mod hints;
mod history;
mod inter;
mod mismatch;
mod mismatch_record;
mod observed;
mod owner;
mod ranks;
mod steps;
mod team;
mod topology;
mod watched;

use std::any::Any;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use oxmpi_engine::job::Job;
use oxmpi_engine::{callbacks, observer};
use oxmpi_objects::attribute::Attributes;
use oxmpi_objects::errhandler::Errhandler;
use oxmpi_objects::group::{Group, Likeness, Process};
use oxmpi_objects::handle::Slot;
use oxmpi_objects::info::Info;
use oxmpi_objects::state::{self, Guarded, State};
use oxmpi_objects::{Handle, Object};
use oxmpi_process::{ErrorClass, Result, ensure};
use oxmpi_sys::mutex::Mutex;

use crate::access;
use crate::send_buffer::SendBuffer;
use crate::session::{ProcessSet, Session};
use crate::topology::Topology;

pub use bridge::Bridge;
pub use channel::lend;
pub use collective::{Lax, allgather};
pub use context::Context;
pub use create::from_group;
pub use disconnect::disconnect;
pub use errors::of_error;
pub use hardware::{SplitType, bindings};
pub use hints::{REPRODUCIBLE_KEY, read_settings};
pub use inter::from_groups;
pub use owner::{Owner, list_owner, owners};
pub use oxmpi_check::Kind;
pub use ranks::rank_and_size;
pub use steps::Steps;
pub use team::Team;
pub use watched::{Watched, verify};

/// `MPI_COMM_WORLD`.
pub const WORLD: Handle<Comm> = Handle::from_index(0);
/// `MPI_COMM_SELF`.
pub const SELF: Handle<Comm> = Handle::from_index(1);

/// A group of processes, or two, with a private space of messages.
pub struct Comm {
    /// A nonblocking duplicate learns it after the program has the handle.
    context: AtomicU64,
    rank: usize,
    group: Arc<Group>,
    /// The group that messages go to: the remote one of an intercommunicator, else `group`.
    peers: Arc<Group>,
    is_inter: bool,
    handle: OnceLock<Handle<Comm>>,
    collectives: history::History,
    foreign: disconnect::ForeignMembers,
    /// What the observer keeps about it.
    pub observer_data: Option<Box<dyn Any + Send + Sync>>,
    /// Its own buffer for buffered sends.
    pub send_buffer: SendBuffer,
    /// Set once, by the call that makes the communicator. Duplicates share it.
    pub topology: OnceLock<Arc<Topology>>,
    /// New communicators inherit it.
    pub errhandler: Mutex<Arc<Errhandler>>,
    /// The user's name for it.
    pub name: Mutex<Vec<u8>>,
    /// The user's hints.
    pub hints: Info,
    /// The user's cached values.
    pub attributes: Attributes,
}

oxmpi_objects::stored!(Comm);

impl Object for Comm {
    const KIND: &'static str = "communicator";
    const CLASS: ErrorClass = ErrorClass::Comm;
    const PREDEFINED: u32 = 2;

    fn publish(slot: Slot<Self>) {
        let (handle, comm) = slot.parts();
        ranks::publish(handle, comm);
    }
}

/// How alike two communicators are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// They are one object.
    Identical,
    /// They have the same members in the same order.
    Congruent,
    /// They have the same members.
    Similar,
    /// Anything else.
    Unequal,
}

/// Who is in a communicator.
#[derive(Clone)]
struct Members {
    rank: usize,
    local: Arc<Group>,
    remote: Option<Arc<Group>>,
}

impl Members {
    /// Those of an intracommunicator.
    fn within(local: Arc<Group>, rank: usize) -> Self {
        let remote = None;
        Self {
            rank,
            local,
            remote,
        }
    }
}

impl Comm {
    fn new(context: Context, members: Members, errhandler: Arc<Errhandler>) -> Arc<Self> {
        Arc::new(Self {
            context: AtomicU64::new(context.0),
            rank: members.rank,
            foreign: disconnect::ForeignMembers::with(&members),
            is_inter: members.remote.is_some(),
            peers: members.remote.unwrap_or_else(|| members.local.clone()),
            group: members.local,
            handle: OnceLock::new(),
            collectives: history::History::new(hints::is_reproducible_by_default()),
            observer_data: observer::get().data_for_comm(),
            send_buffer: SendBuffer::default(),
            topology: OnceLock::new(),
            errhandler: Mutex::new(errhandler),
            name: Mutex::default(),
            hints: Info::default(),
            attributes: Attributes::default(),
        })
    }

    /// Gives a new communicator its handle.
    fn register(self: Arc<Self>) -> Result<Handle<Self>> {
        let handle = Handle::new(self.clone())?;
        self.handle.get_or_init(|| handle);
        observer::get().comm_created(&*self);
        Ok(handle)
    }

    /// What keeps its messages apart from those of other communicators.
    #[inline(always)]
    pub fn context(&self) -> Context {
        Context(self.context.load(Ordering::Relaxed))
    }

    #[inline(always)]
    fn own_process(&self) -> Process {
        self.group.process(self.rank)
    }

    /// A context that no other message of the job has.
    pub fn fresh_context(&self) -> Context {
        Context::fresh(self.own_process())
    }

    fn members(&self) -> Members {
        Members {
            rank: self.rank,
            local: self.group.clone(),
            remote: self.is_inter.then(|| self.peers.clone()),
        }
    }

    /// Compares members and contexts.
    pub fn compare(&self, other: &Self) -> Comparison {
        let groups = [
            self.group.compare(&other.group),
            self.peers.compare(&other.peers),
        ];
        if std::ptr::eq(self, other) {
            Comparison::Identical
        } else if self.is_inter != other.is_inter || groups.contains(&Likeness::Unequal) {
            Comparison::Unequal
        } else if groups.contains(&Likeness::Similar) {
            Comparison::Similar
        } else {
            Comparison::Congruent
        }
    }

    /// This process's rank in the local group.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> usize {
        self.group.size()
    }

    /// The local group.
    pub fn group(&self) -> &Arc<Group> {
        &self.group
    }

    /// The group that messages go to: the remote one of an intercommunicator, else the local one.
    #[inline]
    pub fn peers(&self) -> &Arc<Group> {
        &self.peers
    }

    /// The session that it was made in, while that is open.
    pub fn session(&self) -> Option<Arc<Session>> {
        self.group.session()?.downcast().ok()
    }

    /// Whether it joins two groups.
    #[inline]
    pub fn is_inter(&self) -> bool {
        self.is_inter
    }

    /// The handle that the program knows it by. Callbacks are given this.
    pub fn handle(&self) -> Option<Handle<Comm>> {
        self.handle.get().copied()
    }
}

fn of_set(set: ProcessSet, context: Context, rank: usize) -> Result<Arc<Comm>> {
    let members = Members::within(Arc::new(set.group()?), rank);
    Ok(Comm::new(context, members, Errhandler::unchosen()))
}

/// The job's ranks. It has no handle until `MPI_Init`.
pub fn of_job(job: &Job) -> Result<Arc<Comm>> {
    of_set(ProcessSet::World, Context::WORLD, job.rank)
}

/// This process alone, with no handle.
pub fn of_process() -> Result<Arc<Comm>> {
    of_set(ProcessSet::Own, Context::SELF, 0)
}

/// Gives `MPI_COMM_WORLD` and `MPI_COMM_SELF` their communicators.
pub fn define_world_and_self(world: Arc<Comm>) -> Result<()> {
    for (handle, name, comm) in [
        (WORLD, "MPI_COMM_WORLD", world),
        (SELF, "MPI_COMM_SELF", of_process()?),
    ] {
        comm.handle.get_or_init(|| handle);
        *comm.name.lock() = name.into();
        // SAFETY: communicators are defined here.
        unsafe { handle.define(&comm) };
    }
    Ok(())
}

/// The ranks that are on this node, for the job's start.
pub fn of_host(job: &Job) -> Result<Arc<Comm>> {
    let group = Group::new(job.node_ranks().iter().map(|&rank| rank as Process));
    let members = Members::within(Arc::new(group), job.own_place());
    Ok(Comm::new(Context::HOST, members, Errhandler::unchosen()))
}

fn prepare_to_free(handle: Handle<Comm>) -> Result<Arc<Comm>> {
    let comm = handle.get()?;
    ensure!(
        !handle.is_predefined(),
        Comm,
        "{} cannot be freed",
        comm.name.lock().escape_ascii()
    );
    comm.attributes.clear(handle)?;
    observer::get().comm_freed(&*comm);
    Ok(comm)
}

/// Ends a communicator's handle. Operations under way on it go on, and unreceived messages are harmless.
pub fn free(handle: Handle<Comm>) -> Result<()> {
    /// A pending transfer on a communicator freed longer ago reports to `MPI_COMM_SELF`'s handler.
    const MOST_RETIRED: usize = 64;
    let comm = prepare_to_free(handle)?;
    handle.remove()?;
    if access::engine(&mut state::lock())?.device.transfers() > 0 {
        // A bare copy keeps the error handler for those transfers, so the shared area can be freed now.
        let stand_in = comm.child(comm.context(), comm.members());
        stand_in.handle.get_or_init(|| handle);
        let mut state = state::lock();
        let retired = RETIRED.get_mut(&mut state);
        retired.truncate(MOST_RETIRED - 1);
        retired.push_front(stand_in);
    }
    Ok(())
}

/// The communicator that a point-to-point message belongs to. It is slow, and meant for errors.
pub fn with_context(context: u64) -> Option<Arc<Comm>> {
    all(&state::lock())
        .find(|comm| comm.context().point_to_point() == context)
        .cloned()
}

/// Undoes [`define_world_and_self`].
pub fn undefine_world_and_self() {
    // SAFETY: communicators are defined here.
    drop(unsafe { (SELF.undefine(), WORLD.undefine()) });
}

/// Communicators that were freed while transfers were pending, which may yet need their error handlers.
static RETIRED: Guarded<VecDeque<Arc<Comm>>> = Guarded::new(VecDeque::new());

/// The communicators that have a handle, and then those that were freed lately.
pub fn all(state: &State) -> impl Iterator<Item = &Arc<Comm>> {
    Handle::all_in(state).chain(RETIRED.get(state))
}

/// Drops what was kept for reporting errors, once the engine has stopped.
pub fn tidy_up() {
    let retired = std::mem::take(RETIRED.get_mut(&mut state::lock()));
    drop(retired);
    owner::forget_all();
}

/// Has stalled waits look for a collective on which the ranks disagree.
pub fn detect_mismatches() {
    callbacks::STALLED.add(mismatch_record::look);
}
