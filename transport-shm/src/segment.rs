//! What lies where in the shared segment. Fresh zeroed memory is a valid state of every part.

use std::cell::UnsafeCell;
use std::io;
use std::os::fd::AsFd;

use oxmpi_sys::doorbell::Doorbell;
use oxmpi_sys::mapping::Mapping;
use oxmpi_transport::Peer;

use crate::atomic::{AtomicU32, AtomicU64};
use crate::inbox::SharedCells;
use crate::record::MAX_LINES;
use crate::ring::Cells;

pub const LINE: usize = 64;
const RING_LINES: usize = 1024;
pub const PAIR_RINGS: usize = 16;
pub const CHUNK: usize = 32 << 10;
pub const CHUNKS: usize = 32;
pub const SEATS: usize = 16;
const NOTE_WORDS: usize = 32 << 10;
/// The rest of the first line, and then a round size.
pub const SLOT: usize = 48 + (128 << 10);

/// Keeps a word clear of its neighbours, even where the processor fetches lines in pairs.
#[repr(C, align(128))]
pub struct Apart<T>(pub T);

#[repr(C, align(64))]
struct Line {
    stamp: AtomicU32,
    rest: UnsafeCell<[u8; LINE - 4]>,
}

#[repr(C)]
pub struct Ring {
    freed: Apart<AtomicU64>,
    /// These two serve only an inbox.
    claimed: Apart<(AtomicU64, AtomicU32)>,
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
        &self.freed.0
    }
}

impl SharedCells for Ring {
    #[inline(always)]
    fn claimed(&self) -> &AtomicU64 {
        &self.claimed.0.0
    }

    fn wanted(&self) -> &AtomicU32 {
        &self.claimed.0.1
    }
}

/// The extra line lets a body keep its offset within a cache line.
#[repr(C, align(64))]
struct Chunk(UnsafeCell<[u8; CHUNK + LINE]>);

/// One half of a seat. The first bytes of data arrive in the same line as the round's number.
#[repr(C, align(128))]
pub struct Slot {
    pub round: AtomicU32,
    /// The two parts of a [`Stamp`](crate::Stamp).
    pub call: AtomicU32,
    pub label: AtomicU64,
    pub data: UnsafeCell<[u8; SLOT]>,
}

#[repr(C)]
pub struct SeatCells {
    /// How many ranks of the seat's board may still read it.
    pub readers: Apart<AtomicU32>,
    pub slots: [Slot; 2],
}

/// One rank's share.
#[repr(C, align(4096))]
pub struct Share {
    pub doorbell: Apart<Doorbell>,
    pub rings_granted: Apart<AtomicU32>,
    /// Where receivers hand chunks back: see `pool`.
    pub tickets: Apart<[AtomicU32; CHUNKS]>,
    pub inbox: Ring,
    pub rings: [Ring; PAIR_RINGS],
    chunks: [Chunk; CHUNKS],
    pub seats: [SeatCells; SEATS],
    notes: [std::sync::atomic::AtomicU64; NOTE_WORDS],
}

/// The memory that the ranks of one host share.
pub struct Segment {
    mapping: Mapping,
    ranks: usize,
}

impl Segment {
    pub(crate) fn len_for(ranks: usize) -> usize {
        ranks * size_of::<Share>()
    }

    pub(crate) fn map(memory: impl AsFd, ranks: usize) -> io::Result<Self> {
        let mapping = Mapping::new(memory, Self::len_for(ranks))?;
        Ok(Self { mapping, ranks })
    }

    pub(crate) fn ranks(&self) -> usize {
        self.ranks
    }

    #[inline(always)]
    pub(crate) fn share(&self, rank: Peer) -> &Share {
        assert!(rank < self.ranks);
        // SAFETY: the mapping is page-aligned and holds `ranks` shares. Any bytes are a valid share,
        // and all that changes is atomic or in an `UnsafeCell`.
        unsafe { &*self.mapping.base().cast::<Share>().add(rank) }
    }

    /// The start of a chunk, by its number in the whole segment.
    #[inline]
    pub(crate) fn chunk(&self, number: u32) -> *mut u8 {
        let number = number as usize;
        self.share(number / CHUNKS).chunks[number % CHUNKS]
            .0
            .get()
            .cast()
    }

    /// Words of `rank`'s that this crate leaves to its user.
    pub fn notes(&self, rank: Peer) -> &[std::sync::atomic::AtomicU64] {
        &self.share(rank).notes
    }

    /// The bell that rings when `rank` gets a frame, room that it lacked, or the end of a meeting.
    #[inline(always)]
    pub fn doorbell(&self, rank: Peer) -> &Doorbell {
        &self.share(rank).doorbell.0
    }
}
