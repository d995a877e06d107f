//! Counts what crosses the networks, which tells the deadlock detector whether anything is in
//! flight.

use crate::{BodyId, Flow, Peer, Sink};

/// For each peer, the number of frames plus the number of bytes in their bodies.
#[derive(Default)]
pub struct Tally(Vec<u64>);

impl Tally {
    #[inline(always)]
    pub(crate) fn add(&mut self, peer: Peer, amount: usize) {
        if peer >= self.0.len() {
            self.reach(peer);
        }
        self.0[peer] += amount as u64;
    }

    #[cold]
    fn reach(&mut self, peer: Peer) {
        self.0.resize(peer + 1, 0);
    }

    pub(crate) fn forget(&mut self, peer: Peer) {
        if let Some(count) = self.0.get_mut(peer) {
            *count = 0;
        }
    }

    /// The count for `peer`.
    pub fn of(&self, peer: Peer) -> u64 {
        self.0.get(peer).copied().unwrap_or(0)
    }
}

/// A sink that counts what it passes on.
pub(crate) struct Counted<'a, S>(pub &'a mut S, pub &'a mut Tally);

impl<S: Sink> Sink for Counted<'_, S> {
    fn deliver(&mut self, from: Peer, head: &[u8], body: &[u8]) -> Flow {
        self.1.add(from, 1 + body.len());
        self.0.deliver(from, head, body)
    }

    fn extend(&mut self, from: Peer, part: &[u8]) -> Flow {
        self.1.add(from, part.len());
        self.0.extend(from, part)
    }

    fn room(&mut self, from: Peer) -> &mut [u8] {
        self.0.room(from)
    }

    fn filled(&mut self, from: Peer, len: usize) -> Flow {
        self.1.add(from, len);
        self.0.filled(from, len)
    }

    #[expect(unsafe_code, reason = "the caller's promise is passed on unchanged")]
    unsafe fn moved(&mut self, body_id: BodyId) {
        // SAFETY: the contracts are the same.
        unsafe { self.0.moved(body_id) };
    }

    fn can_wait(&mut self, head: &[u8]) -> bool {
        self.0.can_wait(head)
    }
}
