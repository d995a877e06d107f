//! First-in, first-out linked lists ("chains") of numbered nodes, one for each envelope.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::Envelope;

/// A chain is circular, so the `previous` of its first node is its last.
#[derive(Clone, Copy, Default)]
struct Links {
    previous: u32,
    next: u32,
}

#[derive(Default)]
pub struct Chains {
    firsts: FxHashMap<Envelope, u32>,
    links: Vec<Links>,
}

impl Chains {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.firsts.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, key: Envelope, node: u32) {
        if self.links.len() <= node as usize {
            self.links.resize(node as usize + 1, Links::default());
        }
        let next = *self.firsts.entry(key).or_insert(node);
        let previous = if next == node {
            node
        } else {
            self.links[next as usize].previous
        };
        self.links[node as usize] = Links { previous, next };
        self.links[previous as usize].next = node;
        self.links[next as usize].previous = node;
    }

    /// Removes `node` from the chain of `key`, or the chain's oldest node if none is given, and
    /// returns it.
    #[inline(always)]
    pub fn remove(&mut self, key: Envelope, node: Option<u32>) -> Option<u32> {
        let Entry::Occupied(mut first) = self.firsts.entry(key) else {
            return None;
        };
        let node = node.unwrap_or(*first.get());
        let Links { previous, next } = self.links[node as usize];
        self.links[previous as usize].next = next;
        self.links[next as usize].previous = previous;
        if next == node {
            first.remove();
        } else if *first.get() == node {
            first.insert(next);
        }
        Some(node)
    }

    /// The chain of `key`, oldest first.
    pub fn iter(&self, key: Envelope) -> impl Iterator<Item = u32> {
        let first = self.firsts.get(&key).copied();
        std::iter::successors(first, move |&node| {
            Some(self.links[node as usize].next).filter(|&next| Some(next) != first)
        })
    }
}
