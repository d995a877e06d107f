//! How this process reaches the others: shared memory on its host, and networks beyond.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use oxmpi_bootstrap::Bootstrap;
use oxmpi_objects::state;
use oxmpi_process::member::Launcher;
use oxmpi_process::phase::ThreadLevel;
use oxmpi_process::{Result, error};
use oxmpi_sys::doorbell::{Armed, Doorbell};
use oxmpi_sys::fd_watcher::FdWatcher;
use oxmpi_sys::progress::{self, Waker};
use oxmpi_transport::{Fault, Networks, Observer, Opened, Peer, Switch, Wake};
use oxmpi_transport_shm::{Invitation, Segment, ShmLink};
use parking_lot::Mutex;

use crate::engine::{HasEngine, Link, fail};
use choice::{Choice, VerboseLog};
use roster::{CARD_KEY, Roster};

mod choice;
pub(crate) mod roster;

pub use choice::{SHM, Transports};
pub use oxmpi_transport::{Card, Name};
pub use roster::StopCheck;

/// Rank 0 publishes the job's random number, and whether it uses shared memory.
const JOB_KEY: &str = "job";

/// How often a sleeping rank polls its networks while the progress thread cannot watch them.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Lets the quickest calls skip the lock in a job with no network.
static HAS_NETWORKS: AtomicBool = AtomicBool::new(false);

/// What a job keeps of its links outside the lock.
pub(crate) struct Links {
    pub roster: Arc<Roster>,
    pub choice: Choice,
    pub uses_shm: bool,
    /// The ranks that share this one's memory, in rising order.
    pub node_ranks: Vec<Peer>,
    pub bell: Bell,
    /// Wakes the engine's source on the progress thread.
    pub waker: Waker,
    /// Whether that source is to watch the networks, for the operations that the program has left pending.
    pub is_handed_over: Arc<AtomicBool>,
    /// Rings the doorbell when a network is readable. It starts at the first sleep that needs it.
    fd_watcher: Mutex<Option<FdWatcher>>,
}

/// This rank's place in its host's shared memory.
#[derive(Clone)]
pub(crate) struct Bell {
    pub segment: Arc<Segment>,
    pub place: Peer,
}

impl Bell {
    pub fn doorbell(&self) -> &Doorbell {
        self.segment.doorbell(self.place)
    }
}

/// Reports which network is chosen for each peer, and wakes this rank when a network has moved data.
struct LinkEvents(VerboseLog, Bell);

impl Observer for LinkEvents {
    fn chose(&self, peer: &str, transport: &str) {
        self.0.say(&format!("{transport} is chosen for {peer}"));
    }

    fn passed_over(&self, peer: &str, transport: &str, cause: &Fault) {
        let what = format!("{transport} cannot reach {peer}, so a slower network is used: {cause}");
        match self.1.place {
            0 => self.0.warn_of_fallback(&what),
            _ => self.0.say(&what),
        }
    }

    fn moved(&self) {
        self.1.doorbell().ring();
    }
}

/// Joins the host's shared memory, and learns the job's random number.
fn meet(
    launcher: &mut dyn Bootstrap,
    node_ranks: &[Peer],
    uses_shm: bool,
) -> Result<(ShmLink, u64), Fault> {
    let rank = launcher.rank();
    if rank == 0 {
        let number = getrandom::u64()?.to_le_bytes();
        launcher.put(JOB_KEY, &[&number[..], &[uses_shm.into()]].concat())?;
    }
    let invitation = Invitation::new(launcher, node_ranks)?;
    launcher.barrier()?;
    // This is checked before the shared memory is passed on, which would wait for ever for a rank that
    // does not use it.
    match launcher.get(0, JOB_KEY)?.split_first_chunk() {
        Some((&number, rest)) if rest == [uses_shm.into()] => {
            Ok((invitation.accept(launcher)?, u64::from_le_bytes(number)))
        }
        _ => Err(format!(
            "only one of ranks 0 and {rank} may use {SHM}; give every rank the same \
             OXMPI_TRANSPORT_INCLUDE and OXMPI_TRANSPORT_EXCLUDE"
        )
        .into()),
    }
}

