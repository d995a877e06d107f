//! What an origin keeps for each target that it reaches by messages.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use oxmpi_runtime::layout::{Buffer, Layout};
use oxmpi_runtime::request::service::remote_memory::RemoteId;
use oxmpi_runtime::{Error, Result};
use parking_lot::Mutex;

use crate::ledger::Ledger;
use crate::wire::SLOTS;

/// A longer put or get goes in a message of its own, which then costs less than two more copies.
pub(crate) const LONGEST_COPIED: usize = 4096;
/// More accesses than this between two flushes are cheaper in a batch than one by one.
pub(crate) const SINGLE_ACCESSES_PER_FLUSH: u32 = 32;
/// An idle outbox keeps no more memory than this.
const IDLE_BYTES: usize = 4096;

/// The first error that a server found, kept for the call that ends the accesses.
#[derive(Default)]
pub(crate) struct Failure {
    is_set: AtomicBool,
    error: Mutex<Option<Error>>,
}

impl Failure {
    pub fn set(&self, error: Error) {
        self.error.lock().get_or_insert(error);
        self.is_set.store(true, Relaxed);
    }

    #[inline]
    pub fn take(&self) -> Result<()> {
        if self.is_set.load(Relaxed) && self.is_set.swap(false, Relaxed) {
            return self.error.lock().take().map_or(Ok(()), Err);
        }
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Outbox {
    pub rank: usize,
    pub ledger: Ledger,
    /// Held while a thread takes the lock that `MPI_Win_lock_all` deferred.
    pub locking: Mutex<()>,
    pub batch: Mutex<Batch>,
    pub failure: Failure,
    /// The settled mark plus one, as of the last time that the origin was idle. If it is unchanged
    /// the next time, the target has stalled.
    pub stalled_at: AtomicU64,
    /// How many more puts and gets may be [cross-process copies](crate::cross_copy).
    pub copies_left: AtomicUsize,
    /// The target's part as [the adapter](crate::rdma) knows it, and how many short accesses have been
    /// offered to that since the last flush.
    pub remote: OnceLock<Option<RemoteId>>,
    pub short_accesses: AtomicU32,
}

impl Outbox {
    /// Waits for the transfers up to `mark`, and reports what the server refused.
    #[inline]
    pub fn settle(&self, mark: u64) -> Result<()> {
        self.ledger.wait(mark)?;
        self.failure.take()
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    pub bytes: Vec<u8>,
    /// Where the bytes of the reply go.
    pub results: Vec<Buffer>,
    pub fetched: usize,
    /// Whether there have been accesses whose completion no reply will confirm.
    pub is_unconfirmed: bool,
    /// Whether the outbox is among the window's busy ones.
    pub is_listed: bool,
    /// The mark that covers every long put and get, and every access by the adapter.
    pub long_mark: u64,
    /// The layouts that the server has.
    pub slots: [Option<Layout>; SLOTS],
    pub next_slot: usize,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn fetches(&self) -> bool {
        !self.results.is_empty()
    }

    pub fn shrink(&mut self) {
        self.bytes.shrink_to(IDLE_BYTES);
    }
}
