//! The transports that there are, and opening those that the settings allow.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use oxmpi_env::settings;
use oxmpi_process::phase::{self, ThreadLevel};
use oxmpi_process::{Result, ensure, host};
use oxmpi_transport::{Card, Component, Fault, Opened, Peers, Selection, Setup, Threads};
use parking_lot::Mutex;

use super::roster::Roster;

/// The transport within a host. It is no component, because its path is inlined.
pub(super) const SHM: &str = "shm";

static ADDED: Mutex<Vec<Arc<dyn Component>>> = Mutex::new(Vec::new());

fn components() -> Vec<Arc<dyn Component>> {
    let mut all: Vec<Arc<dyn Component>> = vec![
        Arc::new(oxmpi_transport_tcp::Tcp),
        Arc::new(oxmpi_transport_udp::Udp),
    ];
    all.extend(super::vendors::components());
    all.extend(ADDED.lock().iter().cloned());
    all
}

fn names(components: &[Arc<dyn Component>]) -> Vec<&'static str> {
    let networks = components.iter().map(|component| component.name());
    std::iter::once(SHM).chain(networks).collect()
}

/// The name of every transport, open or not.
pub fn transports() -> Vec<&'static str> {
    names(&components())
}

/// Adds a transport to those that init chooses from. Every rank must add it.
pub fn add_transport(component: Arc<dyn Component>) -> Result<()> {
    let name = component.name();
    ensure!(
        !phase::is_initialized(),
        Other,
        "the transport {name} must be added before MPI is initialized"
    );
    ensure!(
        !transports().contains(&name),
        Arg,
        "there is a transport named {name} already"
    );
    ADDED.lock().push(component);
    Ok(())
}

/// Says what was tried, chosen and refused, if the user asked.
#[derive(Clone, Copy)]
pub(super) struct Narrator {
    rank: usize,
    is_verbose: bool,
}

impl Narrator {
    pub fn say(self, what: &str) {
        if self.is_verbose {
            let line = format!("oxmpi: rank {}: {what}\n", self.rank);
            let _ = std::io::stderr().write_all(line.as_bytes());
        }
    }
}

/// The user's settings, read once.
pub(super) struct Choice {
    components: Vec<Arc<dyn Component>>,
    pub selection: Selection,
    pub narrator: Narrator,
    threads: Threads,
    interface: Option<String>,
    timeout: Duration,
}

impl Choice {
    pub fn read(rank: usize, thread_level: ThreadLevel) -> Result<Self, Fault> {
        let components = components();
        let (include, exclude) = (settings::TRANSPORT_INCLUDE, settings::TRANSPORT_EXCLUDE);
        let is_verbose = settings::VERBOSE.get()?;
        Ok(Self {
            selection: Selection::new(&names(&components), &include.get()?, &exclude.get()?)?,
            components,
            narrator: Narrator { rank, is_verbose },
            threads: Threads {
                of_program: thread_level > ThreadLevel::Funneled,
                of_library: true,
            },
            interface: settings::IFACE.get()?,
            timeout: settings::link_timeout()?,
        })
    }

    /// The transports that can be closed while the process is being unloaded.
    pub fn lasting(&self) -> Vec<&'static str> {
        let lasting = (self.components.iter()).filter(|it| it.outlives_exit_handlers());
        lasting.map(|component| component.name()).collect()
    }

    /// Opens the networks, and files this process's card.
    pub fn open(&self, roster: &Arc<Roster>) -> Result<(Vec<Opened>, Arc<Card>), Fault> {
        let setup = |transport| Setup {
            peers: Peers::new(roster.clone(), transport, roster.me),
            ranks: roster.hosts.len(),
            threads: self.threads,
            is_named: self.selection.names(transport),
            is_confined: false,
            interface: self.interface.clone(),
            timeout: self.timeout,
        };
        let opened = (self.selection).open(&self.components, setup, |it| self.narrator.say(it))?;
        let host = host::name().map_err(|error| error.to_string())?;
        let card = Card {
            host: String::from_utf8_lossy(&host).into(),
            addresses: opened.iter().map(Opened::address).collect(),
        };
        Ok((opened, roster.file(roster.me, card)))
    }
}
