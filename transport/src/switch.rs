//! One link to every peer, made of a link within the host and the networks.

use crate::tally::{Counted, Tally};
use crate::{Bulk, Fault, Fill, Flow, Link, Networks, Peer, RemoteMemory, Sent, Sink, UNCUT};

/// Marks a peer that the intra-node link does not reach.
const INTER_NODE: u32 = u32::MAX;

/// Sends by the intra-node link `L` to the peers that it reaches, and by the networks to the
/// others. `L` is a type parameter so that its path is inlined. It numbers its own ranks from 0,
/// and those numbers are called *places*.
pub struct Switch<L> {
    intra_node: L,
    /// Each peer's place, up to the last intra-node peer.
    places: Box<[u32]>,
    /// The peer at each place.
    members: Box<[Peer]>,
    intra_node_bytes: u64,
    networks: Option<Box<Networks>>,
    /// What the networks have taken, and what they have delivered.
    sent: Tally,
    received: Tally,
}

impl<L> Switch<L> {
    /// A switch with no networks yet. `members` are the peers that `intra_node` reaches, in rising order.
    pub fn new(intra_node: L, members: &[Peer]) -> Self {
        let mut places = vec![INTER_NODE; members.last().map_or(0, |last| last + 1)];
        for (place, &peer) in members.iter().enumerate() {
            places[peer] = place as u32;
        }
        Self {
            intra_node,
            places: places.into(),
            members: members.into(),
            intra_node_bytes: 0,
            networks: None,
            sent: Tally::default(),
            received: Tally::default(),
        }
    }

    /// Replaces the networks, and returns the old ones. Without networks, a send to an inter-node
    /// peer panics.
    pub fn replace_networks(&mut self, networks: Option<Networks>) -> Option<Networks> {
        std::mem::replace(&mut self.networks, networks.map(Box::new)).map(|old| *old)
    }

    /// The link within the host.
    #[inline(always)]
    pub fn intra_node(&self) -> &L {
        &self.intra_node
    }

    /// The networks, if there are any.
    #[inline(always)]
    pub fn networks(&mut self) -> Option<&mut Networks> {
        self.networks.as_deref_mut()
    }

    /// The bytes of the bodies that the intra-node link has taken.
    pub fn intra_node_bytes(&self) -> u64 {
        self.intra_node_bytes
    }

    /// What the networks have taken and delivered, if there are any.
    pub fn tallies(&self) -> Option<(&Tally, &Tally)> {
        (self.networks.is_some()).then_some((&self.sent, &self.received))
    }

    /// As [`Network::forget`](crate::Network::forget), after [`Networks::can_forget`].
    pub fn forget(&mut self, peer: Peer) {
        self.inter_node().forget(peer);
        self.sent.forget(peer);
        self.received.forget(peer);
    }

    #[inline(never)]
    fn try_send_inter_node(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        let sent = self.inter_node().try_send(to, head, body);
        if let Sent::Took(len) = sent {
            self.sent.add(to, 1 + len);
        }
        sent
    }

    #[inline(always)]
    fn place(&self, peer: Peer) -> Option<Peer> {
        let place = *self.places.get(peer)?;
        (place != INTER_NODE).then_some(place as Peer)
    }

    #[inline(always)]
    fn inter_node(&mut self) -> &mut Networks {
        self.networks().expect("an inter-node peer needs a network")
    }
}

/// The sink that a [`Switch`] gives its intra-node link. It turns places into peers.
pub struct ByPlace<'a, S> {
    sink: &'a mut S,
    members: &'a [Peer],
}

impl<S: Sink> Sink for ByPlace<'_, S> {
    #[inline(always)]
    fn deliver(&mut self, from: Peer, head: &[u8], body: &[u8]) -> Flow {
        self.sink.deliver(self.members[from], head, body)
    }

    fn extend(&mut self, from: Peer, part: &[u8]) -> Flow {
        self.sink.extend(self.members[from], part)
    }

    #[inline(always)]
    fn can_wait(&mut self, head: &[u8]) -> bool {
        self.sink.can_wait(head)
    }
}

impl<S: Sink, L: for<'a> Link<ByPlace<'a, S>>> Link<S> for Switch<L> {
    #[inline(always)]
    fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        let Some(place) = self.place(to) else {
            return self.try_send_inter_node(to, head, body);
        };
        let sent = self.intra_node.try_send(place, head, body);
        if let Sent::Took(len) = sent {
            self.intra_node_bytes += len as u64;
        }
        sent
    }

    #[inline(always)]
    fn try_fill(&mut self, to: Peer, head: &[u8], len: usize, fill: Fill<'_>) -> bool {
        let is_sent =
            (self.place(to)).is_some_and(|place| self.intra_node.try_fill(place, head, len, fill));
        self.intra_node_bytes += if is_sent { len as u64 } else { 0 };
        is_sent
    }

    #[inline(always)]
    fn uncut(&self, to: Peer) -> usize {
        self.place(to)
            .map_or(UNCUT, |place| self.intra_node.uncut(place))
    }

    fn has_room(&mut self, to: Peer, len: usize) -> bool {
        match self.place(to) {
            Some(place) => self.intra_node.has_room(place, len),
            None => self.inter_node().has_room(to, len),
        }
    }

    #[inline(always)]
    fn is_blocked(&mut self, to: Peer) -> bool {
        self.networks().is_some_and(|it| it.is_blocked(to))
    }

    #[inline(always)]
    fn poll(&mut self, sink: &mut S) -> Result<bool, Fault> {
        let members = &self.members;
        let mut any = self.intra_node.poll(&mut ByPlace { sink, members })?;
        if let Some(networks) = &mut self.networks {
            any |= networks.poll(&mut Counted(sink, &mut self.received), members.len() > 1)?;
        }
        Ok(any)
    }

    fn bulk(&mut self, peer: Peer) -> Option<&mut dyn Bulk> {
        match self.place(peer) {
            Some(_) => None,
            None => self.inter_node().bulk(peer),
        }
    }

    fn remote_memory(&mut self, peer: Peer) -> Option<&mut dyn RemoteMemory> {
        match self.place(peer) {
            Some(_) => None,
            None => Some(self.inter_node().remote_memory_of(peer)?.1),
        }
    }
}
