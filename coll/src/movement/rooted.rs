//! Gather and scatter.

use std::ops::Range;

use oxmpi_datatype::Buffer;

use super::{collect, distribute, down_tree, toward_root};
use crate::exchange::{self, deliver};
use crate::scratch::Scratch;
use crate::shape::Tree;
use crate::tuning::{ROOTED_TREE_MAX, ROOTED_TREE_RANKS};
use crate::{Blocks, Exchange};

/// Whether short blocks among so many ranks of one host go along a tree.
pub fn may_relay(ranks: usize, oversubscribed: bool) -> bool {
    ranks >= ROOTED_TREE_RANKS && !oversubscribed
}

pub async fn gather(x: &impl Exchange, send: Option<&Buffer>, receive: &Blocks, root: usize) {
    let at_root = x.rank() == root;
    if at_root && let Some(send) = send {
        deliver(x, root, send, &receive.get(root));
    }
    if let Some(relay) = Relay::choose(x, receive.gathered(send), root) {
        if !at_root && let Some(send) = send {
            relay.own().copy_from(send);
        }
        toward_root(x, relay.tree, |places| relay.blocks(places)).await;
        if at_root {
            relay.with_others(receive, |relayed, block| block.copy_from(relayed));
        }
    } else if at_root {
        collect(x, Some(root), |from| receive.get(from)).await;
    } else if let Some(send) = send {
        exchange::send(x, root, send).await;
    }
}

pub async fn scatter(x: &impl Exchange, send: &Blocks, receive: Option<&Buffer>, root: usize) {
    let at_root = x.rank() == root;
    if let Some(relay) = Relay::choose(x, send.scattered(receive, at_root), root) {
        if at_root {
            relay.with_others(send, |relayed, block| relayed.copy_from(block));
        }
        down_tree(x, relay.tree, |places| relay.blocks(places)).await;
        if !at_root && let Some(receive) = receive {
            receive.copy_from(&relay.own());
        }
    } else if at_root {
        distribute(x, Some(root), |to| send.get(to)).await;
    } else if let Some(receive) = receive {
        exchange::receive(x, root, receive).await;
    }
    if at_root && let Some(receive) = receive {
        deliver(x, root, &send.get(root), receive);
    }
}

/// The packed blocks of this rank's subtree.
struct Relay {
    tree: Tree,
    block: usize,
    scratch: Scratch,
}

impl Relay {
    /// A relay, if the blocks are small and many enough to travel along a tree.
    fn choose(x: &impl Exchange, block: Option<usize>, root: usize) -> Option<Self> {
        let block = block?;
        (block <= ROOTED_TREE_MAX && may_relay(x.size(), x.oversubscribed())).then(|| {
            let tree = Tree::new(x, root);
            Self {
                tree,
                block,
                scratch: Scratch::new(tree.subtree().len() * block),
            }
        })
    }

    fn blocks(&self, places: Range<usize>) -> Buffer {
        let offset = |place| (place - self.tree.circle.place) * self.block;
        self.scratch.slice(offset(places.start)..offset(places.end))
    }

    fn own(&self) -> Buffer {
        self.scratch.slice(0..self.block)
    }

    /// At the root, pairs every other rank's relayed block with its block in `all`.
    fn with_others(&self, all: &Blocks, copy: impl Fn(&Buffer, &Buffer)) {
        let circle = self.tree.circle;
        for place in 1..circle.size {
            copy(
                &self.blocks(place..place + 1),
                &all.get(circle.rank_at(place)),
            );
        }
    }
}
