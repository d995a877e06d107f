//! The layout of the shared segment. Fresh zeroed memory is a valid state of every part.
//!
//! Parts of one kind lie together. A rank that talks to hundreds of others then needs a few page
//! tables for their inboxes, and not one for each.

use std::cell::UnsafeCell;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use oxmpi_sys::doorbell::Doorbell;
use oxmpi_sys::mapping::Mapping;
use oxmpi_sys::yielding::YieldRecord;
use oxmpi_transport::Peer;

use crate::atomic::{AtomicU32, AtomicU64};
use crate::inbox::SharedCells;
use crate::lease::{LeasedCells, Leases};
use crate::pending::PendingRecord;
use crate::record::MAX_LINES;
use crate::ring::Cells;

pub const LINE: usize = 64;
const PAGE: usize = 4096;
const RING_LINES: usize = 1024;
/// Enough for the 26 neighbours of a stencil, and a few partners in collectives.
pub const PAIR_RINGS: usize = 32;
pub const CHUNK: usize = 32 << 10;
pub const CHUNKS: usize = 32;
/// A rank's page tables grow with the chunks of all its peers. So many ranks share this many, and each has fewer.
const HOST_CHUNKS: usize = 3072;
/// These still hold the window of an all-to-all, with some to spare.
const FEWEST_CHUNKS: usize = 12;
pub const SLOT_PAIRS: usize = 16;
const NOTE_WORDS: usize = 32 << 10;
/// The bytes in a slot: the rest of its first cache line, and 128 KiB.
pub const SLOT: usize = 48 + (128 << 10);

#[repr(C, align(64))]
struct Line {
    stamp: AtomicU32,
    rest: UnsafeCell<[u8; LINE - 4]>,
}

#[repr(C)]
pub struct Ring {
    freed: CachePadded<AtomicU64>,
    /// Only an inbox uses these: the position claimed so far, and whether a producer is waiting for
    /// room.
    claimed: CachePadded<(AtomicU64, AtomicU32)>,
    /// Only a pair ring uses this.
    is_left: CachePadded<AtomicU32>,
    lines: [Line; RING_LINES + MAX_LINES],
}

impl Ring {
    /// The start of the record at `position`, with room for the longest one.
    #[inline(always)]
    pub fn record(&self, position: u64) -> *mut u8 {
        let line = position as usize % RING_LINES;
        self.lines.as_ptr().wrapping_add(line).cast_mut().cast()
    }
}

impl Cells for Ring {
    const LINES: u64 = RING_LINES as u64;

    #[inline(always)]
    fn stamp(&self, position: u64) -> &AtomicU32 {
        &self.lines[position as usize % RING_LINES].stamp
    }

    #[inline(always)]
    fn freed(&self) -> &AtomicU64 {
        &self.freed
    }
}

impl SharedCells for Ring {
    #[inline(always)]
    fn claimed(&self) -> &AtomicU64 {
        &self.claimed.0
    }

    fn wanted(&self) -> &AtomicU32 {
        &self.claimed.1
    }
}

impl LeasedCells for Ring {
    fn is_left(&self) -> &AtomicU32 {
        &self.is_left
    }
}

/// The extra line lets a body keep its offset within a cache line.
#[repr(C, align(64))]
struct Chunk(UnsafeCell<[u8; CHUNK + LINE]>);

/// One half of a slot pair. The first bytes of data arrive in the same line as the round's number.
#[repr(C, align(128))]
pub struct Slot {
    pub round: AtomicU32,
    /// The two parts of a [`Stamp`](crate::Stamp).
    pub call: AtomicU32,
    pub label: AtomicU64,
    pub data: UnsafeCell<[u8; SLOT]>,
}

#[repr(C)]
pub struct SlotPairCells {
    /// How many ranks of the slot pair's shared area may still read it.
    pub readers: CachePadded<AtomicU32>,
    pub slots: [Slot; 2],
}

/// The part of a rank's memory that every sender to that rank touches.
#[repr(C, align(4096))]
pub struct Mailbox {
    pub doorbell: CachePadded<Doorbell>,
    /// Ranks that are on one NUMA node have the same number.
    pub numa_node: CachePadded<AtomicU32>,
    pub leases: CachePadded<Leases>,
    pub inbox: Ring,
}

/// The words through which a rank gets chunks back from one peer. Each is zero, or a chunk's number
/// plus one.
pub type ReturnWords = [AtomicU32; CHUNKS];

/// Keeps different ranks' parts on different pages, which the kernel puts near their first users.
#[repr(C, align(4096))]
struct Paged<T>(T);

type Rings = Paged<[Ring; PAIR_RINGS]>;
type Chunks = Paged<[Chunk; CHUNKS]>;
type Notes = [std::sync::atomic::AtomicU64; NOTE_WORDS];

/// Where each array starts. Each offset is multiplied by the number of ranks.
const MAILBOXES: usize = 0;
const RINGS: usize = MAILBOXES + size_of::<Mailbox>();
const POOLS: usize = RINGS + size_of::<Rings>();
const AREAS: usize = POOLS + size_of::<Chunks>();
const NOTES: usize = AREAS + SLOT_PAIRS * size_of::<Paged<SlotPairCells>>();
const PENDING: usize = NOTES + size_of::<Notes>();
const END: usize = PENDING + size_of::<PendingRecord>();

const _: () = assert!(END.is_multiple_of(align_of::<YieldRecord>()));

