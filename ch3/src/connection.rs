//! The virtual connection to one peer.

use std::collections::VecDeque;

use crate::wire::Signal;

/// The memory that an unexpected message takes at its receiver, besides its bytes.
const BOOKKEEPING: usize = 128;

/// The credit that an eager part of `len` bytes costs.
#[inline(always)]
pub fn cost(len: usize) -> i64 {
    (len + BOOKKEEPING) as i64
}

/// An entry of the backlog, which goes out in the order of the program's calls.
#[derive(Clone, Copy)]
pub enum Queued {
    Message(u32),
    Cancel(u32),
    /// Stands in for a send that was cancelled before its header went out.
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
    /// How many bytes we may still send eagerly. A header alone may always be sent, so this can be
    /// negative.
    pub credit: i64,
    /// Credit that the peer has spent, and that we have freed but not yet returned.
    pub owed: i64,
    /// The credit taken up by the peer's unexpected messages here.
    pub held: i64,
    /// The credit that the peer has borrowed from the pool, on top of its allowance.
    pub lent: i64,
    /// Once `owed` reaches this, a match takes the slow path, which returns credit and calls the
    /// trace hook.
    pub return_at: i64,
    /// Where the eager part of the peer's latest message goes.
    pub filling: Option<Filling>,
    /// The receive that the last frame went to, if that frame carried rendezvous data.
    pub rendezvous_receive: Option<u32>,
    /// Control frames. They go out first, then the backlog, then the data of sends that have had
    /// their clear-to-send.
    pub signals: VecDeque<Signal>,
    pub backlog: VecDeque<Queued>,
    pub cleared: VecDeque<u32>,
    /// How many entries have left the front of the backlog.
    dequeued: u64,
    /// Whether the peer is in `Endpoint::sending_to`.
    pub listed: bool,
}

impl Connection {
    pub fn new(allowance: i64) -> Self {
        Self {
            allowance,
            credit: allowance,
            return_at: allowance / 4,
            ..Self::default()
        }
    }

    /// Where more of the last frame's body goes.
    pub fn target(&self) -> Option<Filling> {
        self.rendezvous_receive
            .map(Filling::Receive)
            .or(self.filling)
    }

    /// The position that the next entry of the backlog will have, counted from the first entry ever
    /// queued.
    pub fn next_place(&self) -> u64 {
        self.dequeued + self.backlog.len() as u64
    }

    pub fn dequeue(&mut self) {
        self.backlog.pop_front();
        self.dequeued += 1;
    }

    /// Cancels the backlog's entry at this position. The other entries keep theirs.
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
