//! The launcher's side of PMI-1 and PMI-2, without I/O.
//!
//! A [`Server`] serves the ranks that one job has on one host. Its owner feeds it what they send,
//! and acts on the [`Event`]s that come out.

mod commands;

use std::collections::{HashMap, VecDeque};

use crate::client::{escape, unescape};
use crate::store::Store;
use crate::wire::{Message, Version};
use crate::{Error, Limits, Pair, Result, Spawn, mapping};

/// The key that lists the ranks which have failed.
pub const DEAD_RANKS_KEY: &str = "PMI_dead_processes";

/// With a number after it, a key whose value is the key stored in that place, or empty past the last.
pub(crate) const KEY_AT: &str = "PMI_key_at_";

/// The variable by which a launcher asks ranks to say whether they run on oxmpi's library.
pub const LIBRARY_VARIABLE: &str = "PMI_REPORT_LIBRARY";

/// Storing this key is a [`Report::OwnLibrary`].
pub(crate) const LIBRARY_KEY: &str = "PMI_library";

/// With the rank after it, a key whose storing is a [`Report::FinalizeFailed`].
pub(crate) const FINALIZE_FAILED_KEY: &str = "PMI_finalize_failed_";

/// A fact about a rank that the launcher uses in its warnings and errors.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Report {
    /// It runs on oxmpi's library.
    OwnLibrary,
    /// It runs on another library: it reached a barrier or finalized without reporting ours, though
    /// the job asks for that.
    OtherLibrary,
    /// Its `MPI_Finalize` has returned this error.
    FinalizeFailed(String),
}

/// What all the ranks of a job are told about it.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Job {
    /// One word, which differs between jobs.
    pub name: String,
    /// The host of each rank.
    pub hosts: Vec<u32>,
    /// How many ranks the launcher could usefully run.
    pub universe_size: Option<usize>,
    /// The name of the job that spawned this one.
    pub parent: Option<String>,
    /// What the key-value space holds at first.
    pub preput: Vec<Pair>,
    /// Whether the ranks have [`LIBRARY_VARIABLE`].
    pub asks_library: bool,
}

/// A request that reaches beyond one host. The rank waits for [`Server::answer`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Query {
    /// Publish a service (first) with its port (second).
    Publish(Vec<u8>, Vec<u8>),
    /// Withdraw a service.
    Unpublish(Vec<u8>),
    /// Find a service. The answer is its port.
    Lookup(Vec<u8>),
    /// Start a job. The answer is its name.
    Spawn(Spawn),
}

/// The result of a [`Query`], or why it failed.
pub type Answer = Result<Vec<u8>, String>;

/// What the server's owner must do for a rank.
#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// Send it these bytes.
    Send(Vec<u8>),
    /// Note that it has started to use PMI.
    Joined,
    /// Note that it is in the barrier. Once all are, on every host, call [`Server::release`].
    Barrier,
    /// Answer its query.
    Query(Query),
    /// End the job, with this status and message.
    Abort(i32, String),
    /// Note this about it.
    Report(Report),
}

/// How far a rank has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Stage {
    /// It has not used PMI.
    #[default]
    Started,
    /// It is between init and finalize.
    Joined,
    /// It has finalized.
    Finalized,
}

/// What a rank is waiting for, with the reply as far as it is known.
enum Wait {
    Barrier(Message),
    Answer(Message),
    NodeAttribute(Message, String),
}

struct Peer {
    appnum: usize,
    stage: Stage,
    version: Version,
    input: Vec<u8>,
    spawn: Spawn,
    wait: Option<Wait>,
    is_library_awaited: bool,
}

/// The PMI state of one job on one host.
pub struct Server {
    job: Job,
    peers: HashMap<usize, Peer>,
    values: Store,
    /// The keys that the launcher provides.
    provided: HashMap<String, Vec<u8>>,
    node_attributes: HashMap<String, Vec<u8>>,
    new_values: Vec<Pair>,
    events: VecDeque<(usize, Event)>,
}

