//! What a watcher sees of a rank.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::answer::{Answer, Snapshot};

/// A rank, as its launcher numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Rank {
    /// 0 for the ranks of the command line, and then one for each spawn.
    pub world: usize,
    /// Its rank in that `MPI_COMM_WORLD`.
    pub rank: usize,
}

impl Rank {
    /// The first rank of the command line, which gets stdin.
    pub const FIRST: Self = Self { world: 0, rank: 0 };
}

/// "rank 3", or "rank 3 of spawned job 1".
impl fmt::Display for Rank {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.world {
            0 => write!(out, "rank {}", self.rank),
            world => write!(out, "rank {} of spawned job {world}", self.rank),
        }
    }
}

/// The state of one rank when one question was asked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankState {
    /// Which rank.
    pub rank: Rank,
    /// The name of its host.
    pub host: String,
    /// What it is doing.
    pub state: State,
}

/// What a rank is doing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum State {
    /// It has not started MPI, or has no page.
    Unseen,
    /// It did not answer.
    Awake {
        /// Known only if the question asked for a wait description.
        last: Option<LastCall>,
        /// Whether a signal or a debugger has stopped it.
        is_stopped: bool,
    },
    /// It is asleep in MPI.
    Asleep(Answer),
    /// It has left MPI, and its process still runs.
    Left(Snapshot),
    /// It left MPI, and its process has ended.
    Exited(Snapshot),
    /// Its process ended inside MPI. It holds the number of its job, or 0 if it never joined one.
    Died(u64),
}

/// The last MPI call of a rank.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastCall {
    /// Such as `MPI_Recv`.
    pub name: String,
    /// Whether it had yet to return.
    pub is_inside: bool,
}

/// "in MPI_Recv", or "after MPI_Recv".
impl fmt::Display for LastCall {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let when = if self.is_inside { "in" } else { "after" };
        write!(out, "{when} {}", self.name)
    }
}

impl State {
    /// The rank's snapshot, if it has given one.
    pub(crate) fn snapshot(&self) -> Option<&Snapshot> {
        match self {
            Self::Asleep(answer) => Some(&answer.snapshot),
            Self::Left(snapshot) | Self::Exited(snapshot) => Some(snapshot),
            Self::Unseen | Self::Awake { .. } | Self::Died(_) => None,
        }
    }

    pub(crate) fn has_left(&self) -> bool {
        matches!(self, Self::Left(_) | Self::Exited(_) | Self::Died(_))
    }

    /// The number that the ranks of its world share.
    pub(crate) fn job(&self) -> Option<u64> {
        match self {
            Self::Died(job) => Some(*job).filter(|&job| job != 0),
            _ => Some(self.snapshot()?.name.job),
        }
    }
}