impl Links {
    /// Opens the links that the job needs, and waits for its other ranks at the launcher's barrier.
    pub fn connect(
        launcher: &Launcher,
        transports: Transports,
        thread_level: ThreadLevel,
    ) -> Result<(Self, Link), Fault> {
        let (rank, hosts) = {
            let mut launcher = launcher.lock();
            (launcher.rank(), launcher.hosts()?)
        };
        let choice = Choice::read(transports.networks, rank, thread_level)?;
        let objection = choice.selection.objection(SHM);
        let uses_shm = objection.is_none();
        let is_intra_node =
            |&other: &Peer| other == rank || uses_shm && hosts[other] == hosts[rank];
        let node_ranks: Vec<_> = (0..hosts.len()).filter(is_intra_node).collect();
        choice.log.say(&match objection {
            Some(objection) => format!("{SHM} is not tried: {objection}"),
            None => format!(
                "{SHM} is chosen for the {} rank(s) of this host",
                node_ranks.len()
            ),
        });
        let inter_node_rank =
            (0..hosts.len()).find(|other| node_ranks.binary_search(other).is_err());
        let roster = Arc::new(Roster::new(
            launcher.clone(),
            rank,
            hosts,
            transports.stop_check,
        ));

        let mut opened = None;
        if let Some(inter_node_rank) = inter_node_rank {
            let opening = (choice.open(&roster)).map_err(|cause| {
                format!("rank {rank} has no link to rank {inter_node_rank}: {cause}")
            })?;
            launcher.lock().put(CARD_KEY, &opening.card.encode())?;
            opened = Some(opening);
        } else {
            choice
                .log
                .say("no network is tried: the job is on one host");
        }
        let (shm, number) = meet(&mut **launcher.lock(), &node_ranks, uses_shm)?;
        roster.job.get_or_init(|| number);

        let bell = Bell {
            segment: shm.segment().clone(),
            place: node_ranks.partition_point(|&other| other < rank),
        };
        let mut link = Switch::new(shm, &node_ranks);
        let links = Self {
            roster,
            choice,
            uses_shm,
            node_ranks,
            bell,
            waker: Waker::default(),
            is_handed_over: Arc::default(),
            fd_watcher: Mutex::new(None),
        };
        if let Some(opened) = opened {
            links
                .choice
                .warn_of_unopened(&opened.unopened, &links.roster);
            links.start(opened.networks, &mut link)?;
        }
        Ok((links, link))
    }

    pub fn start(&self, opened: Vec<Opened>, link: &mut Link) -> Result<(), Fault> {
        let observer = Box::new(LinkEvents(self.choice.log, self.bell.clone()));
        let networks = Networks::start(opened, self.roster.clone(), self.roster.me, observer)?;
        link.replace_networks(Some(networks));
        HAS_NETWORKS.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Has the networks ring the doorbell when they have work. Returns how long a sleep may last, if
    /// that is limited.
    pub fn arm(&self) -> Option<Duration> {
        let limit = has_networks().then(|| self.arm_networks())?;
        limit.unwrap_or_else(|fault| fail(&fault))
    }

    fn start_fd_watcher(&self) -> std::io::Result<FdWatcher> {
        let (bell, waker) = (self.bell.clone(), self.waker.clone());
        let is_handed_over = self.is_handed_over.clone();
        FdWatcher::start(move || {
            bell.doorbell().ring();
            if is_handed_over.load(Ordering::Relaxed) {
                waker.wake();
            }
        })
    }

    fn arm_networks(&self) -> Result<Option<Duration>, Fault> {
        let mut state = state::lock();
        let link = state.running_engine().map(|engine| engine.device.link());
        let mut limits = Vec::new();
        for wake in link
            .and_then(Link::networks)
            .into_iter()
            .flat_map(Networks::arm)
        {
            let Wake::When { readable, within } = wake? else {
                return Ok(Some(Duration::ZERO));
            };
            limits.extend(within);
            let Some(descriptor) = readable else { continue };
            let mut fd_watcher = self.fd_watcher.lock();
            if fd_watcher.is_none() {
                *fd_watcher = self.start_fd_watcher().ok();
            }
            match &*fd_watcher {
                Some(fd_watcher) => fd_watcher.watch(descriptor)?,
                None => limits.push(POLL_INTERVAL),
            }
        }
        Ok(limits.into_iter().min())
    }

    /// Sleeps until the doorbell rings or a network has work. It takes no longer than `limit`,
    /// unless the bell `wake_request` can end it.
    pub fn sleep(&self, armed: Armed<'_>, limit: Duration, wake_request: Option<Armed<'_>>) {
        let for_networks = self.arm();
        let limit = for_networks.map_or(limit, |it| it.min(limit));
        let wake_request = wake_request.filter(|_| for_networks.is_none());
        if !progress::drive_other_sources(limit.min(POLL_INTERVAL))
            && !wake_request.is_some_and(|wake_request| armed.sleep_with(wake_request))
        {
            armed.sleep_within(Some(limit));
        }
    }

    /// Closes the networks, once what this rank has sent is safe.
    pub fn close(&self) -> Result<()> {
        let networks = state::lock().engine()?.device.link().replace_networks(None);
        HAS_NETWORKS.store(false, Ordering::Relaxed);
        self.fd_watcher.lock().take();
        (networks.map_or(Ok(()), Networks::close)).map_err(|fault| error!(Other, "{fault}"))
    }
}

/// The name of each open transport, and how many bytes of data this process has sent by it.
pub fn traffic() -> Result<Vec<(&'static str, u64)>> {
    let mut state = state::lock();
    let link = state.engine()?.device.link();
    let mut traffic = vec![(SHM, link.intra_node_bytes())];
    for (transport, bytes) in link
        .networks()
        .iter()
        .flat_map(|networks| networks.traffic())
    {
        match traffic.last_mut() {
            Some((last, sum)) if *last == transport => *sum += bytes,
            _ => traffic.push((transport, bytes)),
        }
    }
    Ok(traffic)
}

/// Whether any network is open. It takes no lock.
#[inline(always)]
pub(crate) fn has_networks() -> bool {
    HAS_NETWORKS.load(Ordering::Relaxed)
}
