//! The shared file pointer (MPI 5.0, section 15.4.4). It is never in a file, so none is left behind.
//!
//! Ranks that all share memory keep it there. Otherwise the leader keeps it, and answers messages.

mod remote;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use oxmpi_runtime::comm::Comm;
use oxmpi_runtime::request::service;
use oxmpi_runtime::{Result, error, progress};
use oxmpi_sys::mapping::Mapping;

use crate::team::Team;
use remote::{Client, Server};

/// An offset in etypes.
pub enum SharedPointer {
    /// The file has one rank.
    Alone(AtomicU64),
    Mapped(Mapping),
    Served(Server),
    Asked(Client),
}

impl SharedPointer {
    /// Makes a pointer at 0. `comm` is the team's, and carries no other point-to-point messages.
    pub async fn new(team: &Team<true>, comm: &Arc<Comm>, shares_memory: bool) -> Result<Self> {
        Ok(if team.size() == 1 {
            Self::Alone(0.into())
        } else if shares_memory {
            Self::Mapped(map(team).await?)
        } else if team.is_leader() {
            Self::Served(Server::start(comm.clone())?)
        } else {
            Self::Asked(Client::new(comm.clone()))
        })
    }

    fn value(&self) -> &AtomicU64 {
        match self {
            Self::Alone(value) => value,
            // SAFETY: the mapping is aligned and long enough, and is only used through this atomic.
            Self::Mapped(mapping) => unsafe { AtomicU64::from_ptr(mapping.base().cast()) },
            Self::Served(server) => server.value(),
            Self::Asked(_) => unreachable!("a client only asks"),
        }
    }

    /// Moves it on, and gives where it was.
    pub fn advance(&self, amount: u64) -> Result<u64> {
        if let Self::Asked(client) = self {
            return client.ask(amount);
        }
        self.attend()?;
        Ok(self.value().fetch_add(amount, SeqCst))
    }

    /// Answers the requests that have come, since a loop of file accesses never waits in MPI.
    pub fn attend(&self) -> Result<()> {
        if let Self::Served(_) = self {
            progress::catch_up()?;
        }
        Ok(())
    }

    /// Only the leader may set it, and only while the others wait.
    pub fn set(&self, offset: u64) {
        self.value().store(offset, SeqCst);
    }

    /// Ends the service, once no rank can ask again.
    pub fn close(&self) -> Result<()> {
        match self {
            Self::Served(server) => server.stop(),
            _ => Ok(()),
        }
    }
}

/// Gives every rank a mapping of the same word.
async fn map(team: &Team<true>) -> Result<Mapping> {
    const TAG: i32 = 0;
    let (comm, ranks) = (team.0.comm(), Vec::from_iter(0..team.size()));
    let len = size_of::<AtomicU64>();
    let mapping = service::share_memory(comm, &ranks, TAG, "oxmpi-file-pointer", len)?;
    let failure = |cause| error!(Io, "cannot get memory for the shared file pointer: {cause}");
    team.agree(mapping.map_err(failure)).await
}