impl Server {
    /// A server for the given local ranks, each with its section number.
    pub fn new(mut job: Job, ranks: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let asks_library = job.asks_library;
        let peer = |appnum| Peer {
            appnum,
            stage: Stage::Started,
            version: Version::One,
            input: Vec::new(),
            spawn: Spawn::default(),
            wait: None,
            is_library_awaited: asks_library,
        };
        // A spawn block may hold spaces, which a reply cannot.
        let word = |(key, value): Pair| match value.iter().any(|byte| b" ;\n".contains(byte)) {
            true => (key, escape(&value).into_bytes()),
            false => (key, value),
        };
        let mut values = Store::default();
        values.extend(job.preput.drain(..).map(word));
        let mut provided = HashMap::from([(DEAD_RANKS_KEY.into(), Vec::new())]);
        // Clients exchange host names when there is no mapping.
        let mapping = mapping::encode(&job.hosts);
        if mapping.len() < Limits::USUAL.value {
            provided.insert(mapping::KEY.into(), mapping.into());
        }
        Self {
            job,
            peers: (ranks.into_iter().map(|(rank, app)| (rank, peer(app)))).collect(),
            values,
            provided,
            node_attributes: HashMap::new(),
            new_values: Vec::new(),
            events: VecDeque::new(),
        }
    }

    /// Handles bytes from `rank`. After an error its connection is of no further use.
    pub fn receive(&mut self, rank: usize, bytes: &[u8]) -> Result<()> {
        self.peer(rank)?.input.extend(bytes);
        loop {
            let peer = self.peer(rank)?;
            let Some(request) = Message::decode(&mut peer.input, peer.version)? else {
                return Ok(());
            };
            if request.command() == "abort" {
                let text = request.get("message").or(request.get("msg"));
                let text = String::from_utf8_lossy(&unescape(text.unwrap_or_default())).into();
                let abort = Event::Abort(request.parse("exitcode").unwrap_or(1), text);
                self.events.push_back((rank, abort));
            } else if peer.wait.is_some() {
                let command = request.command();
                return Err(Error::Protocol(format!("{command:?} overtook a reply")));
            } else {
                self.handle(rank, &request)?;
            }
        }
    }

    /// The next thing to do, and for which rank.
    pub fn next_event(&mut self) -> Option<(usize, Event)> {
        self.events.pop_front()
    }

    /// What local ranks have stored since the last call.
    pub fn take_new_values(&mut self) -> Vec<Pair> {
        std::mem::take(&mut self.new_values)
    }

    /// Provides a value to the ranks of this host.
    pub fn set(&mut self, key: &str, value: Vec<u8>) {
        self.provided.insert(key.into(), value);
    }

    /// Ends the barrier. `values` is what all hosts stored before it.
    pub fn release(&mut self, values: impl IntoIterator<Item = Pair>) -> Result<()> {
        self.values.extend(values);
        for (rank, reply) in self.take_waits(|wait| matches!(wait, Wait::Barrier(_))) {
            self.reply(rank, reply)?;
        }
        Ok(())
    }

    /// Answers the query of `rank`, unless it has gone.
    pub fn answer(&mut self, rank: usize, answer: Answer) -> Result<()> {
        let wait = self.peers.get_mut(&rank).and_then(|peer| peer.wait.take());
        let Some(Wait::Answer(reply)) = wait else {
            return Ok(());
        };
        let reply = match (answer, reply.command()) {
            (Err(reason), _) => return self.refuse(rank, reply, &reason),
            (Ok(port), "lookup_result") => reply.with_bytes("port", port),
            // PMI-2 clients differ on the name of the field.
            (Ok(port), "name-lookup-response") => (reply.with("found", "TRUE"))
                .with_bytes("port", port.clone())
                .with_bytes("value", port),
            (Ok(job), "spawn-response") => reply.with_bytes("jobid", job),
            (Ok(_), _) => reply,
        };
        self.reply(rank, reply)
    }

    /// Forgets a rank that has ended, and tells how far it came.
    pub fn remove(&mut self, rank: usize) -> Stage {
        (self.peers.remove(&rank)).map_or(Stage::Started, |peer| peer.stage)
    }

    fn peer(&mut self, rank: usize) -> Result<&mut Peer> {
        let peer = self.peers.get_mut(&rank);
        peer.ok_or_else(|| Error::Protocol(format!("rank {rank} is not on this host")))
    }

