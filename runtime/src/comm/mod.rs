//! Communicators.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::attribute::Attributes;
use crate::errhandler::Errhandler;
use crate::group::Group;
use crate::info::Info;
use crate::topology::Topology;
use crate::{ErrorClass, Handle, Object};

/// `MPI_COMM_WORLD`.
pub const WORLD: Handle<Comm> = Handle::from_index(0);
/// `MPI_COMM_SELF`.
pub const SELF: Handle<Comm> = Handle::from_index(1);

/// A group of processes, or two, with a private space of messages.
pub struct Comm {
    rank: usize,
    group: Arc<Group>,
    /// The group that messages go to: the remote one of an intercommunicator, else `group`.
    peers: Arc<Group>,
    is_inter: bool,
    handle: OnceLock<Handle<Comm>>,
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

impl Object for Comm {
    const KIND: &'static str = "communicator";
    const CLASS: ErrorClass = ErrorClass::Comm;
    const PREDEFINED: u32 = 2;
}

impl Comm {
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
