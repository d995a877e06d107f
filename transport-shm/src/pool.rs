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
    cold: Vec<u32>,
    /// The chunks that we have read, oldest first, and how many bytes of each.
    warm: VecDeque<(u32, u16)>,
    /// One bit for each ticket that awaits repayment.
    lent: u64,
    borrowers: [Peer; CHUNKS],
}

impl Pool {
    pub fn new(me: Peer) -> Self {
        Self {
            cold: (me * CHUNKS..(me + 1) * CHUNKS)
                .map(|number| number as u32)
                .collect(),
            owner: me,
            warm: VecDeque::with_capacity(CHUNKS + 1),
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
        if self.cold.is_empty() && self.warm.is_empty() {
            self.collect(mine);
            return !self.cold.is_empty();
        }
        true
    }

    fn collect(&mut self, mine: &Tickets) {
        for ticket in self.lent_tickets() {
            if let Some(chunk) = mine[ticket].load(Ordering::Acquire).checked_sub(1) {
                mine[ticket].store(0, Ordering::Relaxed);
                self.lent &= !(1 << ticket);
                self.cold.push(chunk);
            }
        }
    }

    /// Whether `peer` will repay a chunk once it polls.
    pub fn is_owed_by(&self, peer: Peer) -> bool {
        self.lent_tickets()
            .any(|ticket| self.borrowers[ticket] == peer)
    }

    /// Takes the warmest chunk for `len` bytes, and a ticket for it, after [`Self::has_chunk`].
    #[inline]
    pub fn lend(&mut self, to: Peer, len: usize) -> (u32, u8) {
        let fitting = self
            .warm
            .iter()
            .rposition(|&(_, read)| usize::from(read) >= len);
        let warm = self
            .warm
            .remove(fitting.unwrap_or(self.warm.len().wrapping_sub(1)));
        let chunk = warm.map(|(chunk, _)| chunk).or_else(|| self.cold.pop());
        let chunk = chunk.expect("a chunk is free");
        let ticket = self.lent.trailing_ones();
        self.lent |= 1 << ticket;
        self.borrowers[ticket as usize] = to;
        (chunk, ticket as u8)
    }

    /// Repays a loan whose body has been read.
    #[inline]
    pub fn repay(&mut self, loan: Loan, mine: &Tickets, lenders: &Tickets) {
        if self.cold.is_empty() && self.lent != 0 {
            self.collect(mine);
        }
        self.warm.push_back((loan.chunk, loan.len));
        let repaid = self.cold.pop().or_else(|| Some(self.warm.pop_front()?.0));
        let repaid = repaid.expect("the loan's own chunk is there");
        lenders[usize::from(loan.ticket)].store(repaid + 1, Ordering::Release);
    }
}
