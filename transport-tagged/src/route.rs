//! The state of the connection to one peer.

use std::collections::VecDeque;
use std::time::Instant;

use oxmpi_transport::{Bursts, Peer, ReorderBuffer};

use crate::Message;

/// `C` is an `Option` of the library's connection, which thus needs no default of its own.
#[derive(Default)]
pub struct Route<C> {
    pub peer: Peer,
    /// Made for the first send, and given up after the goodbyes.
    pub connection: C,

    /// The number of the next packet out.
    pub next_out: u32,
    /// For flow control: the cost of the packets sent, the part of it that the peer has consumed,
    /// and `spent` as it was at the last request for an acknowledgement. All three wrap.
    pub spent: u32,
    pub repaid: u32,
    pub asked_at: u32,
    /// The packet that is being filled with frames. It is empty if there is none.
    pub open: Vec<u8>,
    pub bursts: Bursts,
    /// Sends that the library was too busy for.
    pub unsent: VecDeque<Message>,
    /// Sends that have not completed, including those in `unsent`.
    pub sending: usize,
    /// How many of them are packets of frames.
    pub sending_frames: usize,
    /// Pieces of long bodies that have yet to come.
    pub expecting: usize,

    /// The packets that have overtaken an earlier one.
    pub incoming: ReorderBuffer<Vec<u8>>,
    /// The cost of the peer's packets that have been consumed. It wraps.
    pub consumed: u32,
    /// The value of `consumed` that the peer was last told.
    pub reported: u32,
    pub owes_ack: bool,
    pub owes_probe: bool,

    /// Whether it is on the list of routes with something to do.
    pub is_listed: bool,
    /// How many checks in a row have found no sign of life.
    pub silences: u32,
    pub has_spoken: bool,
    pub said_goodbye: bool,
    pub heard_goodbye: bool,
    /// Whether the peer has yet to acknowledge our notice of exit, and (`may_vanish`) whether it
    /// has sent its own.
    pub awaits_note: bool,
    pub may_vanish: bool,
    /// The peer went away after its notice of exit, or after its job had disconnected, which is not
    /// an error. Sends to it are dropped.
    pub is_abandoned: bool,
    /// A failure after our goodbye, and when it came. It is harmless if the peer's goodbye still
    /// arrives.
    pub trouble: Option<(Instant, String)>,
}

impl<C> Route<Option<C>> {
    /// Whether anything has passed, either way.
    pub fn is_used(&self) -> bool {
        self.connection.is_some() || self.has_spoken || self.expecting > 0
    }

    /// Whether either end has said goodbye.
    pub fn is_ending(&self) -> bool {
        self.said_goodbye || self.heard_goodbye
    }

    /// Whether both ends have said goodbye, and the library has no operation or connection left for
    /// this route.
    pub fn is_over(&self) -> bool {
        let is_idle = self.sending == 0 && self.expecting == 0 && self.connection.is_none();
        self.said_goodbye && self.heard_goodbye && is_idle
    }

    /// Takes note of a header's count of what was consumed, which may be out of date.
    pub fn repay(&mut self, consumed: u32) {
        if consumed.wrapping_sub(self.repaid) <= self.spent.wrapping_sub(self.repaid) {
            self.repaid = consumed;
        }
    }
}
