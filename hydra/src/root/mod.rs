//! The top of the tree of nodes. It writes the job's output, and decides when and how the job ends.

mod console;
mod libraries;
mod names;
mod plan;
mod profile;
mod proxies;
mod stdio;
mod watch;
mod worlds;

use std::collections::{BTreeMap, HashMap};
use std::io::{ErrorKind, IsTerminal, stdin};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{Signal, raise};

use crate::allocation::Scheduler;
use crate::credential::Secret;
use crate::hosts::{self, Host, HostId, Hosts};
use crate::link::MAX_BACKLOG;
use crate::node::{Node, SingletonRank};
use crate::options::Options;
use crate::os::signals;
use crate::pattern::Origin;
use crate::poller::Source;
use crate::protocol::{Down, RankId, Stream, Up};
use crate::text;
use console::Console;
use libraries::Libraries;
use names::Names;
use plan::Planner;
use profile::Profiler;
use proxies::Proxies;
use stdio::{Reader, Target, Writer};
use watch::Watch;
use worlds::World;

/// The status when the launcher, not a rank, is what failed.
pub const LAUNCH_FAILED: u8 = 255;

/// After a signal from the user has ended one rank, how long the others have to follow.
const GRACE: Duration = Duration::from_secs(5);

/// A signal this soon after the first is the same one: `timeout` signals its child, then its group.
const DUPLICATE_SIGNAL: Duration = Duration::from_millis(200);

/// After a kill, how long to wait for ranks and proxies that do not go.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// How long the last messages about a killed job may wait for their reader.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    /// Every rank has ended, and the last output is on its way.
    Finishing,
    /// The ranks have been killed. The instant is when to stop waiting for them.
    Killing(Instant),
}

struct Root {
    node: Node,
    console: Console,
    input: Option<Reader>,
    wake: Arc<EventFd>,
    planner: Planner,
    proxies: Proxies,
    names: Names,
    profiler: Option<Profiler>,
    watch: Watch,
    libraries: Libraries,
    /// The errors that ranks have got from `MPI_Finalize`.
    finalize_failures: HashMap<RankId, String>,
    /// Differs between jobs.
    name: String,
    worlds: Vec<World>,
    living: usize,
    phase: Phase,
    /// Set by the first failure.
    status: Option<u8>,
    started: Instant,
    timeout: Option<Duration>,
    /// When the user first asked, by a signal, for the job to end.
    interrupted: Option<Instant>,
    grace_until: Option<Instant>,
    /// Whether to leave even if nobody reads the remaining output.
    may_drop_output: bool,
    keep_survivors: bool,
    has_singleton: bool,
    /// The wait status of each rank, by host, if they are to be printed.
    statuses: Option<BTreeMap<HostId, BTreeMap<RankId, i32>>>,
}

/// Runs a job, and returns its exit status. A `singleton` takes the place of the first rank.
pub fn run(options: Options, singleton: Option<SingletonRank>) -> Result<u8> {
    let (mut config, own_name) = (options.config, options.own_name);
    let own_names: Vec<_> = own_name.into_iter().chain([hosts::own_name()?]).collect();
    let own_host = Host::new(own_names[0].clone());
    let (mut planner, plan) =
        Planner::new(options.layout, Hosts::new(own_names), options.sections)?;
    let spans_hosts = plan.hosts.iter().any(|&host| host != plan.hosts[0]);
    if config.launcher.starts_all_at_once() && spans_hosts {
        // Ranks outside the step would not be on its network.
        let allocation = Scheduler::Slurm.hosts(&config.env.inherited);
        planner.hosts.proxy_own(&allocation.unwrap_or_default());
    }
    config.show_prompts |= plan.hosts.len() == 1;
    let mut node = Node::new(config, Secret::random()?, own_host, None)?;
    // A rank is never in the terminal's foreground, so it cannot read one itself.
    node.shares_stdin = planner.hosts.own_id() == Some(plan.hosts[0]) && !stdin().is_terminal();
    let has_singleton = singleton.is_some();
    node.singleton = singleton;
    let flags = EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK;
    let wake = Arc::new(EventFd::from_flags(flags)?);
    node.poller.watch(&*wake, Source::Owner)?;
    let mut root = Root {
        console: Console::new(Writer::new(wake.clone()), options.output),
        input: None,
        watch: Watch::new(&mut node.poller)?,
        node,
        wake,
        planner,
        libraries: Libraries::new(options.checks, options.profile.is_some()),
        finalize_failures: HashMap::new(),
        profiler: options.profile.map(Profiler::new).transpose()?,
        proxies: Proxies::new(options.launch_timeout),
        names: options
            .name_server
            .map_or_else(|| Names::Own(Default::default()), Names::Server),
        name: format!("job-{:016x}", getrandom::u64()?),
        worlds: Vec::new(),
        living: 0,
        phase: Phase::Running,
        status: None,
        started: Instant::now(),
        timeout: options.timeout,
        interrupted: None,
        grace_until: None,
        may_drop_output: false,
        keep_survivors: options.keep_survivors,
        has_singleton,
        statuses: options.print_statuses.then(BTreeMap::new),
    };
    for warning in options.warnings {
        root.console.say(&format!("warning: {warning}"))?;
    }
    root.launch(plan, None, Vec::new())?;
    // This thread starts after the ranks: once there are two threads, each growth of the descriptor
    // table takes milliseconds.
    if !root.node.shares_stdin {
        root.input = Some(Reader::start(root.wake.clone())?);
    }
    root.supervise()?;
    root.report_unchecked()?;
    root.report_profile()?;
    Ok(root.status.unwrap_or(0))
}

