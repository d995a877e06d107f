//! An in-memory link that behaves as awkwardly as the trait allows.

use std::sync::Arc;

use crossbeam::queue::ArrayQueue;
use fastrand::Rng;
use oxmpi_transport::{Bulk, CUT_UNIT, Fault, Link, Peer, Sent, Sink, UNCUT};

use crate::bulk::Bodies;

const FRAMES_IN_FLIGHT: usize = 4;

/// A head and a body.
type Frame = [Vec<u8>; 2];

/// One rank's end of an in-memory network.
pub struct AwkwardLink {
    pub(crate) me: Peer,
    /// By receiver, then by sender.
    queues: Arc<Vec<Vec<ArrayQueue<Frame>>>>,
    /// By sender: a frame that the sink said could wait.
    held: Vec<Option<Frame>>,
    /// By sender: the rest of a body that is being delivered in parts.
    rests: Vec<Vec<u8>>,
    pub(crate) bodies: Arc<Bodies>,
    has_bulk: bool,
    pub(crate) chance: Rng,
}

impl AwkwardLink {
    /// Makes the links of `ranks` ranks. The same seed gives the same behaviour, and an odd one
    /// gives [`Bulk`].
    pub fn connect(ranks: usize, seed: u64) -> Vec<Self> {
        let inbound = |_| {
            (0..ranks)
                .map(|_| ArrayQueue::new(FRAMES_IN_FLIGHT))
                .collect()
        };
        let queues = Arc::new((0..ranks).map(inbound).collect::<Vec<_>>());
        let bodies = Arc::new(Bodies::default());
        let mut chance = Rng::with_seed(seed);
        (0..ranks)
            .map(|me| Self {
                me,
                queues: queues.clone(),
                held: vec![None; ranks],
                rests: vec![Vec::new(); ranks],
                bodies: bodies.clone(),
                has_bulk: seed % 2 == 1,
                chance: chance.fork(),
            })
            .collect()
    }

    fn deliver_part(&mut self, from: Peer, sink: &mut impl Sink) {
        let rest = &mut self.rests[from];
        let room = sink.room(from);
        let len = if !room.is_empty() && self.chance.bool() {
            let len = self.chance.usize(1..=room.len().min(rest.len()));
            room[..len].copy_from_slice(&rest[..len]);
            sink.filled(from, len);
            len
        } else {
            let len = rest.len().min(CUT_UNIT << self.chance.u32(0..12));
            sink.extend(from, &rest[..len]);
            len
        };
        rest.drain(..len);
    }
}

impl<S: Sink> Link<S> for AwkwardLink {
    fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        let mut len = body.len();
        if len > UNCUT {
            len = len.min(CUT_UNIT << self.chance.u32(0..12));
        }
        match self.queues[to][self.me].push([head.to_vec(), body[..len].to_vec()]) {
            Ok(()) => Sent::Took(len),
            Err(_) => Sent::Busy,
        }
    }

    fn has_room(&mut self, to: Peer, _len: usize) -> bool {
        self.chance.bool() || !self.queues[to][self.me].is_full()
    }

    fn is_blocked(&mut self, to: Peer) -> bool {
        self.queues[to][self.me].is_full()
    }

    fn poll(&mut self, sink: &mut S) -> Result<bool, Fault> {
        let queues = self.queues.clone();
        let inbound = &queues[self.me];
        let mut any = self.bodies.advance(self.me, &mut self.chance, sink);
        for _ in 0..self.chance.usize(..2 * inbound.len()) {
            let from = self.chance.usize(..inbound.len());
            if !self.rests[from].is_empty() {
                self.deliver_part(from, sink);
                any = true;
                continue;
            }
            let held = &mut self.held[from];
            *held = held.take().or_else(|| inbound[from].pop());
            if let Some([head, mut body]) = held.take_if(|[head, _]| !sink.can_wait(head)) {
                if body.len() > UNCUT && self.chance.bool() {
                    let first = self.chance.usize(..body.len() / CUT_UNIT) * CUT_UNIT;
                    self.rests[from] = body.split_off(first);
                }
                sink.deliver(from, &head, &body);
                any = true;
            }
        }
        Ok(any)
    }

    fn bulk(&mut self, _peer: Peer) -> Option<&mut dyn Bulk> {
        self.has_bulk.then_some(self)
    }
}
