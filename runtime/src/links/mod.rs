//! How this process reaches the others: shared memory on its host, and networks beyond.

mod choice;
mod roster;

pub(crate) mod vendors;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use oxmpi_bootstrap::Bootstrap;
use oxmpi_ch3::Device;
use oxmpi_objects::group::{Group, Process, other_jobs};
use oxmpi_objects::state;
use oxmpi_process::member::Launcher;
use oxmpi_process::phase::ThreadLevel;
use oxmpi_process::{Result, abort, ensure, error};
use oxmpi_sys::doorbell::{Armed, Doorbell};
use oxmpi_sys::fd_watcher::FdWatcher;
use oxmpi_transport::{Directory, Fault, Networks, Observer, Opened, Peer, Switch, Wake};
use oxmpi_transport_shm::{Invitation, Segment, ShmLink};
use oxmpi_watch::NAP;
use parking_lot::Mutex;

use crate::engine::HasEngine;
use crate::job::{self, Job};
use crate::{comm, progress};
use choice::{Choice, Narrator, SHM};
use roster::{CARD_KEY, Roster};

pub use choice::{add_transport, transports};
pub use oxmpi_transport::{Card, Name};

pub(crate) type Link = Switch<ShmLink>;

/// Rank 0 publishes the job's random number, and whether it uses shared memory.
const JOB_KEY: &str = "job";

/// How often a sleeping rank polls its networks while it has no descriptor or thread to watch them.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Lets the quickest calls skip the lock in a job with no network.
static HAS_NETWORKS: AtomicBool = AtomicBool::new(false);

/// What a job keeps of its links outside the lock.
pub(crate) struct Links {
    roster: Arc<Roster>,
    choice: Choice,
    uses_shm: bool,
    /// The ranks that share this one's memory, in rising order.
    node_ranks: Vec<Peer>,
    pub bell: Bell,
    /// Rings the bell for the networks. It starts at the first sleep that needs it.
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

struct Herald(Narrator, Bell);

impl Observer for Herald {
    fn chose(&self, peer: &str, transport: &str) {
        self.0.say(&format!("{transport} is chosen for {peer}"));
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
    // Before the hand-off, which would wait for ever for a rank that disagrees.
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
    /// Opens the links that the job needs, and meets its other ranks at the launcher.
    pub fn connect(launcher: &Launcher, thread_level: ThreadLevel) -> Result<(Self, Link), Fault> {
        let (rank, hosts) = {
            let mut launcher = launcher.lock();
            (launcher.rank(), launcher.hosts()?)
        };
        let choice = Choice::read(rank, thread_level)?;
        let objection = choice.selection.objection(SHM);
        let uses_shm = objection.is_none();
        let is_intra_node =
            |&other: &Peer| other == rank || uses_shm && hosts[other] == hosts[rank];
        let node_ranks: Vec<_> = (0..hosts.len()).filter(is_intra_node).collect();
        choice.narrator.say(&match objection {
            Some(objection) => format!("{SHM} is not tried: {objection}"),
            None => format!(
                "{SHM} is chosen for the {} rank(s) of this host",
                node_ranks.len()
            ),
        });
        let inter_node_rank =
            (0..hosts.len()).find(|other| node_ranks.binary_search(other).is_err());
        let roster = Arc::new(Roster::new(launcher.clone(), rank, hosts));

        let mut opened = None;
        if let Some(inter_node_rank) = inter_node_rank {
            let (networks, card) = (choice.open(&roster)).map_err(|cause| {
                format!("rank {rank} has no link to rank {inter_node_rank}: {cause}")
            })?;
            launcher.lock().put(CARD_KEY, &card.encode())?;
            opened = Some(networks);
        } else {
            choice
                .narrator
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
            fd_watcher: Mutex::new(None),
        };
        if let Some(opened) = opened {
            links.start(opened, &mut link)?;
        }
        Ok((links, link))
    }

    fn start(&self, opened: Vec<Opened>, link: &mut Link) -> Result<(), Fault> {
        let observer = Box::new(Herald(self.choice.narrator, self.bell.clone()));
        let networks = Networks::start(opened, self.roster.clone(), self.roster.me, observer)?;
        link.replace_networks(Some(networks));
        HAS_NETWORKS.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Arms the networks. Returns how long a sleep may last, if that is limited.
    fn arm(&self) -> Result<Option<Duration>, Fault> {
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
                let bell = self.bell.clone();
                *fd_watcher = FdWatcher::start(move || bell.doorbell().ring()).ok();
            }
            match &*fd_watcher {
                Some(fd_watcher) => fd_watcher.watch(descriptor)?,
                None => limits.push(POLL_INTERVAL),
            }
        }
        Ok(limits.into_iter().min())
    }

    /// Sleeps until the doorbell rings or a network has work. It takes no longer than a [`NAP`],
    /// unless the bell `wake_request` can end it.
    pub fn sleep(&self, armed: Armed<'_>, wake_request: Option<Armed<'_>>) {
        let limit = HAS_NETWORKS.load(Ordering::Relaxed).then(|| self.arm());
        let limit = limit.and_then(|limit| limit.unwrap_or_else(|fault| fail(&fault)));
        if limit.is_some()
            || !wake_request.is_some_and(|wake_request| armed.sleep_with(wake_request))
        {
            armed.sleep_within(Some(limit.map_or(NAP, |limit| limit.min(NAP))));
        }
    }

    /// Closes the networks whose libraries have not ended by now.
    pub fn close_at_unload(&self) -> Result<()> {
        let networks = state::lock().engine()?.device.link().replace_networks(None);
        let Some(mut networks) = networks else {
            return Ok(());
        };
        networks.abandon_all_but(&self.choice.lasting());
        networks.close().map_err(|fault| error!(Other, "{fault}"))
    }