impl Root {
    fn supervise(&mut self) -> Result<()> {
        loop {
            // Cleared before the threads' state is read, so that no wake-up is lost.
            let _ = self.wake.read();
            self.check_timers(Instant::now())?;
            if let Some(piece) = self.input.as_ref().and_then(Reader::take) {
                self.node
                    .handle(Down::Stdin(self.host_of(RankId::FIRST), piece))?;
            }
            while let Some(message) = self.node.outbox.pop_front() {
                self.handle(message)?;
            }
            self.run_detector(Instant::now())?;
            if self.living == 0 && self.phase == Phase::Running {
                self.phase = Phase::Finishing;
                let has_succeeded = self.status.is_none();
                self.node.handle(Down::Finish { has_succeeded })?;
            }
            if self.is_over()? {
                return Ok(());
            }
            self.node.poller.is_paused = self.console.writer.backlog() > MAX_BACKLOG;
            for signal in self.node.poll(self.deadline())? {
                self.on_signal(signal)?;
            }
        }
    }

    /// Waits until the messages that were printed after the job's end have been written.
    fn flush_last_messages(&mut self) -> Result<()> {
        if let Phase::Killing(until) = &mut self.phase {
            *until = Instant::now() + FLUSH_LIMIT;
        }
        self.supervise()
    }

    fn is_over(&mut self) -> Result<bool> {
        if self.node.is_done() {
            self.print_statuses()?;
        }
        // A write is known to have failed by the time that it leaves the backlog.
        let was_written = self.console.writer.backlog() == 0;
        self.check_writes()?;
        let is_written = was_written && self.console.writer.backlog() == 0;
        let now = Instant::now();
        if let Phase::Killing(until) = &mut self.phase {
            if !is_written && !self.may_drop_output {
                *until = now + KILL_TIMEOUT;
            } else if *until <= now {
                return Ok(true);
            }
        }
        Ok(is_written && self.node.is_done())
    }

    fn deadline(&self) -> Option<Instant> {
        let timers = match self.phase {
            Phase::Killing(until) => [Some(until), None],
            _ => [self.grace_until, self.proxies.deadline()],
        };
        let timeout = self.timeout.map(|limit| self.started + limit);
        let clocks = self.profiler.as_ref().and_then(|it| it.next_round);
        let watch = (self.watch.detector.deadline()).filter(|_| self.phase == Phase::Running);
        let others = [timeout, clocks, watch];
        timers.into_iter().chain(others).flatten().min()
    }

    fn check_timers(&mut self, now: Instant) -> Result<()> {
        if let Some(limit) = self.timeout.take_if(|limit| now - self.started >= *limit) {
            self.time_out(limit)?;
        }
        self.follow_clocks(now)?;
        if self.grace_until.take_if(|until| *until <= now).is_some() {
            self.kill()?;
        }
        if self.phase != Phase::Running {
            return Ok(());
        }
        match self.proxies.check(now, &self.planner.hosts) {
            Ok(report) => Ok(report.map_or(Ok(()), |report| self.console.say(&report))?),
            Err(error) => self.end(LAUNCH_FAILED, &error.to_string()),
        }
    }

