//! What a rank that is asleep in MPI reports to the deadlock detector.

use serde::{Deserialize, Serialize};

use crate::stack::Frame;

/// A process's identity, which is the same in every process of every job.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Name {
    /// A random number that the ranks of one `MPI_COMM_WORLD` share.
    pub job: u64,
    /// The rank there.
    pub rank: u32,
}

/// A rank's answer to the deadlock detector's question.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    /// The snapshot from which a deadlock is decided.
    pub snapshot: Snapshot,
    /// The details for the report. It is empty unless the question asked for it.
    pub description: WaitDescription,
}

/// A snapshot of a waiting rank. Two from one rank are equal only if it has done nothing in
/// between.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// Who this is.
    pub name: Name,
    /// Counters that change whenever one of its threads does anything.
    pub counters: Vec<u64>,
    /// Its network traffic with each peer that it has had any with, and with each known process of
    /// another job. `None` if it has no network.
    pub traffic: Option<Vec<Traffic>>,
    /// The other jobs of which it knows a process.
    pub other_jobs: Vec<u64>,
    /// Why it might still wake up without a message.
    pub uncertainties: Vec<Uncertainty>,
}

/// The frames and their bytes, added together, that a rank has exchanged with one peer by network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// The other end.
    pub peer: Name,
    /// What the network has taken.
    pub sent: u64,
    /// What it has delivered.
    pub received: u64,
}

/// A reason why a job in which every rank waits may not be deadlocked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Uncertainty {
    /// A thread that is not waiting in MPI may call it.
    Thread,
    /// A generalized request is incomplete.
    Generalized,
    /// A port is open, or a call waits on a socket.
    Port,
    /// It knows a job that the deadlock detector cannot see.
    OtherJob,
    /// A debugger is attached.
    Debugger,
    /// Something that it has sent is still on a network.
    InFlight,
    /// It has left MPI, and its process still runs.
    Finalized,
    /// What it has sent is not known.
    UnknownTraffic,
    /// It has signal handlers that may wake it. Bit 0 stands for signal 1.
    Signals(u64),
}

/// What a rank is waiting for, and what it holds that others may be waiting for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WaitDescription {
    /// Its threads that are asleep in MPI.
    pub waiters: Vec<Waiter>,
    /// Some of its other requests that have not ended.
    pub pending: Vec<Need>,
    /// Some of the messages that it holds and that no receive has matched.
    pub unexpected: Vec<Address>,
    /// The window locks that it holds.
    pub locks: Vec<Address>,
}

/// A thread that is asleep in MPI.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Waiter {
    /// The call, such as `MPI_Recv`.
    pub call: String,
    /// Whether `call` may really be that of another thread, or of a callback.
    pub is_call_unsure: bool,
    /// Its return addresses, innermost first. The watcher of its host turns them into `place`.
    pub stack: Vec<Frame>,
    /// Where the program made the call.
    pub place: Option<String>,
    /// What would end its wait.
    pub needs: Vec<Need>,
}

/// One thing that a thread waits for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Need {
    /// What kind of event it waits for.
    pub what: What,
    /// From whom and where.
    pub address: Address,
}

/// A peer, a tag and a communicator. Each is absent if it is a wildcard or does not apply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// The other end.
    pub peer: Option<Peer>,
    /// The program's tag.
    pub tag: Option<u32>,
    /// The communicator, window or file.
    pub scope: Option<Scope>,
}

/// The other end of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    /// Which process it is.
    pub name: Name,
    /// Its rank in the communicator, where that is known.
    pub rank: Option<u32>,
}

/// A communicator, or the window or file that owns one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    /// Its context and its first member, which together are unique.
    pub id: (u64, Name),
    /// "communicator", "window" or "file".
    pub kind: String,
    /// The user's name for it, which may be empty.
    pub name: String,
    /// How many ranks it has.
    pub size: usize,
}

/// The kinds of [`Need`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum What {
    /// A message, to receive or to probe.
    Message,
    /// The receive of a message that has this many bytes.
    Receive(u64, Cause),
    /// A peer's part in a blocking collective.
    Collective,
    /// A peer's part in a nonblocking or persistent collective.
    StartedCollective,
    /// A peer's part in something else, such as a window's epoch.
    Peer,
    /// A peer's part of a window, locked.
    Lock,
    /// `MPI_Grequest_complete`.
    Generalized,
    /// A process of another job, on a socket.
    OtherJob,
}

/// Why a send waits for its receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// The program asked for that.
    Synchronous,
    /// It is too long to be buffered.
    Long,
    /// The receiver has no room to buffer more of this sender's messages.
    NoCredit,
    /// The link has no room.
    Full,
}
