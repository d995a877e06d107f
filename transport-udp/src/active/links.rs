//! An endpoint's links: shared memory on its host, and UDP if the job reaches further.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use oxmpi_bootstrap::Bootstrap;
use oxmpi_sys::doorbell::{Armed, Doorbell};
use oxmpi_sys::fd_watcher::FdWatcher;
use oxmpi_transport::{
    Card, Directory, Fault, Name, Networks, Observer, Opened, Peer, Peers, Setup, Switch, Threads,
    Wake,
};
use oxmpi_transport_shm::{Segment, ShmLink};

use super::Options;
use crate::background::Shared;
use crate::network::{NAME, UdpNetwork};
use crate::statistics::Statistics;

/// Each rank publishes a random number, its segment's length, its use of shared memory, and its card.
const INTRODUCTION_KEY: &str = "am-hello";
type Introduction = (u64, usize, bool, Vec<u8>);

/// The kernel's timers could hold nothing much shorter or longer.
const TIMEOUTS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(24 * 60 * 60));

struct Roster {
    me: Peer,
    hosts: Vec<u32>,
    /// Rank 0's random number, and each rank's card.
    known: OnceLock<(u64, Vec<Arc<Card>>)>,
}

impl Directory for Roster {
    fn card(&self, peer: Peer) -> Result<Arc<Card>, Fault> {
        Ok(self.known.get().ok_or("no card has been read yet")?.1[peer].clone())
    }

    fn name(&self, peer: Peer) -> Name {
        Name {
            job: self.known.get().map_or(0, |(job, _)| *job),
            rank: peer as u32,
        }
    }

    fn find(&self, name: Name) -> Option<Peer> {
        Some(name.rank as Peer).filter(|&peer| peer < self.hosts.len() && self.name(peer) == name)
    }

    fn is_intra_node(&self, peer: Peer) -> bool {
        self.hosts[peer] == self.hosts[self.me]
    }
}

/// Only one thread uses an endpoint, so there is no other to notify.
struct Unobserved;

impl Observer for Unobserved {
    fn chose(&self, _peer: &str, _transport: &str) {}

    fn moved(&self) {}
}

/// What wakes this rank.
#[derive(Clone)]
pub struct Bell(Arc<Segment>, Peer);

impl Bell {
    pub fn doorbell(&self) -> &Doorbell {
        self.0.doorbell(self.1)
    }
}

pub struct Links {
    pub switch: Switch<ShmLink>,
    pub bell: Bell,
    /// `None` if shared memory reaches every rank.
    udp: Option<(Arc<Shared>, FdWatcher)>,
}

impl Links {
    /// Connects to the other ranks. Also returns the ranks on this node, and the length of each
    /// rank's segment.
    pub fn connect(
        launcher: &mut dyn Bootstrap,
        options: &Options,
    ) -> Result<(Self, Vec<Peer>, Vec<usize>), Fault> {
        let (me, ranks) = (launcher.rank(), launcher.size());
        let roster = Arc::new(Roster {
            me,
            hosts: launcher.hosts()?,
            known: OnceLock::new(),
        });
        let is_intra_node =
            |&rank: &Peer| rank == me || options.shared_memory && roster.is_intra_node(rank);
        let node_ranks: Vec<_> = (0..ranks).filter(is_intra_node).collect();
        let mut card = Card {
            host: nix::unistd::gethostname()?.to_string_lossy().into(),
            addresses: Vec::new(),
        };
        let mut udp = None;
        if node_ranks.len() < ranks {
            let network = Box::new(UdpNetwork::open(&Setup {
                host_rank: 0,
                peers: Peers::new(roster.clone(), NAME, me),
                ranks,
                threads: Threads {
                    of_program: true,
                    of_library: false,
                },
                is_named: true,
                is_confined: (0..ranks).all(|rank| roster.is_intra_node(rank)),
                interface: options.interface.clone(),
                timeout: options.timeout.clamp(TIMEOUTS.0, TIMEOUTS.1),
            })?);
            let (shared, transport) = (network.shared.clone(), NAME);
            let opened = Opened { transport, network };
            card.addresses.push(opened.address());
            udp = Some((shared, opened));
        }
        let (number, card) = (getrandom::u64()?, card.encode());
        let mine: Introduction = (number, options.segment, options.shared_memory, card);
        launcher.put(INTRODUCTION_KEY, &postcard::to_stdvec(&mine)?)?;
        launcher.barrier()?;

        let (mut job, mut segments, mut cards) = (None, Vec::new(), Vec::new());
        for rank in 0..ranks {
            let (number, segment, shared_memory, card): Introduction =
                postcard::from_bytes(&launcher.get(rank, INTRODUCTION_KEY)?)?;
            if shared_memory != options.shared_memory {
                let cause = format!("only one of ranks {me} and {rank} may use shared memory");
                return Err(cause.into());
            }
            job.get_or_insert(number);
            segments.push(segment);
            cards.push(Arc::new(Card::decode(&card)?));
        }
        let job = job.unwrap_or_default();
        roster.known.get_or_init(|| (job, cards));

        let shm = ShmLink::connect(launcher, &node_ranks)?;
        let place = node_ranks.partition_point(|&rank| rank < me);
        let bell = Bell(shm.segment().clone(), place);
        let mut links = Self {
            switch: Switch::new(shm, &node_ranks),
            bell: bell.clone(),
            udp: None,
        };
        if let Some((shared, opened)) = udp {
            let networks = Networks::start(vec![opened], roster, me, Box::new(Unobserved))?;
            links.switch.replace_networks(Some(networks));
            links.udp = Some((shared, FdWatcher::start(move || bell.doorbell().ring())?));
        }
        Ok((links, node_ranks, segments))
    }

    /// Sleeps until the bell rings or the network has news.
    pub fn sleep(&mut self, armed: Armed<'_>) -> Result<(), Fault> {
        if let Some((networks, (_, fd_watcher))) = self.switch.networks().zip(self.udp.as_ref()) {
            for wake in networks.arm() {
                match wake? {
                    Wake::When {
                        readable: Some(descriptor),
                        ..
                    } => fd_watcher.watch(descriptor)?,
                    _ => return Ok(()),
                }
            }
        }
        armed.sleep();
        Ok(())
    }

    pub fn add_counts(&self, statistics: &mut Statistics) {
        if let Some((shared, _)) = &self.udp {
            (statistics.calls, statistics.traffic) =
                shared.call(|state| state.station.statistics());
        }
    }

    pub fn close(mut self) -> Result<(), Fault> {
        self.switch
            .replace_networks(None)
            .map_or(Ok(()), Networks::close)
    }
}
