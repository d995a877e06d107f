//! One rank's part in one round, in which each aggregator has one window.

use std::ops::Range;

use super::partition::Partition;
use super::window::Claim;
use crate::tiling::Tiling;

/// The bytes that a rank has in one window.
pub struct Piece {
    pub aggregator: usize,
    pub stream: Range<usize>,
    /// Which of the round's claims describe them.
    pub claims: Range<usize>,
}

#[derive(Default)]
pub struct Round {
    pub pieces: Vec<Piece>,
    pub claims: Vec<Claim>,
}

impl Round {
    /// Takes from the start of `rest` what lies in the round that begins with `byte`. The stream
    /// must ascend, and none of it may lie before that byte.
    pub fn new(partition: &Partition, byte: u64, tiling: &Tiling, rest: &mut Range<usize>) -> Self {
        let (mut round, mut blocks) = (Self::default(), Vec::new());
        for (aggregator, window) in partition.round(byte) {
            // No more bytes than that fit in a window.
            let near = rest.start..rest.start + rest.len().min(partition.window());
            let stream = rest.start..tiling.cut(near, window.end);
            if stream.is_empty() {
                continue;
            }
            rest.start = stream.end;
            tiling.strided_blocks(stream.clone(), &mut blocks);
            let first = round.claims.len();
            let claim = |block| Claim::new(&block, window.start);
            round.claims.extend(blocks.drain(..).map(claim));
            round.pieces.push(Piece {
                aggregator,
                stream,
                claims: first..round.claims.len(),
            });
        }
        round
    }
}
