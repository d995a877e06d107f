//! The proxies directly below a node.

use std::collections::{HashMap, HashSet};
use std::io::{Write, stderr};
use std::net::{IpAddr, Ipv4Addr, Shutdown, TcpStream};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitStatus, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::listener::Listener;
use crate::credential::{Credential, Secret};
use crate::hosts::{self, Host, HostId};
use crate::launcher::{Kind, proxy_program};
use crate::link::{self, Backlog, Inbox, LinkTimeout};
use crate::os::{self, DescriptorLimit};
use crate::poller::{Poller, Source};
use crate::protocol::{Config, Down, Up};
use crate::text;

enum State {
    Awaited,
    Connected(TcpStream),
    Closed,
}

struct Branch {
    host: HostId,
    name: String,
    state: State,
    /// The ssh or srun that runs the proxy, until it is reaped. Several may share an srun.
    launcher: Option<Pid>,
    inbox: Inbox,
    /// Messages wait here for the proxy to connect, too.
    backlog: Backlog,
}

impl Branch {
    fn is_awaited(&self) -> bool {
        matches!(self.state, State::Awaited)
    }
}

pub struct Branches {
    all: Vec<Branch>,
    /// The branch that leads to each host below.
    routes: HashMap<HostId, usize>,
    /// Open only while a proxy is awaited.
    listener: Option<Listener>,
    secret: Secret,
    /// The name by which other hosts reach this one.
    own_name: String,
    link_timeout: LinkTimeout,
    /// When to look for silent branches, once there are any branches.
    pub next_check: Option<Instant>,
    /// The connections of the proxies that have ended and left a relay.
    pub relays: Vec<TcpStream>,
}

impl Branches {
    pub fn new(secret: Secret, own_name: String, link_timeout: LinkTimeout) -> Self {
        Self {
            all: Vec::new(),
            routes: HashMap::new(),
            listener: None,
            secret,
            own_name,
            link_timeout,
            next_check: None,
            relays: Vec::new(),
        }
    }

