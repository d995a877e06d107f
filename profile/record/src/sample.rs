//! When a rank came to a collective. The launcher compares these to find who was late.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::{Lane, Slot};

/// One rank's part in one collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Sample {
    /// Names the collective. It is equal on all its ranks, and its bits are well mixed.
    pub key: u64,
    /// When the rank came.
    pub entry: u64,
    /// When it left.
    pub exit: u64,
    /// The time since it left the one before. That is long both on a late rank and on one that waits.
    pub weight: u64,
    /// The call.
    pub call: Slot,
    /// Its communicator.
    pub comm: Slot,
    /// The lane of the call.
    pub lane: Lane,
    /// Zero.
    pub padding: u16,
}

impl Sample {
    /// Its claim to be kept. The chance that this is above a threshold is the weight over the
    /// threshold, which is priority sampling. The key stands in for the random number.
    #[inline]
    pub fn priority(&self) -> f64 {
        self.weight.max(1) as f64 * u64::MAX as f64 / self.key.max(1) as f64
    }

    /// How many collectives it stands for among those above `threshold`.
    pub fn share(&self, threshold: f64) -> f64 {
        (threshold / self.weight.max(1) as f64).max(1.0)
    }
}
