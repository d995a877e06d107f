//! One host's part of a job: its ranks, and the proxies below it.
//!
//! A node handles [`Down`] messages and leaves [`Up`] messages in its outbox. The main loop of the
//! root or of a proxy drives it. A *branch* is a proxy directly below the node, with all below that.

mod branches;
mod fence;
mod listener;
mod profile;
pub mod program;
mod ranks;
mod release;
mod serve;
mod start;
mod stdin;
mod watch;

use std::collections::{HashMap, VecDeque};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::Signal;
use nix::sys::signalfd::SignalFd;
use nix::unistd::Pid;
use oxmpi_env::Environment;
use oxmpi_pmi::server::{DEAD_RANKS_KEY, Server, Stage};
use oxmpi_watch::HostWatcher;
use socket2::Socket;

use crate::credential::Secret;
use crate::hosts::{Host, HostId};
use crate::lines::Lines;
use crate::link::CHUNK;
use crate::os::{self, DescriptorLimit};
use crate::poller::{Poller, Source};
use crate::protocol::{Config, Down, RankId, Stream, Up, WorldId};
use crate::text;
use branches::Branches;
use fence::{Fence, Member};
use listener::Listener;
use ranks::{Ranks, STREAMS};
use stdin::StdinPipe;

/// How long the ranks' children may go on printing after a failed job, and launchers may linger.
const LINGER: Duration = Duration::from_secs(2);

/// An unfinished line is taken for a prompt, and shown, if no more output comes for this long.
const PROMPT_DELAY: Duration = Duration::from_millis(200);

/// The node's own variables that its ranks inherit, unless the node was started by a remote login.
const LOGIN_VARIABLES: [&str; 5] = ["HOME", "LOGNAME", "PATH", "SHELL", "USER"];

/// A process that was started without a launcher, and has started this one in order to spawn.
pub struct SingletonRank {
    pub pid: Pid,
    pub pmi: Socket,
}

struct World {
    server: Server,
    fence: Fence,
    /// The port of `-pmi-port`.
    listener: Option<Listener>,
    joined: bool,
}

pub struct Node {
    pub poller: Poller,
    pub outbox: VecDeque<Up>,
    /// `None` while the launching host has no ranks.
    pub host: Option<HostId>,
    pub details: Host,
    /// Whether the first rank reads this process's stdin itself.
    pub shares_stdin: bool,
    /// If set, this process is taken as the first rank, and none is started in its place.
    pub singleton: Option<SingletonRank>,
    /// A proxy's connection to its parent, which its relay would take over.
    pub parent: Option<TcpStream>,
    /// The relay that this node has started. It begins its work when the node is dropped.
    pub relay: Option<Socket>,
    config: Config,
    base_env: Environment,
    limit: DescriptorLimit,
    signals: SignalFd,
    ranks: Ranks,
    records: profile::Records,
    branches: Branches,
    worlds: HashMap<WorldId, World>,
    watcher: HostWatcher,
    stdin: StdinPipe,
    buffer: Box<[u8]>,
    /// When to pass on the unfinished lines of each rank that has some.
    prompts: HashMap<usize, Instant>,
    /// Once the job is over, when to stop waiting for what lingers.
    linger_until: Option<Instant>,
    /// After a successful job, when to stop waiting for the ranks' pipes to close.
    release_at: Option<Instant>,
}

impl Node {
    /// A node on the host `details`. `proxy` is its id, or `None` for the root's own node.
    pub fn new(
        mut config: Config,
        secret: Secret,
        details: Host,
        proxy: Option<HostId>,
    ) -> Result<Self> {
        let (mut base_env, launcher) = (Environment::current(), &config.launcher);
        if proxy.is_some() {
            oxmpi_env::process::apply(&config.env.proxy_settings())?;
            config.env.inherited.retain(|name| !launcher.manages(name));
        }
        // This process has mpiexec's variables, which must not bypass -genvnone and -genvlist.
        if proxy.is_none() || !launcher.logs_in() {
            let is_login = |name: &_| LOGIN_VARIABLES.iter().any(|&login| login == name);
            base_env.retain(|name| is_login(name) || launcher.manages(name));
        }
        let (mut poller, signals) = (Poller::new()?, os::signals::divert()?);
        poller.watch(&signals, Source::Signals)?;
        Ok(Self {
            poller,
            outbox: VecDeque::new(),
            host: proxy,
            branches: Branches::new(secret, details.name.clone(), config.link_timeout),
            details,
            shares_stdin: false,
            singleton: None,
            parent: None,
            relay: None,
            config,
            base_env,
            limit: DescriptorLimit::raise()?,
            signals,
            ranks: Ranks::default(),
            records: Default::default(),
            worlds: HashMap::new(),
            watcher: HostWatcher::default(),
            stdin: StdinPipe::default(),
            buffer: vec![0; CHUNK].into(),
            prompts: HashMap::new(),
            linger_until: None,
            release_at: None,
        })
    }

    /// Whether the job is over here and below.
    pub fn is_done(&self) -> bool {
        let is_empty = self.ranks.len() == 0 && !self.branches.have_launchers();
        self.linger_until.is_some() && is_empty && self.branches.are_closed()
    }

