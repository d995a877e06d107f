//! Opening the transports that the user's settings allow.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use oxmpi_env::settings;
use oxmpi_process::phase::ThreadLevel;
use oxmpi_process::{Result, host};
use oxmpi_transport::{Card, Component, Fault, Opened, Peers, Selection, Setup, Threads};

use super::roster::{Roster, StopCheck};

oxmpi_env::settings! {
    /// The only transports to use, separated by commas.
    TRANSPORT_INCLUDE: String = "";
    /// Transports not to use, separated by commas. It counts only if no include list is given.
    TRANSPORT_EXCLUDE: String = "";
    /// Whether ranks say which transports they tried and chose.
    VERBOSE: bool = "0";
}

/// The transport within a host. It is no component, because its path is inlined.
pub const SHM: &str = "shm";

/// What a process can use beside shared memory.
pub struct Transports {
    /// The networks to choose from.
    pub networks: Vec<Arc<dyn Component>>,
    /// Tells a stopped peer from a dead one.
    pub stop_check: Box<dyn StopCheck>,
}

fn names(components: &[Arc<dyn Component>]) -> Vec<&'static str> {
    let networks = components.iter().map(|component| component.name());
    std::iter::once(SHM).chain(networks).collect()
}

/// Says what was tried, chosen and refused, if the user asked.
#[derive(Clone, Copy)]
pub(crate) struct VerboseLog {
    rank: usize,
    is_verbose: bool,
}

impl VerboseLog {
    pub fn say(self, what: &str) {
        if self.is_verbose {
            let line = format!("oxmpi: rank {}: {what}\n", self.rank);
            let _ = std::io::stderr().write_all(line.as_bytes());
        }
    }
}

/// The user's settings, read once.
pub(crate) struct Choice {
    components: Vec<Arc<dyn Component>>,
    pub selection: Selection,
    pub log: VerboseLog,
    threads: Threads,
    interface: Option<String>,
    timeout: Duration,
}

impl Choice {
    pub fn read(
        components: Vec<Arc<dyn Component>>,
        rank: usize,
        thread_level: ThreadLevel,
    ) -> Result<Self, Fault> {
        let (include, exclude) = (TRANSPORT_INCLUDE, TRANSPORT_EXCLUDE);
        let is_verbose = VERBOSE.get()?;
        Ok(Self {
            selection: Selection::new(&names(&components), &include.get()?, &exclude.get()?)?,
            components,
            log: VerboseLog { rank, is_verbose },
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
        let opened = (self.selection).open(&self.components, setup, |it| self.log.say(it))?;
        let host = host::name().map_err(|error| error.to_string())?;
        let card = Card {
            host: String::from_utf8_lossy(&host).into(),
            addresses: opened.iter().map(Opened::address).collect(),
        };
        Ok((opened, roster.file(roster.me, card)))
    }
}
