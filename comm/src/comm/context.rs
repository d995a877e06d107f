//! The numbers that keep communicators' messages apart.
//!
//! A context holds the process that made it and that process's own count. So it is unique in the job
//! with no agreement, and it is never used again. Those numbers mean nothing to another job, so a process
//! that has met one makes contexts of 61 random bits instead.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use bytemuck::{Pod, Zeroable};
use oxmpi_ch3::Envelope;
use oxmpi_engine::job;
use oxmpi_objects::group::Process;

const PROCESS_BITS: u32 = job::MAX_PROCESSES.ilog2();
const USE_BITS: u32 = 2;
/// Keeps random contexts apart from counted ones.
const RANDOM: u64 = 1 << 63;

static HAS_MET_OTHER_JOBS: AtomicBool = AtomicBool::new(false);

/// A communicator's number. Its low two bits say what a message is for. The count in it has 39 bits,
/// which last for days of making communicators and nothing else.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Context(pub(super) u64);

impl Context {
    /// Set in the source of a partitioned send's first message.
    pub const PARTITIONED: u32 = 1 << 31;

    pub(super) const WORLD: Self = Self::new(0, 0);
    pub(super) const SELF: Self = Self::new(0, 1);
    /// For making a communicator that has no parent.
    pub(super) const PARENTLESS: Self = Self::new(0, 2);
    /// Of a duplicate that is still being made. Nobody sends on it.
    pub(super) const UNKNOWN: Self = Self::new(0, 3);
    /// Among the ranks of one host, while the job starts.
    pub(super) const HOST: Self = Self::new(0, 4);

    const fn new(count: u64, maker: Process) -> Self {
        Self((count << PROCESS_BITS | maker as u64) << USE_BITS)
    }

    pub(super) fn fresh(me: Process) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        if HAS_MET_OTHER_JOBS.load(Ordering::Relaxed) {
            // The hasher's key comes from the kernel.
            return Self(RandomState::new().hash_one(count) << USE_BITS | RANDOM);
        }
        Self::new(count, me)
    }

    /// Makes the contexts to come fit for communicators that span jobs.
    pub(super) fn expect_other_jobs() {
        HAS_MET_OTHER_JOBS.store(true, Ordering::Relaxed);
    }

    /// The context of the program's own messages.
    #[inline(always)]
    pub fn point_to_point(self) -> u64 {
        self.0
    }

    /// Whether a message with this context is one of the program's own.
    pub fn is_point_to_point(context: u64) -> bool {
        context.trailing_zeros() >= USE_BITS
    }

    #[inline(always)]
    pub(super) fn collective(self) -> u64 {
        self.0 | 1
    }

    /// The point-to-point context of the communicator that has `context` among its own.
    pub fn owner_of(context: u64) -> u64 {
        context >> USE_BITS << USE_BITS
    }

    /// Whether a message with this context is part of a collective.
    pub fn is_for_collectives(context: u64) -> bool {
        matches!(context - Self::owner_of(context), 1 | 2)
    }

    /// For a collective among some of the members, under the user's tag.
    pub(super) fn subgroup(self) -> u64 {
        self.0 | 2
    }

    /// The envelope of the message that pairs a partitioned send with its receive. It shares the
    /// leaders' space, under a source that no leader has.
    pub fn partitioned(self, source: u32, tag: u32) -> Envelope {
        Envelope {
            context: self.leaders(),
            source: source | Self::PARTITIONED,
            tag,
        }
    }

    /// For the two leaders of a new intercommunicator, under the user's tag.
    pub(super) fn leaders(self) -> u64 {
        self.0 | 3
    }
}
