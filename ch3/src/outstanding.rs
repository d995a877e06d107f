//! Lists the incomplete transfers, for a report of a hang. The list is made on demand, and needs no
//! extra bookkeeping.

use oxmpi_transport::{Link, Peer};

use crate::endpoint::Place;
use crate::transfer::{OnCompletion, Role, Stage, Transfer};
use crate::{Device, Endpoint, Envelope, Id};

/// A send or a receive that has not ended.
#[derive(Clone, Copy, Debug)]
pub struct Outstanding {
    /// Which it is.
    pub id: Id,
    /// Its envelope, or a receive's pattern.
    pub envelope: Envelope,
    /// For a send: its destination, its length, and what it is waiting for.
    pub send: Option<(Peer, usize, WaitReason)>,
    /// The token that was given to [`Device::watch`].
    pub token: Option<u32>,
}

/// Why a send has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitReason {
    /// It is synchronous, and no receive has matched it.
    Match,
    /// It is too long to be sent eagerly.
    Length,
    /// It would be eager, but the receiver's pool is used up.
    Credit,
    /// The link has had no room for it.
    Room,
}

impl<L: Link<Endpoint>> Device<L> {
    /// The transfers that have not ended.
    pub fn outstanding(&self) -> impl Iterator<Item = Outstanding> {
        let transfers = self.endpoint.transfers.slots.iter();
        (transfers.filter(|(_, it)| !it.is_over())).map(|(key, transfer)| Outstanding {
            id: Id(key),
            envelope: transfer.envelope,
            send: self.wait_reason(transfer),
            token: match transfer.on_completion {
                OnCompletion::Report(token) => Some(token),
                _ => None,
            },
        })
    }

    fn wait_reason(&self, transfer: &Transfer) -> Option<(Peer, usize, WaitReason)> {
        let Role::Send { peer, awaits, .. } = transfer.role else {
            return None;
        };
        let reason = awaits.filter(|_| transfer.stage == Stage::AwaitingCts);
        let reason = reason.unwrap_or(WaitReason::Room);
        Some((peer as Peer, transfer.len, reason))
    }

    /// The sender and envelope of each message that no receive or probe has taken.
    pub fn unmatched(&self) -> impl Iterator<Item = (Peer, Envelope)> {
        let unexpected = self
            .endpoint
            .unexpected_messages
            .iter()
            .filter(|(_, it)| it.place == Place::Queued);
        unexpected.map(|(_, it)| (it.from, it.header.envelope))
    }

    /// Whether the link is moving a body, or a frame is queued for a peer for which `chosen`
    /// returns true.
    pub fn is_moving(&self, chosen: impl Fn(Peer) -> bool) -> bool {
        self.has_bodies() || self.endpoint.sending_to.iter().any(|&peer| chosen(peer))
    }
}