    /// Passes `message` on to the branches that it concerns, and does this host's part.
    pub fn handle(&mut self, message: Down) -> Result<()> {
        if matches!(message, Down::Finish { .. } | Down::Kill) {
            self.branches.abandon_awaited();
            self.linger_until.get_or_insert(Instant::now() + LINGER);
        }
        self.branches.send(self.branches_for(&message), &message)?;
        match message {
            Down::Adopt(hosts) => {
                let (config, poller) = (&self.config, &mut self.poller);
                match self.branches.adopt(&hosts, config, poller, self.limit) {
                    Ok(notes) => self.outbox.extend(notes.into_iter().map(Up::Note)),
                    Err(error) => self.fail(error.context(format!("on {}", self.details.name))),
                }
            }
            Down::Launch(launch) => self.launch(launch),
            Down::Release(world, values) => {
                self.with_server(world, |server| Ok(server.release(values)?));
            }
            Down::Answer(host, id, answer) if self.host == Some(host) => {
                self.with_server(id.world, |server| Ok(server.answer(id.rank, answer)?));
            }
            Down::Stdin(host, bytes) if self.host == Some(host) => {
                self.stdin.push(&bytes);
                self.flush_stdin();
            }
            Down::Dead(world, ranks) => {
                let list = text::commas(&ranks);
                if let Some(state) = self.worlds.get_mut(&world) {
                    state.server.set(DEAD_RANKS_KEY, list.into());
                }
                self.ranks.signal(Signal::SIGUSR1, |id| id.world == world);
            }
            Down::Signal(number) => self.signal_ranks(Signal::try_from(number)?),
            Down::Ask(question) => self.watcher.ask(question, Instant::now()),
            Down::Cancel(world) => self.ranks.signal(Signal::SIGKILL, |id| id.world == world),
            Down::TellTime(host, asked) => self.tell_time(host, asked),
            Down::Finish { has_succeeded } => {
                let now = Instant::now();
                self.release_at = has_succeeded.then_some(now + release::RELEASE_DELAY);
                self.release_if_due(now);
            }
            Down::Kill => {
                self.release_at = None;
                self.signal_ranks(Signal::SIGKILL);
            }
            Down::Configure(..) | Down::Answer(..) | Down::Stdin(..) => {}
        }
        Ok(())
    }

    /// Signals the ranks of this host only.
    pub fn signal_ranks(&self, signal: Signal) {
        self.ranks.signal(signal, |_| true);
    }

    fn branches_for(&self, message: &Down) -> Vec<usize> {
        match message {
            Down::Configure(..) | Down::Adopt(_) => Vec::new(),
            Down::Answer(host, ..) | Down::Stdin(host, _) | Down::TellTime(host, _) => {
                self.branches.towards(*host).into_iter().collect()
            }
            Down::Launch(launch) => {
                let hosts = launch.job.hosts.iter();
                let branches = hosts.filter_map(|&host| self.branches.towards(host));
                Vec::from_iter(branches.collect::<std::collections::BTreeSet<_>>())
            }
            Down::Release(world, _) | Down::Dead(world, _) | Down::Cancel(world) => self
                .worlds
                .get(world)
                .map_or(Vec::new(), |world| world.fence.branches()),
            Down::Signal(_) | Down::Ask(_) | Down::Finish { .. } | Down::Kill => {
                (0..self.branches.len()).collect()
            }
        }
    }

    /// Waits for something to happen, at most until `deadline`, and handles it.
    /// Returns the signals that were sent to this process.
    pub fn poll(&mut self, deadline: Option<Instant>) -> Result<Vec<Signal>> {
        let timers = [
            deadline,
            self.linger_until,
            self.release_at.filter(|_| self.branches.are_closed()),
            self.branches.next_check,
            self.watcher.deadline(),
            self.prompts.values().min().copied(),
        ];
        let mut signals = Vec::new();
        for source in self.poller.wait(timers.into_iter().flatten().min())? {
            match source {
                Source::Owner | Source::Parent | Source::Relayed(_) => {}
                Source::Signals => signals = self.read_signals()?,
                Source::Pmi(key) => self.read_pmi(key),
                Source::PmiPort(world) => self.admit_ranks(world)?,
                Source::Sockets(key) => self.provide_socket(key),
                Source::Stdin => self.flush_stdin(),
                Source::Output(key, stream) => self.read_output(key, stream),
                Source::Branch(index) => self.read_branch(index),
                Source::BranchWritable(index) => self.branches.flush(index),
                Source::ProxyPort => {
                    let hosts = self.branches.admit(&mut self.poller)?;
                    self.outbox.extend(hosts.into_iter().map(Up::Ready));
                }
            }
        }
        self.run_timers(Instant::now());
        Ok(signals)
    }