    /// Closes the networks, once what this rank has sent is safe.
    pub fn close(&self) -> Result<()> {
        crate::tools::performance::note_traffic();
        let networks = state::lock().engine()?.device.link().replace_networks(None);
        HAS_NETWORKS.store(false, Ordering::Relaxed);
        self.fd_watcher.lock().take();
        (networks.map_or(Ok(()), Networks::close)).map_err(|fault| error!(Other, "{fault}"))
    }
}

impl Job {
    /// Whether `process` is a rank of this job that shares memory with this one, or is this one.
    pub fn is_intra_node(&self, process: Process) -> bool {
        self.place_of(process).is_some()
    }

    /// Whether every rank of the job is on this node.
    #[inline]
    pub fn is_single_node(&self) -> bool {
        self.links.node_ranks.len() == self.size
    }

    /// The ranks that are on this node, in rising order.
    pub(crate) fn node_ranks(&self) -> &[usize] {
        &self.links.node_ranks
    }

    /// How many ranks the launcher put on this host, whether or not they share memory.
    pub(crate) fn ranks_on_host(&self) -> usize {
        let hosts = &self.links.roster.hosts;
        hosts
            .iter()
            .filter(|&&host| host == hosts[self.rank])
            .count()
    }

    /// The number of an intra-node process in the host's shared memory.
    pub(crate) fn place_of(&self, process: Process) -> Option<usize> {
        self.links.node_ranks.binary_search(&(process as Peer)).ok()
    }

    /// A number that ranks which are on the same node share, and on which all ranks agree. A process
    /// of another job has none.
    pub fn host_of(&self, process: Process) -> Option<u32> {
        let host = *self.links.roster.hosts.get(process as usize)?;
        Some(if self.links.uses_shm { host } else { process })
    }

    /// How many processes have a number: the job's ranks, and those that it has met and not forgotten.
    pub(crate) fn processes_known(&self) -> usize {
        self.links.roster.len()
    }

    /// What every process calls `process`.
    pub fn name_of(&self, process: Process) -> Name {
        self.links.roster.name(process as Peer)
    }

    /// The card of `process`. In a job on one host, only [`own_card`] and [`introduce`] file any.
    pub fn card_of(&self, process: Process) -> Result<Arc<Card>> {
        (self.links.roster.card(process as Peer)).map_err(|cause| error!(Other, "{cause}"))
    }
}

/// This process's card. A job on one host opens its networks only now.
pub fn own_card() -> Result<Arc<Card>> {
    let job = job::running()?;
    let (links, mut state) = (&job.links, state::lock());
    let link = state.engine()?.device.link();
    if link.networks().is_none() {
        let opened = links.choice.open(&links.roster);
        (opened.and_then(|(opened, _)| links.start(opened, link)))
            .map_err(|cause| error!(Other, "cannot reach other jobs: {cause}"))?;
        // Those asleep are watching no network.
        progress::wake_other_threads();
    }
    job.card_of(job.rank as Process)
}

/// Makes processes known, and returns their group. Each of two must know the other before either sends.
pub fn introduce(processes: Vec<(Name, Card)>) -> Result<Group> {
    own_card()?;
    let (roster, mut state) = (&job::running()?.links.roster, state::lock());
    let device = &mut state.engine()?.device;
    let known = processes.iter().filter_map(|&(name, _)| roster.find(name));
    // This keeps the numbers of those that are known already from going to the others.
    let _known = Group::new(known.map(|peer| peer as Process));
    let (mut members, mut searched) = (Vec::new(), 0);
    for (name, card) in processes {
        let peer = if let Some(peer) = roster.find(name) {
            roster.file(peer, card);
            peer
        } else if let Some(peer) = next_forgettable(roster, device, &mut searched) {
            roster.assign(peer, name, card);
            device.link().forget(peer);
            device.forget(peer);
            other_jobs::forget(peer as Process);
            peer
        } else {
            let (peer, limit) = (roster.len(), comm::MAX_PROCESSES);
            ensure!(
                peer < limit,
                NoMem,
                "{limit} processes are known, which is the limit; free the groups of the jobs \
                 that are no longer needed, and end their communicators with MPI_Comm_disconnect"
            );
            roster.assign(peer, name, card);
            device.reach(peer + 1);
            peer
        };
        members.push(peer as Process);
    }
    Ok(Group::new(members))
}

/// The next process after those `searched` that nothing uses, and from which nothing more can come.
fn next_forgettable(
    roster: &Roster,
    device: &mut Device<Link>,
    searched: &mut Process,
) -> Option<Peer> {
    // Higher numbers may be left from before `MPI_Finalize`, if a session has since joined anew.
    while let Some((process, may_send)) = other_jobs::next_unused(*searched)
        && (process as Peer) < roster.len()
    {
        *searched = process + 1;
        let peer = process as Peer;
        let (sent, received) = device.link().tallies()?;
        if may_send && sent.of(peer) + received.of(peer) == 0 {
            // Only the end of a link would show that it has left, and it has none.
            other_jobs::keep(process);
        } else if device.can_forget(peer) && device.link().networks()?.can_forget(peer) {
            return Some(peer);
        }
    }
    *searched = Process::MAX;
    None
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

/// Ends the job over a link's fault.
#[cold]
pub(crate) fn fail(fault: &Fault) -> ! {
    // If the peer has died, the launcher knows why, and its message should be the first.
    std::thread::sleep(Duration::from_millis(500));
    abort::fail(fault)
}