    fn value(&self, key: &str) -> Option<Vec<u8>> {
        if let Some(Ok(index)) = key.strip_prefix(KEY_AT).map(str::parse) {
            return Some(self.values.key_at(index).unwrap_or_default().into());
        }
        (self.provided.get(key).cloned()).or_else(|| self.values.get(key).map(Vec::from))
    }

    fn take_waits(&mut self, is_over: impl Fn(&Wait) -> bool) -> Vec<(usize, Message)> {
        let take = |(&rank, peer): (&usize, &mut Peer)| {
            let (Wait::Barrier(reply) | Wait::Answer(reply) | Wait::NodeAttribute(reply, _)) =
                peer.wait.take_if(|wait| is_over(wait))?;
            Some((rank, reply))
        };
        self.peers.iter_mut().filter_map(take).collect()
    }

    fn send(&mut self, rank: usize, message: &Message) -> Result<()> {
        let bytes = message.encode(self.peer(rank)?.version)?;
        self.events.push_back((rank, Event::Send(bytes)));
        Ok(())
    }

    /// Sends a reply that reports success. Older clients need `rc` before the other fields.
    fn reply(&mut self, rank: usize, reply: Message) -> Result<()> {
        self.send_with_code(rank, &reply, 0)
    }

    fn send_with_code(&mut self, rank: usize, reply: &Message, code: i32) -> Result<()> {
        let start = Message::new(reply.command()).with("rc", code);
        let fields = reply.fields().skip(1);
        let whole = fields.fold(start, |whole, (key, value)| whole.with_bytes(key, value));
        self.send(rank, &whole)
    }

    fn refuse(&mut self, rank: usize, reply: Message, reason: &str) -> Result<()> {
        let field = match self.peer(rank)?.version {
            Version::One => "msg",
            Version::Two => "errmsg",
        };
        let reason = &reason.as_bytes()[..reason.floor_char_boundary(300)];
        self.send_with_code(rank, &reply.with(field, escape(reason)), 1)
    }

    fn put(&mut self, rank: usize, request: &Message, reply: Message) -> Result<()> {
        let key: String = request.parse("key")?;
        let value = request.require("value")?.to_vec();
        if key.len() > Limits::USUAL.key || value.len() > Limits::USUAL.value {
            return self.refuse(rank, reply, "too_long");
        }
        if key == LIBRARY_KEY {
            self.report_library(rank, Report::OwnLibrary)?;
        } else if key.starts_with(FINALIZE_FAILED_KEY) {
            let report = Report::FinalizeFailed(String::from_utf8_lossy(&unescape(&value)).into());
            self.events.push_back((rank, Event::Report(report)));
        } else {
            self.values.insert(key.clone(), value.clone());
            self.new_values.push((key, value));
        }
        self.reply(rank, reply)
    }

    /// Only a rank's first report of its library counts.
    fn report_library(&mut self, rank: usize, report: Report) -> Result<()> {
        if std::mem::take(&mut self.peer(rank)?.is_library_awaited) {
            self.events.push_back((rank, Event::Report(report)));
        }
        Ok(())
    }

    fn wait(&mut self, rank: usize, wait: Wait, event: Event) -> Result<()> {
        self.report_library(rank, Report::OtherLibrary)?;
        self.peer(rank)?.wait = Some(wait);
        self.events.push_back((rank, event));
        Ok(())
    }

    fn query(&mut self, rank: usize, query: Query, reply: Message) -> Result<()> {
        self.wait(rank, Wait::Answer(reply), Event::Query(query))
    }

    fn spawn(&mut self, rank: usize, request: &Message, reply: Message) -> Result<()> {
        let peer = self.peer(rank)?;
        if !peer.spawn.absorb(request, peer.version)? {
            return Ok(());
        }
        let query = Query::Spawn(std::mem::take(&mut peer.spawn));
        self.query(rank, query, reply)
    }

    /// After this the rank may start again from `init`, as a new MPI session does.
    fn finalize(&mut self, rank: usize, reply: Message) -> Result<()> {
        self.report_library(rank, Report::OtherLibrary)?;
        self.reply(rank, reply)?;
        let peer = self.peer(rank)?;
        (peer.stage, peer.version) = (Stage::Finalized, Version::One);
        Ok(())
    }
}
