//! Gather and scatter across hosts. The leaders relay short blocks; long ones go directly between a
//! rank and the root.
//!
//! Only the root knows the lengths of uneven blocks. So the leaders relay a fixed-size *cell* for
//! each rank, which holds the block's length, and the block itself if it is short.

use std::ops::Range;

use oxmpi_datatype::Buffer;

use super::Levels;
use crate::area::LENGTH;
use crate::exchange::{self, Pending, deliver, wait_all};
use crate::movement::{self, down_tree, toward_root};
use crate::room::{read_length, write_length};
use crate::scratch::Scratch;
use crate::shape::{Tree, wrap};
use crate::tuning::{RADIX, RELAY_MAX, RELAY_RANKS, UNEVEN_RELAY_MAX, UNEVEN_RELAY_RANKS};
use crate::{Blocks, Exchange, Hosts};

/// Whether a group of this size on several hosts relays short, equal blocks through the leaders.
pub fn may_relay(ranks: usize) -> bool {
    ranks >= RELAY_RANKS
}

pub async fn gather(
    levels: &Levels<'_, impl Exchange>,
    send: Option<&Buffer>,
    receive: &Blocks,
    root: usize,
) {
    let (everyone, host) = (&levels.everyone, &levels.host);
    let Some(form) = Form::choose(levels, receive.gathered(send)) else {
        return movement::gather(everyone, send, receive, root).await;
    };
    let (at_root, mut pending) = (everyone.rank() == root, Pending::new());
    let own = Scratch::new(form.len());
    match send {
        Some(send) if at_root => deliver(everyone, root, send, &receive.get(root)),
        Some(send) => form.pack(send, own.all()),
        None => {}
    }
    let leader = levels.leader(root);
    if let Some(leaders) = levels.leaders(root) {
        let relay = Relay::new(levels.hosts, &leaders, root, form.len());
        movement::gather(host, Some(own.all()), &relay.node_blocks(), leader).await;
        toward_root(&leaders, relay.tree, |places| relay.parcel(places)).await;
        for from in (0..everyone.size()).filter(|&from| at_root && from != root) {
            let into = receive.get(from);
            match form.unpack(&relay.at_root(from)) {
                Some(block) => deliver(everyone, from, &block, &into),
                None => pending.push(everyone.receive(from, &into)),
            }
        }
    } else {
        movement::gather(host, Some(own.all()), &Blocks::absent(true), leader).await;
    }
    if let Some(send) = send.filter(|send| !at_root && form.leaves_out(send)) {
        pending.push(everyone.send(root, send));
    }
    wait_all(everyone, &mut pending).await;
}

pub async fn scatter(
    levels: &Levels<'_, impl Exchange>,
    send: &Blocks,
    receive: Option<&Buffer>,
    root: usize,
) {
    let (everyone, host) = (&levels.everyone, &levels.host);
    let (at_root, mut pending) = (everyone.rank() == root, Pending::new());
    let Some(form) = Form::choose(levels, send.scattered(receive, at_root)) else {
        return movement::scatter(everyone, send, receive, root).await;
    };
    let others = || (0..everyone.size()).filter(move |&to| at_root && to != root);
    let (own, leader) = (Scratch::new(form.len()), levels.leader(root));
    if let Some(leaders) = levels.leaders(root) {
        let relay = Relay::new(levels.hosts, &leaders, root, form.len());
        for to in others() {
            form.pack(&send.get(to), &relay.at_root(to));
        }
        down_tree(&leaders, relay.tree, |places| relay.parcel(places)).await;
        movement::scatter(host, &relay.node_blocks(), Some(own.all()), leader).await;
    } else {
        movement::scatter(host, &Blocks::absent(true), Some(own.all()), leader).await;
    }
    for to in others().filter(|&to| form.leaves_out(&send.get(to))) {
        pending.push(everyone.send(to, &send.get(to)));
    }
    // The root's receive buffer may lie in a block that it sends.
    wait_all(everyone, &mut pending).await;
    if let Some(receive) = receive {
        let block = match at_root {
            true => Some(send.get(root)),
            false => form.unpack(own.all()),
        };
        match block {
            Some(block) => deliver(everyone, root, &block, receive),
            None => exchange::receive(everyone, root, receive).await,
        }
    }
}

