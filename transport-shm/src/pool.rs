//! The chunks that carry long bodies.
//!
//! Writing to lines that one has just read is much faster than taking them from another core. So a
//! receiver keeps the chunk that it has read, uses it for its next send, and repays the sender with
//! its coldest chunk. Every rank therefore always owns [`CHUNKS`] chunks, free or lent.

use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable};
use oxmpi_transport::Peer;

use crate::atomic::{AtomicU32, Ordering};
use crate::segment::CHUNKS;

/// Where a body lies, and where its chunk is to be repaid.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Loan {
    pub chunk: u32,
    pub len: u16,
    pub offset: u8,
    pub ticket: u8,
}

/// A rank's words for repayments: zero, or one more than the number of a chunk.
pub type Tickets = [AtomicU32; CHUNKS];

pub struct Pool {
    owner: Peer,
    /// Coldest first.
    free: VecDeque<u32>,
    /// How many of the last of those we have read ourselves.
    warm: usize,
    /// One bit for each ticket that awaits repayment.
    lent: u64,
    borrowers: [Peer; CHUNKS],
}

impl Pool {
    pub fn new(me: Peer) -> Self {
        Self {
            free: (me * CHUNKS..(me + 1) * CHUNKS)
                .map(|number| number as u32)
                .collect(),
            owner: me,
            warm: 0,
            lent: 0,
            borrowers: [0; CHUNKS],
        }
    }

    pub fn owner(&self) -> Peer {
        self.owner
    }

    fn lent_tickets(&self) -> impl Iterator<Item = usize> + use<> {
        let lent = self.lent;
        (0..CHUNKS).filter(move |ticket| lent >> ticket & 1 != 0)
    }

    /// Whether a chunk is free, after collecting repayments if none was.
    #[inline]
    pub fn has_chunk(&mut self, mine: &Tickets) -> bool {
        if self.free.is_empty() {
            self.collect(mine);
        }
        !self.free.is_empty()
    }

    fn collect(&mut self, mine: &Tickets) {
        for ticket in self.lent_tickets() {
            if let Some(chunk) = mine[ticket].load(Ordering::Acquire).checked_sub(1) {
                mine[ticket].store(0, Ordering::Relaxed);
                self.lent &= !(1 << ticket);
                self.free.push_front(chunk);
            }
        }
    }

    /// Whether `peer` will repay a chunk once it polls.
    pub fn is_owed_by(&self, peer: Peer) -> bool {
        self.lent_tickets()
            .any(|ticket| self.borrowers[ticket] == peer)
    }

    /// Takes the warmest chunk and a ticket for it, after [`Self::has_chunk`].
    #[inline]
    pub fn lend(&mut self, to: Peer) -> (u32, u8) {
        let chunk = self.free.pop_back().expect("a chunk is free");
        self.warm = self.warm.saturating_sub(1);
        let ticket = self.lent.trailing_ones();
        self.lent |= 1 << ticket;
        self.borrowers[ticket as usize] = to;
        (chunk, ticket as u8)
    }

    /// Repays a loan whose body has been read.
    #[inline]
    pub fn repay(&mut self, loan: Loan, mine: &Tickets, lenders: &Tickets) {
        if self.warm == self.free.len() && self.lent != 0 {
            self.collect(mine);
        }
        self.warm = self.free.len().min(self.warm + 1);
        let repaid = match self.free.pop_front() {
            Some(coldest) => {
                self.free.push_back(loan.chunk);
                coldest
            }
            None => loan.chunk,
        };
        lenders[usize::from(loan.ticket)].store(repaid + 1, Ordering::Release);
    }
}