/// Where the [`ReturnWords`] of each pair of ranks start. They follow the record of yields.
fn return_words_at(ranks: usize) -> usize {
    (ranks * END + size_of::<YieldRecord>()).next_multiple_of(PAGE)
}

/// How many [`ReturnWords`] a lender has room for. They fill whole pages, since a hardware prefetcher would
/// otherwise take another lender's lines.
#[inline]
fn return_words_per_rank(ranks: usize) -> usize {
    ranks.next_multiple_of(PAGE / size_of::<ReturnWords>())
}

// SAFETY: all that changes is atomic, or in an `UnsafeCell` that the protocols lend to one rank at a time.
unsafe impl Sync for Ring {}
// SAFETY: likewise.
unsafe impl Sync for SlotPairCells {}

/// The memory that the ranks of one host share.
pub struct Segment {
    mapping: Mapping,
    ranks: usize,
    chunks_per_rank: usize,
}

impl Segment {
    pub(crate) fn len_for(ranks: usize) -> usize {
        return_words_at(ranks) + ranks * return_words_per_rank(ranks) * size_of::<ReturnWords>()
    }

    pub(crate) fn map(memory: impl AsFd, ranks: usize) -> io::Result<Self> {
        let mapping = Mapping::new(memory, Self::len_for(ranks))?;
        Ok(Self {
            mapping,
            ranks,
            chunks_per_rank: (HOST_CHUNKS / ranks).clamp(FEWEST_CHUNKS, CHUNKS),
        })
    }

    pub(crate) fn ranks(&self) -> usize {
        self.ranks
    }

    /// This segment with a `'static` lifetime, so that its holder can cache references into it.
    ///
    /// # Safety
    /// Neither the result nor what it gives may be used once the segment is dropped.
    pub(crate) unsafe fn kept(self: &Arc<Self>) -> &'static Self {
        // SAFETY: the `Arc` keeps it at this address until it is dropped.
        unsafe { &*Arc::as_ptr(self) }
    }

    /// # Safety
    /// An array of `T` must start at `array`, as the constants above say.
    #[inline(always)]
    unsafe fn part<T>(&self, array: usize, rank: Peer) -> &T {
        assert!(rank < self.ranks);
        // SAFETY: the mapping is page-aligned and holds that array. Any bytes are a valid part, and
        // all that changes is atomic or in an `UnsafeCell`.
        unsafe {
            &*self
                .mapping
                .base()
                .add(array * self.ranks)
                .cast::<T>()
                .add(rank)
        }
    }

    #[inline(always)]
    pub(crate) fn mailbox(&self, rank: Peer) -> &Mailbox {
        // SAFETY: that is the array of mailboxes.
        unsafe { self.part(MAILBOXES, rank) }
    }

    /// The pair rings that `rank` reads.
    pub(crate) fn rings(&self, rank: Peer) -> &[Ring; PAIR_RINGS] {
        // SAFETY: that is the array of rings.
        unsafe { &self.part::<Rings>(RINGS, rank).0 }
    }

    /// The start of a chunk, by its number in the whole segment.
    #[inline]
    pub(crate) fn chunk(&self, number: u32) -> *mut u8 {
        assert!((number as usize) < self.ranks * self.chunks_per_rank());
        let chunks = self.mapping.base().wrapping_add(POOLS * self.ranks);
        chunks.cast::<Chunk>().wrapping_add(number as usize).cast()
    }

    #[inline]
    pub(crate) fn chunks_per_rank(&self) -> usize {
        self.chunks_per_rank
    }

    /// Each pair has its own, so that a rank's neighbours do not all write to one cache line.
    #[inline]
    pub(crate) fn return_words(&self, lender: Peer, borrower: Peer) -> &ReturnWords {
        assert!(lender < self.ranks && borrower < self.ranks);
        // SAFETY: the mapping has room for those of every pair there, and they are all atomic.
        unsafe {
            let all = self.mapping.base().add(return_words_at(self.ranks));
            &*all
                .cast::<ReturnWords>()
                .add(lender * return_words_per_rank(self.ranks) + borrower)
        }
    }

    pub(crate) fn slot_pair(&self, rank: Peer, slot_pair: usize) -> &SlotPairCells {
        let array = AREAS + slot_pair % SLOT_PAIRS * size_of::<Paged<SlotPairCells>>();
        // SAFETY: each number of a slot pair has an array.
        unsafe { &self.part::<Paged<SlotPairCells>>(array, rank).0 }
    }

    /// Shared words that belong to `rank`. This crate does not use them, and leaves them to its
    /// caller.
    pub fn notes(&self, rank: Peer) -> &[std::sync::atomic::AtomicU64] {
        // SAFETY: that is the array of notes.
        unsafe { self.part::<Notes>(NOTES, rank) }
    }

    /// What `rank` has left pending.
    #[inline]
    pub fn pending(&self, rank: Peer) -> &PendingRecord {
        // SAFETY: that is the array of those records.
        unsafe { self.part(PENDING, rank) }
    }

    /// The record of the ranks' yields, which follows the arrays.
    pub fn yields(&self) -> &YieldRecord {
        // SAFETY: the mapping has room for it there, and that place is aligned. Any bytes are a valid
        // one, and it is all atomic.
        unsafe { &*self.mapping.base().add(self.ranks * END).cast() }
    }

    /// The doorbell that rings when `rank` gets a frame or room that it lacked, or when a round of
    /// a shared area completes.
    #[inline(always)]
    pub fn doorbell(&self, rank: Peer) -> &Doorbell {
        &self.mailbox(rank).doorbell
    }
}