/// What is relayed for each rank.
#[derive(Clone, Copy)]
enum Form {
    /// The block, which has this length.
    Block(usize),
    Cell,
}

impl Form {
    /// Chooses what to relay, if anything. `block` is the length of the blocks, if they are all
    /// equal.
    fn choose(levels: &Levels<'_, impl Exchange>, block: Option<usize>) -> Option<Self> {
        let size = levels.everyone.size();
        match block {
            _ if !levels.spans_hosts() => None,
            Some(block) => (block <= RELAY_MAX && may_relay(size)).then_some(Self::Block(block)),
            None => (size >= UNEVEN_RELAY_RANKS).then_some(Self::Cell),
        }
    }

    fn len(self) -> usize {
        match self {
            Self::Block(len) => len,
            Self::Cell => LENGTH + UNEVEN_RELAY_MAX,
        }
    }

    /// Whether this block follows as a message of its own.
    fn leaves_out(self, block: &Buffer) -> bool {
        matches!(self, Self::Cell) && block.len() > UNEVEN_RELAY_MAX
    }

    fn pack(self, block: &Buffer, relayed: &Buffer) {
        if let Self::Block(_) = self {
            return relayed.copy_from(block);
        }
        write_length(relayed, block.len());
        if !self.leaves_out(block) {
            relayed.slice(LENGTH..self.len()).copy_from(block);
        }
    }

    /// The block, unless it was left out.
    fn unpack(self, relayed: &Buffer) -> Option<Buffer> {
        if let Self::Block(_) = self {
            return Some(relayed.clone());
        }
        let len = read_length(relayed);
        (len <= UNEVEN_RELAY_MAX).then(|| relayed.slice(LENGTH..LENGTH + len))
    }
}

/// What a leader holds for the ranks of its host, and of the hosts below it in a tree.
struct Relay<'a> {
    hosts: &'a Hosts,
    here: usize,
    tree: Tree,
    each: usize,
    scratch: Scratch,
}

impl<'a> Relay<'a> {
    fn new(hosts: &'a Hosts, leaders: &impl Exchange, root: usize, each: usize) -> Self {
        let (here, count) = (leaders.rank(), hosts.count());
        let long = each * hosts.starts()[count] > RELAY_MAX * count;
        let radix = if long {
            count.next_power_of_two()
        } else {
            RADIX
        };
        let tree = Tree::with_radix(leaders, hosts.host_of(root), radix);
        let scratch = Scratch::new(each * ranks_on(hosts, here, tree.subtree().len()));
        Self {
            hosts,
            here,
            tree,
            each,
            scratch,
        }
    }

    /// The part of the scratch buffer for a range of places in this subtree.
    fn parcel(&self, places: Range<usize>) -> Buffer {
        let offset =
            |place| self.each * ranks_on(self.hosts, self.here, place - self.tree.circle.place);
        self.scratch.slice(offset(places.start)..offset(places.end))
    }

    /// The parts for this host's ranks.
    fn node_blocks(&self) -> Blocks {
        let place = self.tree.circle.place;
        Blocks::Even {
            all: self.parcel(place..place + 1),
            block: self.each,
        }
    }

    /// The part for one rank, of those that the root holds.
    fn at_root(&self, rank: usize) -> Buffer {
        let starts = self.hosts.starts();
        let size = starts[self.hosts.count()];
        let position = self.hosts.position_of(rank);
        let start = wrap(position + size - starts[self.here], size) * self.each;
        self.scratch.slice(start..start + self.each)
    }
}

/// How many ranks are on `count` hosts, starting at host `first` and wrapping around.
fn ranks_on(hosts: &Hosts, first: usize, count: usize) -> usize {
    let (starts, end) = (hosts.starts(), first + count);
    starts[end.min(hosts.count())] - starts[first] + starts[end.saturating_sub(hosts.count())]
}
