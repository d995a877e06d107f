//! Every threshold that chooses or shapes an algorithm. Sizes are packed bytes.
//!
//! A message through a network takes about 7 us and several system calls. That is as long as adding
//! some 32 KiB to another message would take.

/// Unit tests shrink every size, so that little data reaches every algorithm.
const KIB: usize = if cfg!(test) { 16 } else { 1024 };

/// A value that depends on what the messages go through.
#[derive(Clone, Copy)]
pub struct ByMedium {
    pub memory: usize,
    pub network: usize,
}

const fn memory_or_network(memory: usize, network: usize) -> ByMedium {
    ByMedium { memory, network }
}

/// Children of a tree node on each level; a power of two.
pub const RADIX: usize = 4;
/// The same when ranks outnumber cores, where each level costs context switches.
pub const OVERSUBSCRIBED_RADIX: usize = 64;
/// Across a network, a longer message than this takes a binomial tree, in which the root sends the
/// fewest copies.
pub const NETWORK_RADIX_MAX: usize = 8 * KIB;
/// Peers that a pairwise exchange has in flight at once.
pub const WINDOW: ByMedium = memory_or_network(8, 32);
/// The same when ranks outnumber cores.
pub const OVERSUBSCRIBED_WINDOW: usize = 32;
/// Its receives are posted this many peers further. The blocks of peers that are some windows ahead would
/// otherwise be unexpected, and take memory and a second copy.
pub const RECEIVES_AHEAD: usize = if cfg!(test) { 12 } else { 256 };
/// When ranks outnumber cores, data in flight waits until its receiver runs, and should stay in the
/// core's cache meanwhile. So a window ends once it holds the cache's size divided by this.
pub const OVERSUBSCRIBED_CACHE_PARTS: usize = 6;
/// The size of a core's own cache, where it is not known.
pub const USUAL_CORE_CACHE: usize = 1024 * KIB;

/// Up to this many ranks of a host work on one level, where each reads a cache line of every other.
pub const FLAT_RANKS: usize = if cfg!(test) { 6 } else { 24 };
/// More are divided into groups of at most this many, which is about the cores of one cache.
pub const GROUP_RANKS: usize = if cfg!(test) { 4 } else { 16 };
/// Both of those when ranks outnumber cores, where each level costs context switches.
pub const OVERSUBSCRIBED_GROUP_RANKS: usize = if cfg!(test) { 12 } else { 64 };
/// A broadcast passes through the groups of a host as a pipeline of pieces of this size.
pub const GROUP_BCAST_PIECE: usize = 128 * KIB;

/// Two ranks save no copy by using the shared area, so above this size they use messages.
pub const AREA_PAIR_MAX: usize = 2 * KIB;
/// A smaller broadcast uses messages, which do not make the root wait.
pub const AREA_BCAST_MIN: usize = 16 * KIB;
/// A smaller reduction to one root uses messages, which do not make the leaves wait.
pub const AREA_REDUCE_MIN: usize = 32 * KIB;
/// The longest block of an all-to-all in the shared area.
pub const AREA_ALLTOALL_MAX: usize = 8 * KIB;
/// Every rank reduces all the vectors itself, as long as all but two of them total at most this.
pub const AREA_FLAT_MAX: usize = 8 * KIB;
/// The same when ranks outnumber cores.
pub const OVERSUBSCRIBED_AREA_FLAT_MAX: usize = 64 * KIB;

/// A broadcast of this size is scattered and then gathered by all.
pub const BCAST_SCATTER_MIN: usize = 128 * KIB;
/// The fewest ranks for which a broadcast is scattered.
pub const BCAST_SCATTER_RANKS: usize = 4;
/// The longest block that a gather or scatter passes along a tree.
pub const ROOTED_TREE_MAX: usize = KIB;
/// The fewest ranks for which a gather or scatter uses a tree.
pub const ROOTED_TREE_RANKS: usize = 17;
/// The bytes for each rank in the first pass of a scatter that may use a tree. A length takes eight.
pub const SCATTER_CELL: usize = if cfg!(test) { 12 } else { 128 };
/// Up to this many ranks send their blocks of an allgather straight to each other.
pub const ALLGATHER_DIRECT_RANKS: ByMedium = memory_or_network(4, 3);
/// The same when ranks outnumber cores.
pub const OVERSUBSCRIBED_ALLGATHER_DIRECT_RANKS: usize = 128;
/// The longest mean block for which an uneven allgather is packed, to take fewer rounds.
pub const ALLGATHER_PACKED_MAX: ByMedium = memory_or_network(2 * KIB, 32 * KIB);
/// The longest block of an all-to-all by Bruck's algorithm.
pub const BRUCK_MAX: ByMedium = memory_or_network(KIB / 4, 2 * KIB);
/// The fewest ranks for Bruck's algorithm.
pub const BRUCK_RANKS: ByMedium = memory_or_network(17, 8);
/// An all-to-all in place swaps blocks in pieces of this size.
pub const SWAP_SEGMENT: ByMedium = memory_or_network(64 * KIB, 256 * KIB);

/// A longer vector is reduced in slices, one for each rank.
pub const WHOLE_VECTOR_MAX: ByMedium = memory_or_network(16 * KIB, 64 * KIB);
/// The same for an allreduce between two ranks.
pub const PAIR_WHOLE_VECTOR_MAX: ByMedium = memory_or_network(16 * KIB, 256 * KIB);
/// The longest slice that a rank reduces at a time.
pub const SLICE: usize = 256 * KIB;
/// The most that the ranks' slices may total. It fits in reusable scratch memory.
pub const SLICES_MAX: usize = SCRATCH_KEPT_MAX / 2;
/// Algorithms that pass whole vectors work through them in pieces of this size.
pub const SEGMENT: ByMedium = memory_or_network(64 * KIB, 256 * KIB);
/// A reduce-scatter is pairwise above this mean share.
pub const SHARE_PAIRWISE_MIN: ByMedium = memory_or_network(4 * KIB, 64 * KIB);
/// A scan is a pipelined chain once the vector has this much for each rank.
pub const SCAN_CHAIN_MIN: ByMedium = memory_or_network(16 * KIB, 128 * KIB);

/// The longest block of a gather or scatter that goes through its host's leader. It is also the
/// most that a host's blocks may total, on average, to go through other leaders.
pub const RELAY_MAX: usize = 8 * KIB;
/// The fewest ranks for which blocks go through the leaders.
pub const RELAY_RANKS: usize = 4;
/// The longest block of an uneven gather or scatter that is relayed. Every rank's cell has this
/// much room.
pub const UNEVEN_RELAY_MAX: usize = KIB / 2;
/// The fewest ranks for which uneven blocks are relayed.
pub const UNEVEN_RELAY_RANKS: usize = 17;
/// An all-to-all goes through the leaders while a host has at most this for one rank.
pub const ALLTOALL_RELAY_MAX: usize = 16 * KIB;

/// Scratch areas that a thread keeps for reuse.
pub const SCRATCH_KEPT: usize = 8;
/// The longest scratch area that a thread keeps.
pub const SCRATCH_KEPT_MAX: usize = 16 * 1024 * KIB;
