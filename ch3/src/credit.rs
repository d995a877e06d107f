//! The receiver's side of flow control.
//!
//! Each sender has a fixed allowance. One that lacks the credit for an eager message sends it by
//! rendezvous, and says why. The receiver then buffers it anyway, and renews the sender's credit,
//! with a loan from a pool that all senders share. The loan is repaid as the messages are received, so
//! a sender that stops keeps none of the pool.

use std::collections::BTreeMap;

use oxmpi_transport::{Link, Peer};

use crate::connection::cost;
use crate::wire::Signal;
use crate::{Device, Endpoint};

/// The memory for unexpected messages beyond the senders' allowances.
#[derive(Default)]
pub struct Pool {
    size: i64,
    pub lent: i64,
    /// The unexpected messages whose senders are starved of credit, keyed by order of arrival.
    pub starved: BTreeMap<u64, u32>,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self {
            size: size as i64,
            ..Self::default()
        }
    }
}

impl Endpoint {
    /// Frees the credit of a message that cost `charge`. It goes back to the sender in batches.
    #[inline(always)]
    pub(crate) fn return_credit(&mut self, to: Peer, charge: i64, receive: Option<u32>) {
        let connection = &mut self.connections[to];
        connection.owed += charge;
        if connection.owed >= connection.return_at {
            self.settle(to, receive);
        }
    }

    /// As [`Self::return_credit`], for a message that was buffered as unexpected.
    #[inline(always)]
    pub(crate) fn release_credit(&mut self, to: Peer, charge: i64, receive: Option<u32>) {
        let connection = &mut self.connections[to];
        connection.held -= charge;
        let is_last_on_loan = connection.lent > 0 && connection.held == 0;
        self.return_credit(to, charge, receive);
        if is_last_on_loan {
            self.repay(to);
        }
    }

    #[inline(never)]
    fn settle(&mut self, to: Peer, receive: Option<u32>) {
        receive.inspect(|&receive| self.transfers.trace_match(receive, to));
        let connection = &self.connections[to];
        if connection.owed < connection.allowance / 4 {
            return;
        }
        if connection.lent > 0 {
            self.repay(to);
        }
        let bytes = std::mem::take(&mut self.connections[to].owed) as u32;
        if bytes > 0 {
            self.signal(to, Signal::Credit { bytes });
        }
    }

    /// Returns to the pool the part of the peer's loan that no unexpected message uses. It is
    /// deducted from the credit that we owe the peer.
    #[cold]
    fn repay(&mut self, peer: Peer) {
        let connection = &mut self.connections[peer];
        let repaid = (connection.lent - connection.held).clamp(0, connection.owed);
        connection.owed -= repaid;
        connection.lent -= repaid;
        self.pool.lent -= repaid;
        self.lend();
    }

    /// Buffers the messages of senders that are out of credit, oldest first, while the pool has
    /// room.
    #[cold]
    pub(crate) fn lend(&mut self) {
        while let Some(oldest) = self.pool.starved.first_entry() {
            let message = *oldest.get();
            let unexpected = &mut self.unexpected_messages[message as usize];
            let (from, rest) = (
                unexpected.from,
                cost(unexpected.header.len as usize) - unexpected.charge,
            );
            let room = self.pool.size - self.pool.lent - rest;
            if room < 0 {
                return;
            }
            oldest.remove();
            unexpected.charge += rest;
            let connection = &mut self.connections[from];
            // Move the messages that are already buffered onto the loan too, which frees the
            // sender's allowance for new ones.
            let mut renewed = (connection.held - connection.lent).min(room.min(i32::MAX.into()));
            if renewed < connection.allowance / 4 {
                renewed = 0;
            }
            connection.held += rest;
            connection.lent += rest + renewed;
            self.pool.lent += rest + renewed;
            if renewed > 0 {
                let bytes = renewed as u32;
                self.signal(from, Signal::Credit { bytes });
            }
            self.fetch(message);
        }
    }
}

impl<L: Link<Endpoint>> Device<L> {
    /// Whether a send to this rank waits only because the pool is used up.
    #[inline(always)]
    pub fn has_starved_sender(&self) -> bool {
        !self.endpoint.pool.starved.is_empty()
    }

    /// How many bytes the pool may lend in all.
    pub fn pool_size(&self) -> usize {
        self.endpoint.pool.size as usize
    }

    /// Enlarges the pool permanently, and lets the senders that were out of credit go on.
    pub fn grow_pool(&mut self, bytes: usize) {
        self.endpoint.pool.size += bytes as i64;
        self.endpoint.lend();
        self.flush();
    }

    /// A count that changes whenever a receive takes a message.
    pub fn messages_received(&self) -> u64 {
        self.endpoint.arrivals - self.endpoint.unexpected_messages.len() as u64
    }
}
