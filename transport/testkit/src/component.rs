//! Runs a component's networks side by side in one process.

use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use oxmpi_sys::fd_watcher::FdWatcher;
use oxmpi_transport::{
    Card, Component, Directory, Fault, Link, Name, Network, Opened, Peer, Peers, Sent, Setup,
    Threads, Wake,
};

use crate::bulk::conform_bulk;
use crate::conformance::{Checker, Subject, run};

/// A wake-up that takes longer than this has been lost.
const PATIENCE: Duration = Duration::from_secs(60);

/// The directory of ranks that are all in this process. Rank `r` says that it is on `host<r>`.
pub struct Roster(Vec<OnceLock<Arc<Card>>>);

impl Directory for Roster {
    fn card(&self, peer: Peer) -> Result<Arc<Card>, Fault> {
        let card = self.0.get(peer).and_then(OnceLock::get);
        Ok(card.ok_or("that card has not been published")?.clone())
    }

    fn name(&self, peer: Peer) -> Name {
        let rank = peer as u32;
        Name { job: 7, rank }
    }

    fn find(&self, name: Name) -> Option<Peer> {
        Some(name.rank as Peer).filter(|&peer| peer < self.0.len() && self.name(peer) == name)
    }

    fn is_intra_node(&self, _peer: Peer) -> bool {
        true
    }
}

fn setup(roster: &Arc<Roster>, transport: &'static str, me: Peer) -> Setup {
    Setup {
        host_rank: 0,
        peers: Peers::new(roster.clone(), transport, me),
        ranks: roster.0.len(),
        threads: Threads {
            of_program: true,
            of_library: true,
        },
        is_named: true,
        is_confined: true,
        interface: None,
        timeout: Duration::from_secs(30),
    }
}

/// Opens and starts the first network of `component` once for each of `ranks` ranks, confined to this
/// host. `adjust` may change what each is told.
pub fn open_ranks(
    component: &dyn Component,
    ranks: usize,
    adjust: impl Fn(&mut Setup),
) -> Result<Vec<Box<dyn Network>>, Fault> {
    let roster = Arc::new(Roster(vec![OnceLock::new(); ranks]));
    let transport = component.name();
    let open = |me: Peer| {
        let mut setup = setup(&roster, transport, me);
        adjust(&mut setup);
        let network = component.open(&setup)?.into_iter().next();
        let network = network.ok_or("the component gave no network")?;
        let opened = Opened { transport, network };
        roster.0[me].get_or_init(|| {
            Arc::new(Card {
                host: format!("host{me}"),
                addresses: vec![opened.address()],
            })
        });
        Ok(opened.network)
    };
    let networks: Vec<_> = (0..ranks).map(open).collect::<Result<_, Fault>>()?;
    // One may wait in its start for the others.
    std::thread::scope(|scope| {
        let start = |mut it: Box<dyn Network>| scope.spawn(move || it.start().map(|()| it));
        let starts: Vec<_> = networks.into_iter().map(start).collect();
        (starts
            .into_iter()
            .map(|start| start.join().expect("a start panicked")))
        .collect()
    })
}

/// Runs `ranks` ranks of `component`, each on a thread, with frames of every size between all pairs.
/// A rank with nothing to do sleeps until its network wakes it, and one that is done closes at once.
/// A network that has [`Bulk`](oxmpi_transport::Bulk) moves bodies first.
///
/// # Panics
/// If the component declines, or a network breaks a rule or loses a frame or a wake-up.
pub fn conform_component(component: &dyn Component, ranks: usize, seed: u64) {
    let mut networks = open_ranks(component, ranks, |_| {}).expect("the component opens");
    if ranks > 1 && networks[0].bulk().is_some() {
        conform_bulk(&mut networks, seed);
    }
    run(ranks, networks.into_iter().map(sleeper).enumerate(), seed);
}

/// One rank of [`conform_component`], for a library that allows only one in a process and needs no
/// cards. `barrier` returns once every rank has called it.
pub fn conform_rank(
    component: &dyn Component,
    me: Peer,
    ranks: usize,
    seed: u64,
    barrier: impl FnOnce(),
) {
    let roster = Arc::new(Roster(vec![OnceLock::new(); ranks]));
    let opened = component.open(&setup(&roster, component.name(), me));
    let mut network = opened.expect("the component opens").remove(0);
    barrier();
    network.start().expect("the network starts");
    run(ranks, std::iter::once((me, sleeper(network))), seed);
}

fn sleeper(network: Box<dyn Network>) -> Sleeper {
    let (alarm, alarms) = mpsc::channel();
    let fd_watcher = FdWatcher::start(move || _ = alarm.send(())).expect("a thread starts");
    Sleeper {
        network,
        fd_watcher,
        alarms,
    }
}

struct Sleeper {
    network: Box<dyn Network>,
    fd_watcher: FdWatcher,
    alarms: mpsc::Receiver<()>,
}

impl Link<Checker> for Sleeper {
    fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        self.network.try_send(to, head, body)
    }

    fn has_room(&mut self, to: Peer, len: usize) -> bool {
        self.network.has_room(to, len)
    }

    fn poll(&mut self, sink: &mut Checker) -> Result<bool, Fault> {
        self.network.poll(sink)
    }
}

impl Subject for Sleeper {
    const REACHES_ITSELF: bool = false;

    fn rest(&mut self) {
        let Wake::When { readable, within } = self.network.arm().expect("the network failed")
        else {
            return std::thread::yield_now();
        };
        if let Some(descriptor) = readable {
            self.fd_watcher.watch(descriptor).expect("it can be polled");
        }
        let woken = self.alarms.recv_timeout(within.unwrap_or(PATIENCE));
        assert!(
            woken.is_ok() || within.is_some(),
            "a frame or a wake-up was lost"
        );
    }

    fn close(mut self) {
        self.network.close().expect("the network closes");
    }
}
