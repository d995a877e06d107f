//! Who the peers are, and where they can be reached.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use crate::{Fault, Peer};

/// A process's identity, which is the same in every process of every job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name {
    /// A random number that the ranks of one job share.
    pub job: u64,
    /// The rank in that job.
    pub rank: u32,
}

/// Where one [`Network`](crate::Network) of a process can be reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// The component's name.
    pub transport: String,
    /// The network's label.
    pub label: String,
    /// The address, in a form that only the transport understands.
    pub bytes: Vec<u8>,
}

/// A process's business card: its addresses. It may hold secrets, so it goes only to the job's own
/// processes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Card {
    /// The host's name, for messages.
    pub host: String,
    /// Best first.
    pub addresses: Vec<Address>,
}

impl Card {
    /// Encodes the card, to be sent to other processes.
    pub fn encode(&self) -> Vec<u8> {
        let addresses: Vec<_> = (self.addresses.iter())
            .map(|address| (&address.transport, &address.label, &address.bytes))
            .collect();
        postcard::to_stdvec(&(&self.host, addresses)).expect("any card can be encoded")
    }

    /// The reverse of [`Self::encode`].
    pub fn decode(bytes: &[u8]) -> Result<Self, Fault> {
        let (host, addresses): (_, Vec<_>) = postcard::from_bytes(bytes)
            .map_err(|_| "the network addresses that a rank has published are damaged")?;
        let address = |(transport, label, bytes)| Address {
            transport,
            label,
            bytes,
        };
        let addresses = addresses.into_iter().map(address).collect();
        Ok(Self { host, addresses })
    }

    /// Lists its transports, for an error message.
    pub(crate) fn transports(&self) -> String {
        let name = |it: &Address| match it.label.as_str() {
            "" => it.transport.clone(),
            label => format!("{} {label}", it.transport),
        };
        Vec::from_iter(self.addresses.iter().map(name)).join(", ")
    }

    /// Its entry for one network.
    pub fn address(&self, transport: &str, label: &str) -> Option<&Address> {
        (self.addresses.iter()).find(|it| it.transport == transport && it.label == label)
    }
}

/// What a process knows of its peers. Any thread may ask, and more peers may be added at any time.
pub trait Directory: Send + Sync {
    /// The card of `peer`. The first request may wait for the launcher.
    fn card(&self, peer: Peer) -> Result<Arc<Card>, Fault>;

    /// The name of `peer`.
    fn name(&self, peer: Peer) -> Name;

    /// The peer that has this name. A process is known here before it sends us anything.
    fn find(&self, name: Name) -> Option<Peer>;

    /// Whether `peer` is known to be on this host.
    fn is_intra_node(&self, peer: Peer) -> bool;

    /// Whether `peer` belongs to a job that this process has disconnected from, so that losing it
    /// is not an error.
    fn has_parted(&self, _peer: Peer) -> bool {
        false
    }

    /// Whether `peer` is known to be stopped, as in a debugger, so that its silence is not an
    /// error. It does not block: the first call only starts an inquiry, so call it a few times,
    /// well within `timeout`.
    fn is_stopped(&self, _peer: Peer, _timeout: Duration) -> bool {
        false
    }
}

/// The directory as one transport sees it, with all the methods of [`Directory`]. It can be read
/// from [`Network::start`](crate::Network::start) on.
#[derive(Clone)]
pub struct Peers {
    directory: Arc<dyn Directory>,
    transport: &'static str,
    me: Peer,
}

impl Deref for Peers {
    type Target = dyn Directory;

    fn deref(&self) -> &Self::Target {
        &*self.directory
    }
}

impl Peers {
    /// The view of `transport`, in the process that is peer `me`.
    pub fn new(directory: Arc<dyn Directory>, transport: &'static str, me: Peer) -> Self {
        Self {
            directory,
            transport,
            me,
        }
    }

    /// This process, whose number is its rank.
    pub fn me(&self) -> Peer {
        self.me
    }

    /// The address of the network of `peer` that has this label.
    pub fn address(&self, peer: Peer, label: &str) -> Result<Vec<u8>, Fault> {
        let card = self.directory.card(peer)?;
        match card.address(self.transport, label) {
            Some(address) => Ok(address.bytes.clone()),
            None => Err(format!("{} has no {} link", self.describe(peer), self.transport).into()),
        }
    }

    /// Describes a peer for an error message, as "rank 3 on host2".
    pub fn describe(&self, peer: Peer) -> String {
        let name = self.name(peer);
        let is_other_job = name.job != self.name(self.me).job;
        let job = if is_other_job { " of another job" } else { "" };
        let host = (self.directory.card(peer)).map(|card| format!(" on {}", card.host));
        format!("rank {}{job}{}", name.rank, host.unwrap_or_default())
    }

    /// The fault of a peer that has died, or whose link is cut. It names both hosts.
    pub fn lost(&self, peer: Peer, cause: impl std::fmt::Display) -> Fault {
        let (here, there) = (self.describe(self.me), self.describe(peer));
        format!(
            "the {} link from {here} to {there} is down: {cause}",
            self.transport
        )
        .into()
    }
}
