//! A set of peers that fits in one word.

use crate::Peer;

/// A set of peers in which those whose numbers differ by a multiple of 64 share a bit. It may thus
/// hold peers that were never added, and never lacks one that was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PeerMask(pub u64);

impl PeerMask {
    /// The set with no peer.
    pub const EMPTY: Self = Self(0);

    /// This set with `peer` in it.
    #[inline(always)]
    #[must_use]
    pub fn with(self, peer: Peer) -> Self {
        Self(self.0 | 1 << (peer % 64))
    }

    /// Whether `peer`, or one that shares its bit, has been added.
    #[inline(always)]
    pub fn may_contain(self, peer: Peer) -> bool {
        self.with(peer) == self
    }
}