    /// If a check is due, shuts down the connections that have timed out. The next read reports each.
    pub fn check(&mut self, now: Instant) {
        if self.next_check.is_some_and(|at| at <= now) {
            self.next_check = Some(self.link_timeout.next_check());
            for branch in &self.all {
                if let State::Connected(stream) = &branch.state {
                    self.link_timeout.cut_if_silent(stream);
                }
            }
        }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn towards(&self, host: HostId) -> Option<usize> {
        self.routes.get(&host).copied()
    }

    pub fn are_closed(&self) -> bool {
        self.all
            .iter()
            .all(|branch| matches!(branch.state, State::Closed))
    }

    pub fn have_launchers(&self) -> bool {
        self.all.iter().any(|branch| branch.launcher.is_some())
    }

    /// Splits `hosts` into subtrees, and starts a proxy at the top of each. Returns notes for the user.
    pub fn adopt(
        &mut self,
        hosts: &[(HostId, Host)],
        config: &Config,
        poller: &mut Poller,
        limit: DescriptorLimit,
    ) -> Result<Vec<String>> {
        let address: Option<IpAddr> = match (&config.interface, config.launcher.kind) {
            (Some(name), _) => Some(hosts::interface_address(name)?),
            (None, Kind::Fork) => Some(Ipv4Addr::LOCALHOST.into()),
            (None, _) => None,
        };
        let ports = config.ports.as_ref();
        let listener = match self.listener.take() {
            Some(listener) => listener,
            None => Listener::open(address, ports, poller, Source::ProxyPort)?,
        };
        let port = self.listener.insert(listener).port;
        let parent = address.map_or(self.own_name.clone(), |address| address.to_string());
        let program = proxy_program()?;
        let mut notes = Vec::new();
        let at_once = config.launcher.starts_all_at_once();
        let width = if at_once { hosts.len() } else { config.width };
        let mut launcher = None;
        for subtree in hosts.chunks(hosts.len().div_ceil(width.max(1)).max(1)) {
            let ((id, host), below) = (&subtree[0], &subtree[1..]);
            if !at_once || launcher.is_none() {
                let credential = Credential {
                    host: *id,
                    parent: parent.clone(),
                    port,
                    secret: self.secret,
                };
                let started = if at_once { hosts } else { &subtree[..1] };
                let command = config.launcher.command(started, &program)?;
                if config.launcher.kind == Kind::Manual {
                    let name = &host.name;
                    notes.push(format!("on {name}, run {command:?} and type: {credential}"));
                } else {
                    notes.extend(config.verbose.then(|| format!("{parent} runs {command:?}")));
                    launcher = Some(run(command, &credential, config, limit)?);
                }
            }
            let mut backlog = Backlog::from(self.secret.welcome(*id));
            let configure = Down::Configure(config.clone().into(), host.clone());
            backlog.extend(link::frame(&configure)?);
            if !below.is_empty() {
                backlog.extend(link::frame(&Down::Adopt(below.into()))?);
            }
            self.routes
                .extend(subtree.iter().map(|&(id, _)| (id, self.all.len())));
            self.all.push(Branch {
                host: *id,
                name: host.name.clone(),
                state: State::Awaited,
                launcher,
                inbox: Inbox::default(),
                backlog,
            });
        }
        Ok(notes)
    }

    /// Accepts the proxies that prove the job's secret, drops other connections, and returns the new hosts.
    pub fn admit(&mut self, poller: &mut Poller) -> Result<Vec<HostId>> {
        let Some(listener) = &mut self.listener else {
            return Ok(Vec::new());
        };
        let mut ready = Vec::new();
        for (stream, line) in listener.admit(poller, self.all.len())? {
            if let Some(host) = self.secret.greeter(&line)
                && let Some(index) = self.towards(host)
                && let branch = &mut self.all[index]
                && branch.is_awaited()
                && branch.host == host
            {
                self.link_timeout.tune(&stream)?;
                self.next_check
                    .get_or_insert(self.link_timeout.next_check());
                poller.watch(&stream, Source::Branch(index))?;
                branch.state = State::Connected(stream);
                self.flush(index);
                ready.push(host);
            }
        }
        if !self.all.iter().any(Branch::is_awaited) {
            self.listener = None;
        }
        Ok(ready)
    }

    pub fn send(&mut self, to: Vec<usize>, message: &Down) -> Result<()> {
        if to.is_empty() {
            return Ok(());
        }
        let frame = link::frame(message)?;
        for index in to {
            self.all[index].backlog.extend(&frame);
            self.flush(index);
        }
        Ok(())
    }

    pub fn flush(&mut self, index: usize) {
        let branch = &mut self.all[index];
        if let State::Connected(stream) = &branch.state {
            // A broken connection is reported when it is next read.
            let _ = link::flush(&mut branch.backlog, stream);
        }
    }

    pub fn receive(&mut self, index: usize, poller: &mut Poller) -> Result<Vec<Up>> {
        let branch = &mut self.all[index];
        let State::Connected(stream) = &branch.state else {
            return Ok(Vec::new());
        };
        let mut received = branch.inbox.receive(stream);
        if branch.inbox.may_have_more {
            poller.requeue(Source::Branch(index));
        }
        let done = (received.as_mut().ok())
            .and_then(|messages| messages.pop_if(|up| matches!(up, Up::Done { .. })));
        if (received.is_err() || done.is_some())
            && let State::Connected(stream) = std::mem::replace(&mut branch.state, State::Closed)
            && let Some(Up::Done { has_relay: true }) = done
        {
            poller.forget(&stream)?;
            // This ends the proxy, as closing would.
            let _ = stream.shutdown(Shutdown::Write);
            self.relays.push(stream);
        }
        received
            .with_context(|| format!("lost the proxy on {}, from {}", branch.name, self.own_name))
    }

    /// Notes that `pid` was reaped. It is an error if it was a launcher that failed before its proxy connected.
    pub fn reaped(&mut self, pid: Pid, status: i32) -> Result<()> {
        let mut unstarted = Vec::new();
        for branch in self.all.iter_mut().filter(|it| it.launcher == Some(pid)) {
            branch.launcher = None;
            // One that succeeds may have left its proxy running in the background.
            if status != 0 && branch.is_awaited() {
                branch.state = State::Closed;
                unstarted.push(&*branch.name);
            }
        }
        if unstarted.is_empty() {
            return Ok(());
        }
        let status = ExitStatus::from_raw(status);
        let signal = status.signal().unwrap_or_default();
        let how = match status.code() {
            Some(code) => format!("exited with status {code}"),
            None => format!("was killed by {}", os::signals::describe(signal)),
        };
        let host = text::some_of(&unstarted);
        bail!("cannot start a proxy on {host}: the command that starts it, such as ssh, {how}")
    }

    /// Gives up on the proxies that have not connected.
    pub fn abandon_awaited(&mut self) {
        self.listener = None;
        let mut launchers = HashSet::new();
        for branch in self.all.iter_mut().filter(|it| it.is_awaited()) {
            branch.state = State::Closed;
            launchers.extend(branch.launcher);
        }
        for pid in launchers {
            // Unlike SIGKILL, this lets srun withdraw its step.
            let _ = kill(pid, Signal::SIGTERM);
        }
    }

    pub fn kill_launchers(&self) {
        for pid in self.all.iter().filter_map(|branch| branch.launcher) {
            let _ = kill(pid, Signal::SIGKILL);
        }
    }
}

/// Starts a launcher and hands it the credential.
fn run(
    mut command: std::process::Command,
    credential: &Credential,
    config: &Config,
    limit: DescriptorLimit,
) -> Result<Pid> {
    os::tie_to_this_process(&mut command, limit);
    // ssh stays in the foreground, where it can ask for a password.
    if !config.launcher.logs_in() {
        command.process_group(0);
    }
    let child = command.stdin(Stdio::piped()).stdout(stderr()).spawn();
    let mut child =
        child.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    // If it has ended already, its status will tell why.
    if let Some(mut pipe) = child.stdin.take() {
        let _ = pipe.write_all(format!("{credential}\n").as_bytes());
    }
    Ok(Pid::from_raw(child.id() as i32))
}
