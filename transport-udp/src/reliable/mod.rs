//! A reliable stream of bytes each way between two processes, as a state machine without I/O.
//!
//! Time and datagrams are passed in, and datagrams are passed out. Data is sent again only when an
//! acknowledgement shows that it is missing. A silent peer is sent only empty probes, and is never
//! assumed to be dead.

mod congestion;
mod receiver;
mod round_trip;
mod sender;
#[cfg(test)]
mod simulation;
mod width;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use self::receiver::Receiver;
use self::sender::Sender;
use crate::statistics::Traffic;
use crate::wire::{Datagram, FIN, FIN_ACK, Header, SACK, URGENT};

/// Every receiver has room for this much, so it may be sent before the receiver has advertised a
/// window.
pub const MIN_WINDOW: usize = 128 << 10;

/// The most bytes that one end keeps for the other, each way.
pub const MAX_WINDOW: usize = 1 << 20;

/// How long an acknowledgement waits for data that it can be piggybacked on.
const ACK_DELAY: Duration = Duration::from_micros(500);

/// The payload of a datagram, in two parts.
pub type Payload<'a> = [&'a [u8]; 2];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Open,
    /// This end will send its FIN once its data is acknowledged.
    Draining,
    /// This end has sent its FIN.
    Leaving,
    /// The peer needs nothing more.
    Over,
}

/// One end of the two streams.
pub struct Channel {
    pub sender: Sender,
    pub receiver: Receiver,
    stage: Stage,
    has_peer_left: bool,
}

impl Channel {
    /// `window` bounds the bytes that have arrived unread, and `datagram` what the path carries.
    pub fn new(window: usize, datagram: usize) -> Self {
        Self {
            sender: Sender::new(datagram),
            receiver: Receiver::new(window.clamp(MIN_WINDOW, MAX_WINDOW)),
            stage: Stage::Open,
            has_peer_left: false,
        }
    }

    /// How many more bytes may be written.
    pub fn room(&self) -> usize {
        MAX_WINDOW.saturating_sub(self.sender.queue.len())
    }

    /// Adds to the stream. What is written to a peer that has left is dropped.
    pub fn write(&mut self, bytes: &[u8]) {
        if self.stage != Stage::Over {
            self.sender.queue.extend(bytes);
        }
    }

    /// Takes a datagram from the peer. If the caller `is_reading` and the data is the next to be
    /// read, that is returned, and counts as read. Otherwise it is kept for [`Receiver::read`].
    pub fn receive<'a>(
        &mut self,
        now: Instant,
        datagram: &Datagram<'a>,
        is_reading: bool,
        traffic: &mut Traffic,
    ) -> &'a [u8] {
        self.has_peer_left |= datagram.header.has(FIN);
        if self.has_peer_left || self.stage == Stage::Leaving && datagram.header.has(FIN_ACK) {
            self.abandon();
        }
        if self.stage != Stage::Over {
            self.sender.acknowledge(now, datagram, traffic);
        }
        self.receiver.accept(now, datagram, is_reading, traffic)
    }

    /// Gives `output` all that is due and that the windows allow. It must set each header's key and
    /// name.
    pub fn transmit(
        &mut self,
        now: Instant,
        mut output: impl FnMut(Header, Payload<'_>),
        traffic: &mut Traffic,
    ) {
        let mut header = self.receiver.report(now);
        if self.has_peer_left {
            header.flags |= FIN_ACK;
        }
        let mut has_reported = self.sender.transmit(now, header, &mut output, traffic);
        let is_farewell_new = self.stage == Stage::Draining && self.is_drained();
        if is_farewell_new {
            self.stage = Stage::Leaving;
        }
        if is_farewell_new || self.sender.probe_at.is_some_and(|due| due <= now) {
            let fin = if self.stage == Stage::Leaving { FIN } else { 0 };
            let flags = header.flags | URGENT | fin;
            let number = self.sender.probe(now);
            output(
                Header {
                    number,
                    flags,
                    ..header
                },
                [&[]; 2],
            );
            traffic.probes_sent += 1;
            has_reported = true;
        }
        self.sender.keep_probing(now, self.stage == Stage::Leaving);

        let is_due = self.receiver.is_urgent || self.receiver.ack_at.is_some_and(|due| due <= now);
        if is_due && (!has_reported || self.receiver.has_islands()) {
            header.flags |= SACK;
            let sack_ranges = self.receiver.list_sack_ranges(&mut header);
            output(header, [bytemuck::cast_slice(&sack_ranges), &[]]);
            traffic.acknowledgements_sent += 1;
            has_reported = true;
        }
        if has_reported {
            self.receiver.reported();
        }
    }

    /// When [`Self::transmit`] must next be called, if nothing else happens first.
    pub fn deadline(&self) -> Option<Instant> {
        earlier(self.sender.probe_at, self.receiver.ack_at)
    }

    /// Starts to close. Nothing may be written afterwards.
    pub fn close(&mut self) {
        if self.stage == Stage::Open {
            self.stage = Stage::Draining;
        }
    }

    /// Stops sending, to a peer that is gone.
    pub fn abandon(&mut self) {
        self.stage = Stage::Over;
        self.sender = Sender::new(self.sender.payload() + Header::LEN);
    }

    /// Whether all that was written has been acknowledged, or is no longer wanted.
    pub fn is_drained(&self) -> bool {
        self.sender.queue.is_empty()
    }

    /// Whether either end has received the other's FIN.
    pub fn is_over(&self) -> bool {
        self.stage == Stage::Over
    }

    /// Bytes of memory in its buffers.
    pub fn footprint(&self) -> usize {
        self.sender.queue.capacity() + self.receiver.kept.capacity()
    }

    /// Frees the buffers that are empty.
    pub fn shrink(&mut self) {
        self.sender.shrink();
        self.receiver.shrink();
    }
}

/// The earlier of two deadlines.
pub fn earlier(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    one.into_iter().chain(other).min()
}

/// Where `range` of a queue lies in its two slices, the first of which is `front` long.
fn split(front: usize, range: Range<usize>) -> [Range<usize>; 2] {
    [
        range.start.min(front)..range.end.min(front),
        range.start.saturating_sub(front)..range.end.saturating_sub(front),
    ]
}

fn slices(queue: &VecDeque<u8>, range: Range<usize>) -> [&[u8]; 2] {
    let (front, back) = queue.as_slices();
    let [first, second] = split(front.len(), range);
    [&front[first], &back[second]]
}
