//! `mpiexec --proxy`: a node on another host, joined to its parent by a socket.

use std::collections::VecDeque;
use std::io::{BufRead, Read, Write, stdin};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::credential::Credential;
use crate::link::{self, Backlog, Inbox, MAX_BACKLOG};
use crate::node::Node;
use crate::poller::Source;
use crate::protocol::{Down, Up};

const MAX_CREDENTIAL: u64 = 1024;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A parent answers only after it has started its own ranks, which can be slow.
const WELCOME_TIMEOUT: Duration = Duration::from_secs(120);

/// The proxies of a step of Slurm all get one credential, and find their own hosts in `step_hosts`.
pub fn run(step_hosts: Option<&str>) -> Result<()> {
    let mut line = String::new();
    stdin().lock().take(MAX_CREDENTIAL).read_line(&mut line)?;
    let blame = || format!("proxy on {}", crate::hosts::own_name().unwrap_or_default());
    let mut credential: Credential = line.parse().with_context(blame)?;
    if let Some(hosts) = step_hosts {
        credential.host = crate::launcher::own_host_in(hosts).with_context(blame)?;
    }
    let stream = connect(&credential).with_context(blame)?;
    serve(&stream, &credential).with_context(blame)
}

fn connect(credential: &Credential) -> Result<TcpStream> {
    // Where the parent's name is unknown or leads elsewhere, ssh or srun knows where it called from.
    let callers = ["SSH_CONNECTION", "SLURM_LAUNCH_NODE_IPADDR"].map(std::env::var);
    let callers = callers.iter().flatten();
    let callers = callers.filter_map(|words| words.split_whitespace().next());
    let mut causes = Vec::new();
    for name in [&*credential.parent].into_iter().chain(callers) {
        match greet_any(name, credential) {
            Ok(stream) => return Ok(stream),
            Err(error) => causes.push(format!("{name}: {error}")),
        }
    }
    let (port, causes) = (credential.port, causes.join("; "));
    bail!(
        "cannot connect to mpiexec or its proxy on port {port} ({causes}); check the firewall, or try -iface or -localhost"
    )
}

fn greet_any(name: &str, credential: &Credential) -> Result<TcpStream> {
    let mut result = Err(anyhow!("it has no address"));
    for address in (name, credential.port).to_socket_addrs()? {
        let connect = || TcpStream::connect_timeout(&address, CONNECT_TIMEOUT);
        result = result.or_else(|_| greet(connect()?, credential));
    }
    result
}

fn greet(mut stream: TcpStream, credential: &Credential) -> Result<TcpStream> {
    stream.set_read_timeout(Some(WELCOME_TIMEOUT))?;
    stream.write_all(credential.secret.greeting(credential.host).as_bytes())?;
    let mut welcome = [0; _];
    stream
        .read_exact(&mut welcome)
        .context("it did not answer as mpiexec does")?;
    ensure!(
        credential.secret.is_welcome(credential.host, &welcome),
        "what listens there is not this job's mpiexec"
    );
    Ok(stream)
}

/// Runs until the parent closes the connection. Dropping the node kills any ranks that are left.
fn serve(stream: &TcpStream, credential: &Credential) -> Result<()> {
    let (mut inbox, mut backlog) = (Inbox::default(), Backlog::default());
    let mut orders = VecDeque::new();
    while orders.is_empty() {
        orders.extend(inbox.receive::<Down>(stream)?);
    }
    let Some(Down::Configure(config, host)) = orders.pop_front() else {
        bail!("the first message was not the configuration");
    };
    let link_timeout = config.link_timeout;
    let mut node = Node::new(*config, credential.secret, host, Some(credential.host))?;
    link_timeout.tune(stream)?;
    node.poller.watch(stream, Source::Parent)?;
    node.parent = Some(stream.try_clone()?);
    let mut said_done = false;
    loop {
        orders.drain(..).try_for_each(|order| node.handle(order))?;
        if !said_done && node.is_done() {
            said_done = true;
            let has_relay = node.relay.is_some();
            node.outbox.push_back(Up::Done { has_relay });
        }
        for message in node.outbox.drain(..) {
            backlog.extend(link::frame(&message)?);
        }
        if link::flush(&mut backlog, stream).is_err() {
            return Ok(());
        }
        node.poller.is_paused = backlog.len() > MAX_BACKLOG;
        for signal in node.poll(Some(link_timeout.next_check()))? {
            node.signal_ranks(signal);
        }
        link_timeout.cut_if_silent(stream);
        match inbox.receive::<Down>(stream) {
            Ok(more) => orders.extend(more),
            // Either the job is over, or the nodes above this one will report the lost connection.
            Err(_) => return Ok(()),
        }
        if inbox.may_have_more {
            node.poller.requeue(Source::Parent);
        }
    }
}
