//! Telling a profiler about messages. An untraced device tests for a trace hook nowhere on a message's way:
//! a trace hook moves the thresholds of branches that are there anyway.

use oxmpi_datatype::Buffer;
use oxmpi_transport::{Link, Peer};

use crate::transfer::{Role, Sequel, Transfers};
use crate::{Device, Endpoint, Envelope, Id, SendUntil};

/// What a trace hook is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are plain")]
pub enum TraceEvent {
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
pub(crate) struct SlowPath<L> {
    /// The credit that a send on the quick path must leave.
    pub reserve: i64,
    pub send: Sending<L>,
}

type Sending<L> = fn(&mut Device<L>, Peer, Envelope, u64, &Buffer, SendUntil) -> Option<Id>;

impl<L: Link<Endpoint>> SlowPath<L> {
    pub const UNTRACED: Self = Self {
        reserve: 0,
        send: Device::send_at_length,
    };
    const TRACED: Self = Self {
        reserve: i64::MAX,
        send: Device::send_traced,
    };
}

impl<L: Link<Endpoint>> Device<L> {
    /// Has `trace_hook` told of each message from now on. It runs inside the device's calls. Of a peer that
    /// [`Self::reach`] adds later, it hears only the sends.
    pub fn set_trace_hook(&mut self, trace_hook: fn(TraceEvent)) {
        self.endpoint.transfers.trace_hook = Some(trace_hook);
        self.slow_path = SlowPath::TRACED;
        for connection in &mut self.endpoint.connections {
            connection.settle_at = i64::MIN;
        }
    }

    fn send_traced(
        &mut self,
        to: Peer,
        envelope: Envelope,
        label: u64,
        data: &Buffer,
        until: SendUntil,
    ) -> Option<Id> {
        let (context, len) = (envelope.context, data.len());
        (self.endpoint.transfers.trace_hook)
            .inspect(|trace_hook| trace_hook(TraceEvent::Sent { to, context, len }));
        self.slow_path = SlowPath::UNTRACED;
        let pending = self.send_labelled(to, envelope, label, data, until);
        self.slow_path = SlowPath::TRACED;
        pending.inspect(|id| self.endpoint.transfers[id.0].sequel = Sequel::Trace)
    }
}

impl Transfers {
    /// Tells the trace hook, if there is one, that a receive has matched a message from `peer`.
    pub fn trace_match(&self, receive: u32, peer: Peer) {
        // A receive that was abandoned may be gone.
        if let Some(trace_hook) = self.trace_hook
            && self.slots.get(receive).is_some()
        {
            trace_hook(self.freed(receive, peer));
        }
    }

    /// Tells the trace hook that a send has ended.
    pub fn trace_end(&self, send: u32) {
        if let (Some(trace_hook), &Role::Send { peer, .. }) = (self.trace_hook, &self[send].role) {
            trace_hook(self.freed(send, peer as Peer));
        }
    }

    fn freed(&self, number: u32, peer: Peer) -> TraceEvent {
        TraceEvent::Freed {
            peer,
            context: self[number].envelope.context,
            is_receive: matches!(self[number].role, Role::Receive { .. }),
            is_awaited: self.awaited == Some(Id(number)),
        }
    }
}
