//! Every threshold that chooses or shapes an algorithm. Sizes are packed bytes.

/// Unit tests shrink every size, so that little data reaches every algorithm.
const KIB: usize = if cfg!(test) { 16 } else { 1024 };

/// Children of a tree node on each level; a power of two.
pub const RADIX: usize = 4;
/// The same when ranks outnumber cores, where each level costs context switches.
pub const CROWDED_RADIX: usize = 64;
/// Peers that a pairwise exchange has in flight at once.
pub const WINDOW: usize = 8;
/// The same when ranks outnumber cores.
pub const CROWDED_WINDOW: usize = 128;

/// Two ranks save no copy by using the board, so they leave it above this size.
pub const BOARD_PAIR_MAX: usize = 2 * KIB;
/// A smaller broadcast uses messages, which do not make the root wait.
pub const BOARD_BCAST_MIN: usize = 16 * KIB;
/// A smaller reduction to one root uses messages, which do not make the leaves wait.
pub const BOARD_REDUCE_MIN: usize = 32 * KIB;
/// The longest block of an all-to-all on the board.
pub const BOARD_ALLTOALL_MAX: usize = 8 * KIB;
/// Every rank reduces every vector itself while those beyond the second total at most this.
pub const BOARD_FLAT_MAX: usize = 8 * KIB;
/// The same when ranks outnumber cores.
pub const CROWDED_BOARD_FLAT_MAX: usize = 64 * KIB;

/// A broadcast of this size is scattered and then gathered by all.
pub const BCAST_SCATTER_MIN: usize = 128 * KIB;
/// The fewest ranks for that.
pub const BCAST_SCATTER_RANKS: usize = 4;
/// The longest block that a gather or scatter passes along a tree.
pub const ROOTED_TREE_MAX: usize = KIB;
/// The fewest ranks for that.
pub const ROOTED_TREE_RANKS: usize = 17;
/// Up to this many ranks send their blocks of an allgather straight to each other.
pub const ALLGATHER_DIRECT_RANKS: usize = 4;
/// The longest mean block for which an uneven allgather is packed, to take fewer rounds.
pub const ALLGATHER_PACKED_MAX: usize = 2 * KIB;
/// The longest block of an all-to-all by Bruck's algorithm.
pub const BRUCK_MAX: usize = KIB / 4;
/// The fewest ranks for that.
pub const BRUCK_RANKS: usize = 17;
/// An all-to-all in place swaps blocks in pieces of this size.
pub const SWAP_SEGMENT: usize = 64 * KIB;

/// A longer vector is reduced in slices, one for each rank.
pub const WHOLE_VECTOR_MAX: usize = 16 * KIB;
/// The same for an allreduce between two ranks.
pub const PAIR_WHOLE_VECTOR_MAX: usize = 16 * KIB;
/// The longest slice that a rank reduces at a time.
pub const SLICE: usize = 64 * KIB;
/// Algorithms that pass whole vectors work through them in pieces of this size.
pub const SEGMENT: usize = 64 * KIB;
/// A reduce-scatter is pairwise above this mean share.
pub const SHARE_PAIRWISE_MIN: usize = 4 * KIB;
/// A scan is a pipelined chain once the vector has this much for each rank.
pub const SCAN_CHAIN_MIN: usize = 16 * KIB;

/// Scratch areas that a thread keeps for reuse.
pub const SCRATCH_KEPT: usize = 8;
/// The longest that it keeps.
pub const SCRATCH_KEPT_MAX: usize = 16 * 1024 * KIB;
