//! Communicators.
#![allow(unsafe_code)]

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use oxmpi_runtime::comm::Comparison;
use oxmpi_runtime::comm::{self, SplitType};
use oxmpi_runtime::job;
use oxmpi_runtime::{self as runtime, Handle};

use crate::error::int;
use crate::{ErrorClass, Funneled, Group, Level, Request, Result, Scope};

/// A communicator: a group of ranks with a private space of messages. An intercommunicator has two
/// groups, each of which sends to the other.
///
/// Its blocking calls borrow their buffers. Its nonblocking calls are those of a [`Scope`] that never
/// ends, so they take buffers that it can own; [`scope`](Self::scope) lets them borrow.
///
/// Dropping it frees it, without waiting for other ranks. Operations under way go on.
pub struct Comm<L: Level = Funneled>(Scope<'static, 'static, L>);

/// What a communicator shares with its scopes.
pub(crate) struct Core {
    pub handle: Handle<comm::Comm>,
    pub object: Arc<comm::Comm>,
    is_owned: bool,
    pub is_in_collective: AtomicBool,
}

impl Drop for Core {
    fn drop(&mut self) {
        if self.is_owned && job::running().is_ok() {
            // This fails only in the delete callback of a C library's attribute, and a destructor
            // cannot report that.
            let _ = call!("MPI_Comm_free", comm::free(self.handle));
        }
    }
}

impl<L: Level> Comm<L> {
    fn new(handle: Handle<comm::Comm>, is_owned: bool) -> runtime::Result<Self> {
        Ok(Self(Scope::endless(Arc::new(Core {
            handle,
            object: handle.get()?,
            is_owned,
            is_in_collective: AtomicBool::new(false),
        }))))
    }

    /// A communicator that frees `handle`.
    pub(crate) fn owned(handle: Handle<comm::Comm>) -> runtime::Result<Self> {
        Self::new(handle, true)
    }

    /// A communicator whose handle something else frees.
    pub(crate) fn borrowed(handle: Handle<comm::Comm>) -> runtime::Result<Self> {
        Self::new(handle, false)
    }

    /// Runs a collective call that may make a communicator.
    pub(crate) fn derive(
        &self,
        make: impl FnOnce(&Arc<comm::Comm>) -> runtime::Result<Option<Handle<comm::Comm>>>,
    ) -> runtime::Result<Option<Self>> {
        self.collectively(make)?.map(Self::owned).transpose()
    }

    /// This process's rank, in its own group.
    #[inline]
    pub fn rank(&self) -> usize {
        self.object().rank()
    }

    /// How many ranks this process's group has.
    #[inline]
    pub fn size(&self) -> usize {
        self.object().size()
    }

    /// Whether it joins two groups. Messages, roots and blocks then refer to the other one.
    pub fn is_inter(&self) -> bool {
        self.object().is_inter()
    }

    /// How many ranks messages can go to: those of the other group if there is one, else its own.
    pub fn remote_size(&self) -> usize {
        self.object().peers().size()
    }

    /// This process's group.
    pub fn group(&self) -> Group {
        Group(self.object().group().clone())
    }

    /// The group that messages go to.
    pub fn remote_group(&self) -> Group {
        Group(self.object().peers().clone())
    }

    /// How alike the two are.
    pub fn compare(&self, other: &Self) -> Comparison {
        self.object().compare(other.object())
    }

    /// The name by which reports know it.
    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.object().name.lock()).into_owned()
    }

    /// Names it, on this rank.
    pub fn set_name(&self, name: &str) {
        *self.object().name.lock() = name.into();
        oxmpi_runtime::profile::note_rename();
    }

    /// Ends every rank of the job, which exits with `code`.
    pub fn abort(&self, code: i32) -> ! {
        job::abort_for_program(code)
    }

    /// A communicator with the same ranks and topology, and its own messages. Collective.
    pub fn duplicate(&self) -> Result<Self> {
        call!(
            "MPI_Comm_dup",
            Self::owned(self.collectively(|comm| comm.dup(None))?)
        )
    }

    /// Starts a [`duplicate`](Self::duplicate).
    pub fn iduplicate(&self) -> Result<Request<'static, Self, L>> {
        call!("MPI_Comm_idup", {
            let (handle, raw) = self.collectively(|comm| comm.idup(None))?;
            // SAFETY: the operation uses no memory of ours, and any thread may drop a communicator.
            Ok(unsafe { self.request(raw, Self::owned(handle)?, None) })
        })
    }

    /// The communicator of the ranks that give the same `color`, ordered by `key` and then by rank.
    /// Collective.
    ///
    /// # Errors
    /// On an intercommunicator, also if no rank of the other group gives that color.
    pub fn split(&self, color: usize, key: i32) -> Result<Self> {
        let lonely = || runtime::error!(Arg, "no rank of the remote group has the color {color}");
        call!(
            "MPI_Comm_split",
            self.part(Some(color), key)?.ok_or_else(lonely)
        )
    }

    /// As [`split`](Self::split), but a rank that gives no color gets no communicator.
    pub fn split_some(&self, color: Option<usize>, key: i32) -> Result<Option<Self>> {
        call!("MPI_Comm_split", self.part(color, key))
    }

    fn part(&self, color: Option<usize>, key: i32) -> runtime::Result<Option<Self>> {
        let color = color.map(|color| int(color, ErrorClass::Arg, "color"));
        let color = color.transpose()?;
        self.derive(|comm| comm.split(color, key))
    }

    /// The communicator of the ranks that can share memory with this one. Collective.
    pub fn split_shared(&self) -> Result<Self> {
        call!("MPI_Comm_split_type", {
            let part = self.derive(|comm| comm.split_type(Some(SplitType::Shared), 0, None))?;
            part.ok_or_else(|| runtime::error!(Comm, "no rank of the remote group is on this host"))
        })
    }

    /// A communicator of `group`, for its members. Every rank of this communicator calls it.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        call!("MPI_Comm_create", self.derive(|comm| comm.create(&group.0)))
    }

    /// As [`create`](Self::create), but only the members call it. `tag` keeps apart calls that
    /// overlap in time.
    pub fn create_group(&self, group: &Group, tag: i32) -> Result<Option<Self>> {
        call!("MPI_Comm_create_group", {
            job::running()?;
            let made = self.object().create_group(&group.0, tag)?;
            made.map(Self::owned).transpose()
        })
    }

    /// An intercommunicator between this group and another, which calls this too. Rank `leader` here
    /// meets rank `remote_leader` of `bridge`, under `tag`.
    pub fn create_inter(
        &self,
        leader: usize,
        bridge: &Self,
        remote_leader: usize,
        tag: i32,
    ) -> Result<Self> {
        call!("MPI_Intercomm_create", {
            let leader = int(leader, ErrorClass::Rank, "leader")?;
            let remote_leader = int(remote_leader, ErrorClass::Rank, "remote leader")?;
            let bridge = || Ok(bridge.object().clone());
            Self::owned(
                self.collectively(|comm| comm.create_inter(leader, bridge, remote_leader, tag))?,
            )
        })
    }

    /// One group made of an intercommunicator's two. The one that says `high` comes second. Collective.
    pub fn merge(&self, high: bool) -> Result<Self> {
        call!(
            "MPI_Intercomm_merge",
            Self::owned(self.collectively(|comm| comm.merge(high))?)
        )
    }
}

impl<L: Level> Deref for Comm<L> {
    type Target = Scope<'static, 'static, L>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<L: Level> fmt::Debug for Comm<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Comm"))
            .field("name", &self.name())
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish()
    }
}
