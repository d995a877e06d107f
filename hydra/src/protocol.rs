//! What passes between the root and the nodes.

use std::ffi::OsString;
use std::ops::RangeInclusive;

use oxmpi_env::Layers;
use oxmpi_pmi::Pair;
use oxmpi_pmi::server::{Answer, Job, Query, Report, Stage};
use oxmpi_profile::record::Recording;
pub use oxmpi_watch::Rank as RankId;
use oxmpi_watch::{HostUpdate, LastCall, Question};
use serde::{Deserialize, Serialize};

use crate::binding::{Binding, Memory, Parts};
use crate::hosts::{Host, HostId};
use crate::launcher::Launcher;
use crate::link::LinkTimeout;

/// Counts the worlds of a job: 0 for the command line's, then one for each spawn.
pub type WorldId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stream {
    Out,
    Err,
}

/// What every node of a job needs to know.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    pub env: Layers,
    pub launcher: Launcher,
    /// How many proxies a node starts itself.
    pub width: usize,
    pub interface: Option<String>,
    pub link_timeout: LinkTimeout,
    pub ports: Option<RangeInclusive<u16>>,
    pub pmi_port: bool,
    pub binding: Binding,
    pub map_by: Option<Parts>,
    pub memory: Memory,
    pub gpus_per_rank: Option<usize>,
    pub report_bindings: bool,
    /// Whether a line that stays unfinished, such as a prompt, is passed on after a moment.
    pub show_prompts: bool,
    pub verbose: bool,
    pub profile: bool,
}

/// A program and the ranks that run it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Section {
    /// The program, then its arguments.
    pub argv: Vec<OsString>,
    pub count: usize,
    /// Not a `PathBuf`, which serde takes only if it is UTF-8.
    pub directory: OsString,
    /// Directories to search for the program before `PATH`.
    pub path: Option<OsString>,
    /// Whether `directory` is searched after `PATH`, as programs that spawn expect.
    pub searches_directory: bool,
    pub env: oxmpi_env::Section,
}

/// A world to start. Its ranks are numbered consecutively across the sections.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub world: WorldId,
    pub job: Job,
    pub sections: Vec<Section>,
}

/// From the root towards the leaves.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Down {
    /// The first message to a proxy: the job's settings and its own host.
    Configure(Box<Config>, Host),
    /// Start proxies on these hosts, below the receiver.
    Adopt(Vec<(HostId, Host)>),
    Launch(Launch),
    /// Ends a world's barrier, with all the values stored before it.
    Release(WorldId, Vec<Pair>),
    Answer(HostId, RankId, Answer),
    /// Input for the first rank. No bytes means its end.
    Stdin(HostId, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Tells the survivors of a world which of its ranks have failed.
    Dead(WorldId, Vec<usize>),
    Signal(i32),
    /// Asks a host to read its clock, for the profile. It carries the root's own reading.
    TellTime(HostId, u64),
    /// Has every host say what its ranks are doing.
    Ask(Question),
    /// Kills a world of which some ranks could not be started.
    Cancel(WorldId),
    /// The ranks have all ended: pass on the last output and leave. What they left running is
    /// killed, unless the job has succeeded.
    Finish {
        has_succeeded: bool,
    },
    /// Kill every rank, then finish.
    Kill,
}

/// From the leaves towards the root.
#[derive(Debug, Serialize, Deserialize)]
pub enum Up {
    /// This host's proxy has connected.
    Ready(HostId),
    /// One host has started its share of a world, or tells why not.
    Started(WorldId, Result<(), String>),
    /// The first of a host's ranks in this world has used PMI.
    Joined(WorldId),
    Output(RankId, Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Every living rank of the world at or below the sender is in the barrier.
    Fence(WorldId, Vec<Pair>),
    Query(RankId, Query),
    Abort(RankId, i32, String),
    Report(RankId, Report),
    /// A rank has ended, with this wait status. If it failed, its last MPI call may be known.
    Exited(RankId, i32, Stage, Option<LastCall>),
    /// The first rank's pipe has taken the last input.
    StdinTaken,
    /// What a rank recorded for the profile. It comes before the rank's `Exited` message.
    Recorded(RankId, Box<Recording>),
    /// The root's time when it asked, and the host's when it answered.
    Time(HostId, u64, u64),
    Watch(HostUpdate),
    /// Something to tell the user.
    Note(String),
    /// The job cannot go on.
    Failed(String),
    /// A proxy's last message. If it leaves a relay, the connection is that relay's from here on.
    Done {
        has_relay: bool,
    },
}
