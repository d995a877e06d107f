//! Telling a profiler about messages. An untapped device tests for a tap nowhere on a message's way:
//! a tap moves the thresholds of branches that are there anyway.

use oxmpi_datatype::Buffer;
use oxmpi_transport::{Link, Peer};

use crate::transfer::{Role, Sequel, Transfers};
use crate::{Completion, Device, Endpoint, Envelope, Id};

/// What a tap is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are plain")]
pub enum Tapped {
    /// A send has begun.
    Sent { to: Peer, context: u64, len: usize },
    /// A receive has matched, or a send that could not end at once has ended.
    Freed {
        peer: Peer,
        context: u64,
        is_receive: bool,
        /// Whether the poll that did it was for this very transfer.
        is_awaited: bool,
    },
}

/// Which sends leave the quick path, and where they go then.
pub(crate) struct Detour<L> {
    /// The credit that a send on the quick path must leave.
    pub reserve: i64,
    pub send: Sending<L>,
}

type Sending<L> = fn(&mut Device<L>, Peer, Envelope, u64, &Buffer, Completion) -> Option<Id>;

impl<L: Link<Endpoint>> Detour<L> {
    pub const UNTAPPED: Self = Self {
        reserve: 0,
        send: Device::send_at_length,
    };
    const TAPPED: Self = Self {
        reserve: i64::MAX,
        send: Device::send_tapped,
    };
}

impl<L: Link<Endpoint>> Device<L> {
    /// Has `tap` told of each message from now on. It runs inside the device's calls. Of a peer that
    /// [`Self::reach`] adds later, it hears only the sends.
    pub fn tap(&mut self, tap: fn(Tapped)) {
        self.endpoint.transfers.tap = Some(tap);
        self.detour = Detour::TAPPED;
        for connection in &mut self.endpoint.connections {
            connection.settle_at = i64::MIN;
        }
    }

    fn send_tapped(
        &mut self,
        to: Peer,
        envelope: Envelope,
        label: u64,
        data: &Buffer,
        until: Completion,
    ) -> Option<Id> {
        let (context, len) = (envelope.context, data.len());
        (self.endpoint.transfers.tap).inspect(|tap| tap(Tapped::Sent { to, context, len }));
        self.detour = Detour::UNTAPPED;
        let pending = self.send_labelled(to, envelope, label, data, until);
        self.detour = Detour::TAPPED;
        pending.inspect(|id| self.endpoint.transfers[id.0].sequel = Sequel::Tap)
    }
}

impl Transfers {
    /// Tells the tap, if there is one, that a receive has matched a message from `peer`.
    pub fn tap_match(&self, receive: u32, peer: Peer) {
        // A receive that was abandoned may be gone.
        if let Some(tap) = self.tap
            && self.slots.get(receive).is_some()
        {
            tap(self.freed(receive, peer));
        }
    }

    /// Tells the tap that a send has ended.
    pub fn tap_end(&self, send: u32) {
        if let (Some(tap), &Role::Send { peer, .. }) = (self.tap, &self[send].role) {
            tap(self.freed(send, peer as Peer));
        }
    }

    fn freed(&self, number: u32, peer: Peer) -> Tapped {
        Tapped::Freed {
            peer,
            context: self[number].envelope.context,
            is_receive: matches!(self[number].role, Role::Receive { .. }),
            is_awaited: self.awaited == Some(Id(number)),
        }
    }
}
