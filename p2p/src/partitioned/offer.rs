//! How a partitioned send cuts its bytes into messages.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use oxmpi_ch3::Envelope;
use oxmpi_datatype::Buffer;

/// Shorter partitions are sent together: a message costs about as much as copying this much.
const LEAST_BATCH_BYTES: usize = 4 << 10;
/// This bounds the receives that one start posts.
const MOST_BATCHES: usize = 1 << 16;

/// What a receiver must know of its sender.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Offer {
    context: u64,
    /// The bytes of all the partitions.
    pub len: usize,
    /// The bytes of each batch but the last.
    batch_len: usize,
    pub batches: usize,
}

impl Offer {
    /// The offer of `len` bytes in `partitions` partitions, and how many of those make a batch.
    pub fn new(context: u64, len: usize, partitions: usize) -> (Self, usize) {
        let each = len / partitions;
        let enough = if each == 0 {
            partitions
        } else {
            LEAST_BATCH_BYTES.div_ceil(each)
        };
        let per_batch = enough.max(partitions.div_ceil(MOST_BATCHES));
        let offer = Self {
            context,
            len,
            batch_len: (per_batch * each).max(1),
            batches: partitions.div_ceil(per_batch),
        };
        (offer, per_batch)
    }

    pub fn envelope(&self, batch: usize) -> Envelope {
        Envelope {
            context: self.context,
            source: 0,
            tag: batch as u32,
        }
    }

    /// The part of `buffer` that a batch fills. A receiver's buffer may be too short for it.
    pub fn slice(&self, buffer: &Buffer, batch: usize) -> Buffer {
        let start = |batch: usize| (batch * self.batch_len).min(self.len).min(buffer.len());
        buffer.slice(start(batch)..start(batch + 1))
    }

    /// The batches that hold any of these bytes. With no bytes, all must have come.
    pub fn batches_of(&self, bytes: Range<usize>) -> Range<usize> {
        if bytes.is_empty() {
            return 0..self.batches;
        }
        let end = bytes.end.div_ceil(self.batch_len).min(self.batches);
        (bytes.start / self.batch_len).min(end)..end
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_partition_lies_in_its_batch_alone(
            partitions in prop_oneof![1..50usize, 1..300_000usize],
            each in prop_oneof![1..16usize, 1..10_000usize],
            pick: usize,
        ) {
            let (offer, per_batch) = Offer::new(0, partitions * each, partitions);
            prop_assert!(offer.batches <= MOST_BATCHES);
            for partition in [0, pick % partitions, partitions - 1] {
                let batch = partition / per_batch;
                let bytes = partition * each..(partition + 1) * each;
                prop_assert_eq!(offer.batches_of(bytes), batch..batch + 1);
            }
            prop_assert_eq!(offer.batches_of(0..usize::MAX / 2), 0..offer.batches);
        }
    }
}
