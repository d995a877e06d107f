//! Tells a profiler about messages. Without a trace hook, a message's path has no test for one:
//! setting the hook changes the thresholds of existing branches, so that they take the slow path.

use oxmpi_datatype::Buffer;
use oxmpi_transport::{Link, Peer};

use crate::transfer::{OnCompletion, Role, Transfers};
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
        /// Whether the caller of the poll was waiting for this transfer.
        is_awaited: bool,
    },
}

/// Decides which sends leave the fast path, and which function handles them.
pub(crate) struct SlowPath<L> {
    /// The credit that a send on the fast path must leave unspent. While tracing it is the maximum,
    /// so that no send qualifies.
    pub reserve: i64,
    pub send: Sending<L>,
}

type Sending<L> = fn(&mut Device<L>, Peer, Envelope, u64, &Buffer, SendUntil) -> Option<Id>;

impl<L: Link<Endpoint>> SlowPath<L> {
    pub const UNTRACED: Self = Self {
        reserve: 0,
        send: Device::send_slow,
    };
    const TRACED: Self = Self {
        reserve: i64::MAX,
        send: Device::send_traced,
    };
}

impl<L: Link<Endpoint>> Device<L> {
    /// Calls `trace_hook` for each message from now on, inside the device's calls. For a peer that
    /// [`Self::reach`] adds later, only sends are reported.
    pub fn set_trace_hook(&mut self, trace_hook: fn(TraceEvent)) {
        self.endpoint.transfers.trace_hook = Some(trace_hook);
        self.slow_path = SlowPath::TRACED;
        for connection in &mut self.endpoint.connections {
            connection.return_at = i64::MIN;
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
        pending
            .inspect(|id| self.endpoint.transfers.slots[id.0].on_completion = OnCompletion::Trace)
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
        if let (Some(trace_hook), &Role::Send { peer, .. }) =
            (self.trace_hook, &self.slots[send].role)
        {
            trace_hook(self.freed(send, peer as Peer));
        }
    }

    fn freed(&self, number: u32, peer: Peer) -> TraceEvent {
        TraceEvent::Freed {
            peer,
            context: self.slots[number].envelope.context,
            is_receive: matches!(self.slots[number].role, Role::Receive { .. }),
            is_awaited: self.awaited == Some(Id(number)),
        }
    }
}
