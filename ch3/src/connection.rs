//! The virtual connection to one peer.

use std::collections::VecDeque;

use crate::wire::Signal;

/// What an unexpected message takes in its receiver besides its bytes.
const BOOKKEEPING: usize = 128;

/// The credit that an eager part of `len` bytes costs.
#[inline(always)]
pub fn cost(len: usize) -> i64 {
    (len + BOOKKEEPING) as i64
}

/// Something that must go out in the order of the program's calls.
#[derive(Clone, Copy)]
pub enum Queued {
    Message(u32),
    Recall(u32),
    /// The place of a send that was cancelled before it had begun.
    Cancelled,
}

/// Where bytes that are arriving from the peer go.
#[derive(Clone, Copy)]
pub enum Filling {
    Receive(u32),
    Unexpected(u32),
}

#[derive(Default)]
pub struct Connection {
    /// The credit that each side starts with.
    pub allowance: i64,
    /// What we may still send unasked. Bare headers are always allowed, and can make it negative.
    pub credit: i64,
    /// Credit of the peer's that we have not yet returned.
    pub owed: i64,
    /// The cost of the peer's messages that are here and unexpected.
    pub held: i64,
    /// What the peer has from the pool, besides its allowance.
    pub lent: i64,
    /// How much we may owe before a match has to look into it.
    pub settle_at: i64,
    /// For the eager part of the last message opened.
    pub filling: Option<Filling>,
    /// The receive that the last frame's body went to, if that was past an eager part.
    pub resting: Option<u32>,
    /// The three queues go out in this order of priority.
    pub signals: VecDeque<Signal>,
    pub backlog: VecDeque<Queued>,
    pub cleared: VecDeque<u32>,
    /// How many entries have left the front of the backlog.
    dequeued: u64,
    /// Whether the peer is on the list of those with something queued.
    pub listed: bool,
}

impl Connection {
    pub fn new(allowance: i64) -> Self {
        Self {
            allowance,
            credit: allowance,
            settle_at: allowance / 4,
            ..Self::default()
        }
    }

    /// Where more of the last frame's body goes.
    pub fn target(&self) -> Option<Filling> {
        self.resting.map(Filling::Receive).or(self.filling)
    }

    /// The place of the next entry of the backlog, counted from the first that it ever had.
    pub fn next_place(&self) -> u64 {
        self.dequeued + self.backlog.len() as u64
    }

    pub fn dequeue(&mut self) {
        self.backlog.pop_front();
        self.dequeued += 1;
    }

    /// Takes an entry out of the backlog, and moves no other.
    pub fn cancel_at(&mut self, place: u64) {
        self.backlog[(place - self.dequeued) as usize] = Queued::Cancelled;
        while let Some(Queued::Cancelled) = self.backlog.back() {
            self.backlog.pop_back();
        }
    }

    pub fn has_queued(&self) -> bool {
        !(self.signals.is_empty() && self.backlog.is_empty() && self.cleared.is_empty())
    }
}
