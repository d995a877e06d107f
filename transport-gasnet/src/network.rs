//! The component, and the [`Network`] that it opens.

use oxmpi_transport::{Component, Fault, Network, Peer, Peers, Sent, Setup, Sink, Wake};

use crate::node::{LONGEST_NAP, Node};
use crate::packet::Rank;

const ONE_JOB: &str = "GASNet joins only the processes that were started together, so spawning \
                       and connecting need another transport";

/// The transport `gasnet`.
pub struct Gasnet;

impl Component for Gasnet {
    fn name(&self) -> &'static str {
        "gasnet"
    }

    fn priority(&self) -> u32 {
        25
    }

    /// It is collective, and GASNet stays loaded whatever happens: it has no way to stop.
    fn open(&self, setup: &Setup) -> Result<Vec<Box<dyn Network>>, Fault> {
        if Node::started().is_none() {
            if !setup.is_named {
                return Err("it is used only when it is named, or has started the job".into());
            }
            // A job that has already started opens networks only to connect to another job, and not
            // on every rank, which GASNet cannot do.
            let peers = &setup.peers;
            if peers.find(peers.name(peers.me())).is_some() {
                return Err(ONE_JOB.into());
            }
        }
        let node = Node::start()?;
        let (rank, size) = (setup.peers.me(), setup.ranks);
        if (node.rank as Peer, node.size as usize) != (rank, size) {
            let theirs = format!("GASNet's node {} of {}", node.rank, node.size);
            return Err(format!("rank {rank} of {size} is {theirs}, and they must agree").into());
        }
        if node.is_tied_to_thread() && setup.threads.of_program {
            let limit = "so the thread level can be at most MPI_THREAD_FUNNELED";
            return Err(format!("the application's GASNet is not a PAR build, {limit}").into());
        }
        let mut state = node.lock();
        state.is_finished = false;
        state.channel.open();
        let peers = setup.peers.clone();
        Ok(vec![Box::new(Link { node, peers })])
    }
}

struct Link {
    node: &'static Node,
    peers: Peers,
}

impl Link {
    /// The node of a peer. Asking for one of another job is a fault.
    fn node_of(&self, peer: Peer) -> Option<Rank> {
        if peer < self.node.size as usize {
            return Some(peer as Rank);
        }
        let cause = format!("cannot reach {}: {ONE_JOB}", self.peers.describe(peer));
        self.node.lock().fault.get_or_insert(cause);
        None
    }

    fn explain(&self, cause: Fault) -> Fault {
        let here = self.peers.describe(self.peers.me());
        format!("the gasnet network of {here} is down: {cause}").into()
    }
}

impl Network for Link {
    /// A rank is its own address.
    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        let Some(to) = self.node_of(to) else {
            return Sent::Busy;
        };
        let mut state = self.node.lock();
        if state.fault.is_some() {
            return Sent::Busy;
        }
        let sent = state.channel.send(to, head, body, self.node.packet);
        drop(state);
        self.node.drive();
        sent
    }

    fn has_room(&mut self, to: Peer, _len: usize) -> bool {
        (self.node_of(to)).is_some_and(|to| self.node.lock().channel.has_room(to))
    }

    fn is_flushed(&mut self, _to: Peer) -> bool {
        self.node.lock().is_flushed()
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> Result<bool, Fault> {
        let mut state = self.node.lock();
        let outcome = state.check().map(|()| state.channel.deliver(sink));
        drop(state);
        self.node.drive();
        outcome.map_err(|cause| self.explain(cause))
    }

    fn arm(&mut self) -> Result<Wake, Fault> {
        Ok(self.node.arm().map_or(Wake::Now, |bell| Wake::When {
            readable: Some(bell),
            within: self.node.is_guest().then_some(LONGEST_NAP),
        }))
    }

    /// GASNet goes on resending until the job ends, so it need only have been given the frames.
    fn close(&mut self) -> Result<(), Fault> {
        self.node.lock().channel.close();
        let handed_over = self.node.wait(|state| {
            state.is_finished = !state.channel.has_requests();
            state.is_finished.then_some(())
        });
        handed_over.map_err(|cause| self.explain(cause))
    }
}
