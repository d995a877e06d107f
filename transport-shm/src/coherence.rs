//! A model of the caches of a node, for tests in which one thread plays every rank.
//!
//! It sees each access to this crate's atomics, records and chunks. A line *moves* when a rank touches
//! one that another rank wrote last, and has no copy of it. Caches are unbounded and private, and a line
//! always comes from its writer, so shared caches would only do better. Prefetches and doorbells are left out.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use crate::segment::LINE;

thread_local! {
    static MODEL: RefCell<Option<Model>> = const { RefCell::new(None) };
}

/// The ranks of one L3 cache.
const CACHE_RANKS: usize = 8;

/// The lines that have moved since counting began.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// To each rank.
    pub by_rank: Vec<usize>,
    pub within_cache: usize,
    pub within_socket: usize,
    pub between_sockets: usize,
    /// The lines whose atomics three or more ranks have written. Two may just be taking turns, and
    /// other data has one owner at a time.
    pub contended: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
    AtomicWrite,
}

#[derive(Default)]
struct Line {
    last_writer: Option<usize>,
    holders: Vec<usize>,
    writers: BTreeSet<usize>,
}

/// A node of two sockets, with consecutive ranks on neighbouring cores.
#[derive(Default)]
struct Model {
    running: usize,
    lines: HashMap<usize, Line>,
    counts: Counts,
}

impl Model {
    fn touch(&mut self, address: usize, access: Access) {
        let (rank, counts) = (self.running, &mut self.counts);
        let line = self.lines.entry(address).or_default();
        if !line.holders.contains(&rank) {
            line.holders.push(rank);
            if let Some(writer) = line.last_writer {
                let share = |ranks: usize| writer / ranks == rank / ranks;
                counts.by_rank[rank] += 1;
                *match () {
                    () if !share(counts.by_rank.len() / 2) => &mut counts.between_sockets,
                    () if !share(CACHE_RANKS) => &mut counts.within_socket,
                    () => &mut counts.within_cache,
                } += 1;
            }
        }
        if access != Access::Read {
            line.last_writer = Some(rank);
            line.holders.retain(|&holder| holder == rank);
        }
        if access == Access::AtomicWrite {
            counts.contended += usize::from(line.writers.insert(rank) && line.writers.len() == 3);
        }
    }
}

fn with_model(action: impl FnOnce(&mut Model)) {
    MODEL.with_borrow_mut(|model| model.as_mut().map(action));
}

/// Starts a model with empty caches.
pub fn start(ranks: usize) {
    let mut model = Model::default();
    model.counts.by_rank = vec![0; ranks];
    MODEL.set(Some(model));
}

/// Says whose accesses follow.
pub fn run_as(rank: usize) {
    with_model(|model| model.running = rank);
}

/// Gives the counts, and counts afresh. The caches stay as they are.
pub fn take_counts() -> Counts {
    let mut taken = Counts::default();
    with_model(|model| {
        taken.by_rank = vec![0; model.counts.by_rank.len()];
        std::mem::swap(&mut taken, &mut model.counts);
        model
            .lines
            .values_mut()
            .for_each(|line| line.writers.clear());
    });
    taken
}

fn note(start: *const u8, len: usize, access: Access) {
    let lines = start.addr() / LINE..(start.addr() + len).div_ceil(LINE);
    if len > 0 {
        with_model(|model| lines.for_each(|line| model.touch(line, access)));
    }
}

pub fn note_read(start: *const u8, len: usize) {
    note(start, len, Access::Read);
}

pub fn note_write(start: *const u8, len: usize) {
    note(start, len, Access::Write);
}

/// The standard atomics, which tell the model of each access.
pub mod atomic {
    pub use std::sync::atomic::{Ordering, fence};

    use super::Access;

    macro_rules! counted {
        ($name:ident, $word:ty) => {
            #[derive(Default)]
            #[repr(transparent)]
            pub struct $name(std::sync::atomic::$name);

            #[allow(dead_code, reason = "each width uses only some of these")]
            impl $name {
                fn touched(&self, access: Access) -> &std::sync::atomic::$name {
                    super::note(self.0.as_ptr().cast(), 1, access);
                    &self.0
                }

                pub fn load(&self, order: Ordering) -> $word {
                    self.touched(Access::Read).load(order)
                }

                pub fn store(&self, value: $word, order: Ordering) {
                    self.touched(Access::AtomicWrite).store(value, order);
                }

                pub fn compare_exchange(&self, old: $word, new: $word, success: Ordering, failure: Ordering) -> Result<$word, $word> {
                    self.touched(Access::AtomicWrite).compare_exchange(old, new, success, failure)
                }

                pub fn fetch_update(&self, success: Ordering, failure: Ordering, change: impl FnMut($word) -> Option<$word>) -> Result<$word, $word> {
                    self.touched(Access::AtomicWrite).fetch_update(success, failure, change)
                }

                counted!($word: swap, fetch_add, fetch_sub, fetch_and, fetch_or);
            }
        };
        ($word:ty: $($update:ident),*) => {$(
            pub fn $update(&self, value: $word, order: Ordering) -> $word {
                self.touched(Access::AtomicWrite).$update(value, order)
            }
        )*};
    }

    counted!(AtomicU32, u32);
    counted!(AtomicU64, u64);
}
