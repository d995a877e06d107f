//! When a rank arrived at a collective. The launcher compares these times to find who was late.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::{Lane, Slot};

/// One rank's part in one collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Sample {
    /// Identifies the collective. It is equal on all its ranks, and its bits are well mixed.
    pub key: u64,
    /// When the rank came.
    pub entry: u64,
    /// When it left.
    pub exit: u64,
    /// The time since the rank left the previous collective. That is long both on a late rank and
    /// on one that waits.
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
    /// Its priority, as in priority sampling: the chance that it is above a threshold is its weight
    /// over that threshold. The key serves as the random number.
    #[inline]
    pub fn priority(&self) -> f64 {
        self.weight.max(1) as f64 * u64::MAX as f64 / self.key.max(1) as f64
    }

    /// How many collectives it stands for among those above `threshold`.
    pub fn share(&self, threshold: f64) -> f64 {
        (threshold / self.weight.max(1) as f64).max(1.0)
    }
}