    fn run_timers(&mut self, now: Instant) {
        self.branches.check(now);
        self.watch(now);
        self.release_if_due(now);
        // While output is paused, we are the cause of any delay, so no time limit may expire.
        let is_paused = self.poller.is_paused;
        let due: Vec<_> = self.prompts.extract_if(|_, at| *at <= now).collect();
        for (key, _) in due.into_iter().filter(|_| !is_paused) {
            for stream in STREAMS {
                self.pass_output(key, stream, |lines, _| lines.take_unfinished());
            }
        }
        let Some(until) = self.linger_until.filter(|&until| is_paused || until <= now) else {
            return;
        };
        self.linger_until = Some(until.max(now + LINGER));
        if !is_paused {
            if self.release_at.is_none() {
                for key in self.ranks.keys() {
                    self.drain_output(key);
                    self.ranks.retire(key, true);
                }
            }
            if self.branches.are_closed() {
                self.branches.kill_launchers();
            }
        }
    }

    fn read_signals(&mut self) -> Result<Vec<Signal>> {
        let mut signals = Vec::new();
        while let Some(info) = self.signals.read_signal()? {
            signals.push(Signal::try_from(info.ssi_signo as i32)?);
        }
        signals.retain(|&signal| signal != Signal::SIGCHLD);
        while let Some((pid, status)) = os::reap() {
            if !self.end_rank(pid, status)
                && let Err(error) = self.branches.reaped(pid, status)
            {
                self.fail(error);
            }
        }
        Ok(signals)
    }

    /// Reports the end of `pid`, and tells whether it was a rank.
    fn end_rank(&mut self, pid: Pid, status: i32) -> bool {
        let Some((key, id)) = self.ranks.reaped(pid) else {
            return false;
        };
        // The rank's last output and PMI requests must reach the root before the report of its exit.
        self.drain_output(key);
        self.read_pmi(key);
        self.ranks.get(key).map(|rank| rank.pmi.take());
        self.ranks.retire(key, false);
        let stage = (self.worlds.get_mut(&id.world)).map(|w| w.server.remove(id.rank));
        self.report_exit(id, status, stage.unwrap_or_default());
        true
    }

    fn read_branch(&mut self, index: usize) {
        let messages = match self.branches.receive(index, &mut self.poller) {
            Ok(messages) => messages,
            Err(error) => return self.fail(error),
        };
        let member = Member::Branch(index);
        for message in messages {
            match message {
                Up::Exited(id, ..) => {
                    self.outbox.push_back(message);
                    self.leave_fence(id.world, member);
                }
                Up::Fence(world, values) => {
                    self.worlds
                        .entry(world)
                        .and_modify(|w| w.fence.arrive(member, values));
                    self.check_fence(world);
                }
                other => self.outbox.push_back(other),
            }
        }
    }

    /// Tells the root that a rank of this host has ended.
    fn report_exit(&mut self, id: RankId, status: i32, stage: Stage) {
        let last_call = self.unwatch(id, status, stage);
        self.send_record(id, stage);
        self.outbox
            .push_back(Up::Exited(id, status, stage, last_call));
        self.leave_fence(id.world, Member::Rank(id.rank));
    }

    fn leave_fence(&mut self, world: WorldId, member: Member) {
        if let Some(state) = self.worlds.get_mut(&world) {
            state.fence.remove_rank(member);
        }
        self.check_fence(world);
    }

    fn check_fence(&mut self, world: WorldId) {
        let Some(fence) = self.worlds.get_mut(&world).map(|world| &mut world.fence) else {
            return;
        };
        if let Some(values) = fence.complete() {
            self.outbox.push_back(Up::Fence(world, values));
        } else if fence.is_deserted() {
            self.worlds.remove(&world);
        }
    }

    fn read_output(&mut self, key: usize, stream: Stream) {
        self.pass_output(key, stream, Lines::read);
        if (self.ranks.get(key)).is_some_and(|rank| rank.outputs[stream as usize].may_have_more) {
            self.poller.requeue(Source::Output(key, stream));
        }
        let is_unfinished = |rank: &mut ranks::Rank| rank.outputs.iter().any(Lines::has_unfinished);
        if self.config.show_prompts && self.ranks.get(key).is_some_and(is_unfinished) {
            self.prompts.insert(key, Instant::now() + PROMPT_DELAY);
        }
        self.ranks.retire(key, false);
    }

    fn drain_output(&mut self, key: usize) {
        for stream in STREAMS {
            self.pass_output(key, stream, Lines::drain);
        }
    }

    fn pass_output(
        &mut self,
        key: usize,
        stream: Stream,
        take: fn(&mut Lines, &mut [u8]) -> Vec<u8>,
    ) {
        if let Some(rank) = self.ranks.get(key) {
            let bytes = take(&mut rank.outputs[stream as usize], &mut self.buffer);
            if !bytes.is_empty() {
                self.outbox.push_back(Up::Output(rank.id, stream, bytes));
            }
        }
    }

    fn flush_stdin(&mut self) {
        if self.stdin.flush() {
            self.outbox.push_back(Up::StdinTaken);
        }
    }

    fn note(&mut self, text: String) {
        self.outbox.push_back(Up::Note(text));
    }

    fn fail(&mut self, error: anyhow::Error) {
        self.outbox.push_back(Up::Failed(format!("{error:#}")));
    }
}
