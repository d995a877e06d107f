//! The processes that this one knows: the ranks of its job, then any that it has been introduced to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use oxmpi_objects::group::other_jobs;
use oxmpi_process::Result;
use oxmpi_process::member::Launcher;
use oxmpi_transport::{Card, Directory, Fault, Name, Peer};
use parking_lot::RwLock;

pub(crate) const CARD_KEY: &str = "card";

/// Finds out whether a silent peer has only been stopped, as by a debugger. The networks then go on
/// waiting for it.
pub trait StopCheck: Send + Sync {
    /// Whether `peer` is known to be stopped. It does not block, and is asked repeatedly.
    fn is_stopped(
        &self,
        peer: Peer,
        card: Option<&Card>,
        is_intra_node: bool,
        timeout: Duration,
    ) -> bool;

    /// Is told that the number `peer` has gone to another process.
    fn forget(&self, peer: Peer);
}

#[derive(Default)]
struct Known {
    /// Those read or given so far.
    cards: BTreeMap<Peer, Arc<Card>>,
    /// By peer, from the end of the job on.
    outsiders: Vec<Name>,
    numbers: BTreeMap<Name, Peer>,
}

pub struct Roster {
    launcher: Launcher,
    pub(crate) me: Peer,
    /// By rank: the launcher's number for its host.
    pub(crate) hosts: Vec<u32>,
    /// Set once rank 0 has made it known.
    pub(crate) job: std::sync::OnceLock<u64>,
    known: RwLock<Known>,
    stop_check: Box<dyn StopCheck>,
}

impl Roster {
    pub(crate) fn new(
        launcher: Launcher,
        me: Peer,
        hosts: Vec<u32>,
        stop_check: Box<dyn StopCheck>,
    ) -> Self {
        Self {
            launcher,
            me,
            hosts,
            job: Default::default(),
            known: RwLock::default(),
            stop_check,
        }
    }

    pub(crate) fn file(&self, peer: Peer, card: Card) -> Arc<Card> {
        let mut known = self.known.write();
        known.cards.entry(peer).or_insert(card.into()).clone()
    }

    pub(crate) fn filed(&self, peer: Peer) -> Option<Arc<Card>> {
        self.known.read().cards.get(&peer).cloned()
    }

    /// How many of the job's ranks are on this host, and come before this one.
    pub fn host_rank(&self) -> usize {
        let earlier = self.hosts[..self.me].iter();
        earlier.filter(|&&host| host == self.hosts[self.me]).count()
    }

    /// How many peers have a number.
    pub(crate) fn len(&self) -> usize {
        self.hosts.len() + self.known.read().outsiders.len()
    }

    /// Gives a process the number `peer`, which is the next one or that of a process to be forgotten.
    /// The caller must hold the library's lock.
    pub(crate) fn assign(&self, peer: Peer, name: Name, card: Card) {
        self.stop_check.forget(peer);
        let known = &mut *self.known.write();
        match known.outsiders.get_mut(peer - self.hosts.len()) {
            Some(old) => _ = known.numbers.remove(&std::mem::replace(old, name)),
            None => known.outsiders.push(name),
        }
        known.numbers.insert(name, peer);
        known.cards.insert(peer, card.into());
    }
}

impl Directory for Roster {
    fn card(&self, peer: Peer) -> Result<Arc<Card>, Fault> {
        if let Some(card) = self.filed(peer) {
            return Ok(card);
        }
        let bytes = self.launcher.lock().get(peer, CARD_KEY)?;
        Ok(self.file(peer, Card::decode(&bytes)?))
    }

    fn name(&self, peer: Peer) -> Name {
        match peer.checked_sub(self.hosts.len()) {
            Some(outsider) => self.known.read().outsiders[outsider],
            None => Name {
                job: self.job.get().copied().unwrap_or_default(),
                rank: peer as u32,
            },
        }
    }

    fn find(&self, name: Name) -> Option<Peer> {
        if self.job.get() == Some(&name.job) {
            Some(name.rank as Peer).filter(|&rank| rank < self.hosts.len())
        } else {
            self.known.read().numbers.get(&name).copied()
        }
    }

    fn has_parted(&self, peer: Peer) -> bool {
        peer >= self.hosts.len() && !other_jobs::is_bound_to(peer as u32)
    }

    fn is_stopped(&self, peer: Peer, timeout: Duration) -> bool {
        let (card, is_intra_node) = (self.filed(peer), self.is_intra_node(peer));
        (self.stop_check).is_stopped(peer, card.as_deref(), is_intra_node, timeout)
    }

    fn is_intra_node(&self, peer: Peer) -> bool {
        match self.hosts.get(peer) {
            Some(&host) => host == self.hosts[self.me],
            None => (self.filed(peer).zip(self.filed(self.me)))
                .is_some_and(|(theirs, mine)| theirs.host == mine.host),
        }
    }
}
