//! Counts what is in the queues. The count is made on demand, so it adds no cost to a message.

use crate::Device;
use crate::endpoint::Place;
use crate::transfer::{Role, Stage};

/// What a device holds at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueCounts {
    /// Receives that have not matched.
    pub posted: usize,
    /// Messages that have not matched.
    pub unexpected: usize,
    /// The bytes buffered for unexpected messages, including those that a probe has claimed.
    pub unexpected_bytes: usize,
    /// The bytes kept that did not fit in their receives' buffers.
    pub excess_bytes: usize,
    /// How much of its pool the device has lent to senders.
    pub lent_bytes: usize,
    /// Sends that are not done.
    pub sending: usize,
    /// Sends that are waiting for a clear-to-send.
    pub awaiting_match: usize,
}

impl<L> Device<L> {
    /// Counts the transfers and unexpected messages, in time that grows with their number.
    pub fn queue_counts(&self) -> QueueCounts {
        let mut counts = QueueCounts {
            lent_bytes: self.endpoint.pool.lent as usize,
            excess_bytes: self.endpoint.transfers.excess.values().map(Vec::len).sum(),
            ..QueueCounts::default()
        };
        for (_, transfer) in self.endpoint.transfers.slots.iter() {
            let is_send = matches!(transfer.role, Role::Send { .. });
            counts.posted += usize::from(transfer.stage == Stage::Posted);
            counts.sending += usize::from(is_send && !transfer.is_over());
            counts.awaiting_match += usize::from(transfer.stage == Stage::AwaitingCts);
        }
        for (_, unexpected) in &self.endpoint.unexpected_messages {
            counts.unexpected += usize::from(unexpected.place == Place::Queued);
            counts.unexpected_bytes += unexpected.header.eager_len as usize;
        }
        counts
    }
}
