use crate::MAX_DEPTH;

/// Why a layout cannot be built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum Error {
    #[error("the size or a bound of the datatype does not fit in an address")]
    Overflow,
    #[error("the datatype is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error(
        "dimension {dimension} has {size} elements, too few for {len} that start at index {start}"
    )]
    OutsideArray {
        dimension: usize,
        size: usize,
        start: usize,
        len: usize,
    },
    #[error("rank {rank} is not in a grid of {processes} processes")]
    OutsideGrid { rank: usize, processes: usize },
    #[error(
        "dimension {dimension} has {size} elements, which blocks of {block} on {processes} processes do not cover"
    )]
    Uncovered {
        dimension: usize,
        size: usize,
        block: usize,
        processes: usize,
    },
}
