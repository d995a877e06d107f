//! Reusable storage for the bytes of unexpected messages, so that steady traffic allocates nothing.

use crate::wire::LONGEST_EAGER;

const SMALLEST: usize = 32;
/// Of each size, this many bytes are kept for reuse, or `KEPT_AT_LEAST` vectors if that is more.
const KEPT_BYTES: usize = 512 << 10;
const KEPT_AT_LEAST: usize = 4;

/// Empty vectors, by the logarithm of their capacity.
#[derive(Default)]
pub struct Spares([Vec<Vec<u8>>; 32]);

impl Spares {
    /// An empty vector with room for `len` bytes.
    pub fn take(&mut self, len: usize) -> Vec<u8> {
        let capacity = len.max(SMALLEST).next_power_of_two();
        let spare = self.0[capacity.ilog2() as usize].pop();
        spare.unwrap_or_else(|| Vec::with_capacity(capacity))
    }

    pub fn give_back(&mut self, mut bytes: Vec<u8>) {
        if !(SMALLEST..=LONGEST_EAGER).contains(&bytes.capacity()) {
            return;
        }
        let kept = &mut self.0[bytes.capacity().ilog2() as usize];
        if kept.len() < KEPT_AT_LEAST.max(KEPT_BYTES / bytes.capacity()) {
            bytes.clear();
            kept.push(bytes);
        }
    }
}
