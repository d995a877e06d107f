//! Opening the transports that the user's settings allow.

use std::io::Write;
use std::sync::{Arc, Once};
use std::time::Duration;

use oxmpi_env::settings;
use oxmpi_process::phase::ThreadLevel;
use oxmpi_process::{Result, host};
use oxmpi_transport::{
    Card, Component, Directory, Fault, Opened, Peers, Selection, Setup, Threads, Unopened,
};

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
            self.write(what);
        }
    }

    /// Warns that the job is slower than its hardware. A process does so once at most.
    pub fn warn_of_fallback(self, what: &str) {
        static WARNED: Once = Once::new();
        WARNED.call_once(|| self.write(&format!("warning: {what}")));
    }

    fn write(self, what: &str) {
        let line = format!("oxmpi: rank {}: {what}\n", self.rank);
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}

/// What [`Choice::open`] gives.
pub(crate) struct Opening {
    pub networks: Vec<Opened>,
    pub unopened: Vec<Unopened>,
    pub card: Arc<Card>,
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
    pub fn open(&self, roster: &Arc<Roster>) -> Result<Opening, Fault> {
        let setup = |transport| Setup {
            peers: Peers::new(roster.clone(), transport, roster.me),
            ranks: roster.hosts.len(),
            host_rank: roster.host_rank(),
            threads: self.threads,
            is_named: self.selection.names(transport),
            is_confined: false,
            interface: self.interface.clone(),
            timeout: self.timeout,
        };
        let (networks, unopened) =
            (self.selection).open(&self.components, setup, |it| self.log.say(it))?;
        let host = host::name().map_err(|error| error.to_string())?;
        let card = Card {
            host: String::from_utf8_lossy(&host).into(),
            addresses: networks.iter().map(Opened::address).collect(),
        };
        Ok(Opening {
            networks,
            unopened,
            card: roster.file(roster.me, card),
        })
    }

    /// Warns if this host's adapters are unused. Only a host's first rank speaks, and not even that one if
    /// rank 0 has no such network either. Rank 0's card must be there by now.
    pub fn warn_of_unopened(&self, unopened: &[Unopened], roster: &Roster) {
        let rank_0_has = |it: &Unopened| {
            roster
                .card(0)
                .is_ok_and(|card| card.address(it.transport, "").is_some())
        };
        if unopened.is_empty()
            || roster.host_rank() > 0
            || roster.me > 0 && !unopened.iter().any(rank_0_has)
        {
            return;
        }
        let causes = unopened
            .iter()
            .map(|it| format!("{} declined: {}; ", it.transport, it.cause));
        self.log.warn_of_fallback(&format!(
            "this host has a fabric adapter, but the job uses a slower network: {}install or mend the \
             vendor's library, or name the transport in OXMPI_TRANSPORT_EXCLUDE",
            String::from_iter(causes)
        ));
    }
}