    fn check_writes(&mut self) -> Result<()> {
        let Some((target, error)) = self.console.writer.failure() else {
            return Ok(());
        };
        let name = match target {
            // As for any command in a pipeline, this needs no message.
            _ if error.kind() == ErrorKind::BrokenPipe => {
                self.status.get_or_insert(128 + Signal::SIGPIPE as u8);
                return self.kill();
            }
            Target::Own(Stream::Out) => "stdout",
            Target::Own(Stream::Err) => "stderr",
            Target::File(path) => path,
        };
        self.end(LAUNCH_FAILED, &format!("cannot write to {name}: {error}"))
    }

    fn handle(&mut self, message: Up) -> Result<()> {
        let Some(message) = self.offer_to_profile(message)? else {
            return Ok(());
        };
        if let Up::Exited(id, status, ..) = message {
            self.living -= 1;
            let host = self.host_of(id);
            if let Some(statuses) = &mut self.statuses {
                statuses.entry(host).or_default().insert(id, status);
            }
        }
        match message {
            Up::Output(id, stream, bytes) => {
                let host = self.host_of(id);
                let host_name = &self.planner.hosts.get(host).name;
                let origin = Origin {
                    id,
                    host,
                    host_name,
                    seconds: self.started.elapsed().as_secs(),
                };
                self.console.print(&origin, stream, bytes)?;
            }
            Up::Note(text) => self.console.say(&text)?,
            Up::Report(id, report) => self.on_report(id, report)?,
            // Failures after a kill are caused by it, so they are not reported.
            _ if matches!(self.phase, Phase::Killing(_)) => {}
            Up::Ready(host) => self.proxies.ready(host),
            Up::Started(world, result) => self.on_started(world, result)?,
            Up::Joined(world) => self.on_joined(world)?,
            Up::Fence(world, _) if self.worlds[world].cancelled => {}
            Up::Fence(world, values) => self.node.handle(Down::Release(world, values))?,
            Up::Query(id, query) => self.on_query(id, query)?,
            Up::Abort(id, code, message) => self.on_abort(id, code, &message)?,
            Up::Exited(id, status, stage, call) => self.on_exit(id, status, stage, call)?,
            Up::Watch(update) => self.watch.detector.update(update),
            Up::StdinTaken => self.input.iter().for_each(Reader::read_more),
            Up::Failed(reason) => self.end(LAUNCH_FAILED, &reason)?,
            Up::Done { .. } | Up::Recorded(..) | Up::Time(..) => {}
        }
        Ok(())
    }

    fn on_signal(&mut self, signal: Signal) -> Result<()> {
        if signals::ENDING.contains(&signal) {
            self.may_drop_output = true;
            let is_repeat = match self.interrupted {
                Some(first) if first.elapsed() < DUPLICATE_SIGNAL => return Ok(()),
                first => first.is_some(),
            };
            self.interrupted.get_or_insert_with(Instant::now);
            let has_ranks_to_tell =
                self.phase == Phase::Running && self.proxies.deadline().is_none();
            if is_repeat || !has_ranks_to_tell {
                return self.end(128 + signal as u8, &format!("killing the job on {signal}"));
            }
            self.console.say(&format!(
                "passing {signal} to the ranks; a second one kills them"
            ))?;
        }
        self.node.handle(Down::Signal(signal as i32))?;
        if signal == Signal::SIGTSTP {
            raise(Signal::SIGSTOP)?;
        }
        Ok(())
    }

    fn start_grace(&mut self) {
        self.grace_until.get_or_insert(Instant::now() + GRACE);
    }

    /// If this is the job's first failure, reports it and makes `status` the job's.
    fn record(&mut self, status: u8, text: &str) -> Result<()> {
        if self.status.is_none() {
            self.status = Some(status);
            self.console.say(text)?;
        }
        Ok(())
    }

    /// Kills the job and says why, unless it has been killed already.
    fn end(&mut self, status: u8, text: &str) -> Result<()> {
        if !matches!(self.phase, Phase::Killing(_)) {
            self.status.get_or_insert(status);
            self.console.say(text)?;
        }
        self.kill()
    }

    fn kill(&mut self) -> Result<()> {
        if !matches!(self.phase, Phase::Killing(_)) {
            self.phase = Phase::Killing(Instant::now() + KILL_TIMEOUT);
            self.node.handle(Down::Kill)?;
        }
        Ok(())
    }

    fn print_statuses(&mut self) -> Result<()> {
        for (host, statuses) in self.statuses.take().unwrap_or_default() {
            let (name, list) = (
                &self.planner.hosts.get(host).name,
                text::commas(statuses.values()),
            );
            self.console
                .say(&format!("wait statuses on {name}: {list}"))?;
        }
        Ok(())
    }
}
