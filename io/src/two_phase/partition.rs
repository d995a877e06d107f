//! Whether a collective call aggregates, and how it divides the file. All ranks decide alike.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::Direction;
use crate::hints::{Aggregation, When};

/// A shorter window is not worth a system call of its own.
const SHORTEST_WINDOW: u64 = 64 << 10;
/// Reads from a local disk share no lock, so they gain only while runs are shorter than a page.
const LONG_LOCAL_READ: usize = 4 << 10;

/// What one rank asks for. A rank with no bytes takes no part.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Demand {
    pub start: u64,
    pub end: u64,
    pub bytes: u64,
    /// An estimate, of at least 1.
    pub runs: u64,
}

/// The file as a row of equal windows, which are assigned to the aggregators round-robin.
#[derive(Debug)]
pub struct Partition {
    /// The first byte that any rank asks for.
    pub first: u64,
    origin: u64,
    window: u64,
    aggregators: u64,
}

/// Whether the call has short runs that other ranks' runs could lengthen.
fn is_worthwhile(demands: &mut [Demand], long_run: usize, is_each_call_costly: bool) -> bool {
    let total = |of: fn(&Demand) -> u64| demands.iter().map(of).fold(0, u64::saturating_add);
    let (bytes, runs) = (total(|demand| demand.bytes), total(|demand| demand.runs));
    if demands.len() < 2 || bytes / runs >= long_run as u64 {
        return false;
    }
    if is_each_call_costly {
        return true;
    }
    if runs == demands.len() as u64 {
        return false;
    }
    demands.sort_unstable_by_key(|demand| demand.start);
    demands.windows(2).any(|pair| pair[1].start < pair[0].end)
}

impl Partition {
    /// `None` if it is better for each rank to move its own bytes.
    pub fn new(
        mut demands: Vec<Demand>,
        direction: Direction,
        hints: &Aggregation,
        is_each_call_costly: bool,
    ) -> Option<Self> {
        demands.retain(|demand| demand.bytes > 0);
        let first = demands.iter().map(|demand| demand.start).min()?;
        let end = demands.iter().map(|demand| demand.end).max()?;
        let long_run = match direction {
            Direction::Read if !is_each_call_costly => LONG_LOCAL_READ,
            _ => hints.long_run,
        };
        let aggregates = match hints.when(direction) {
            When::WORTHWHILE => is_worthwhile(&mut demands, long_run, is_each_call_costly),
            when => when == When::ALWAYS,
        };
        let (longest, aggregators) = (hints.window as u64, hints.aggregators as u64);
        let stripe = longest.min(hints.stripe as u64);
        let origin = first - first % stripe;
        let even = (end - origin).div_ceil(aggregators).max(SHORTEST_WINDOW);
        aggregates.then_some(Self {
            first,
            origin,
            window: (even.next_multiple_of(stripe)).min(longest - longest % stripe),
            aggregators,
        })
    }

    /// The length of a window.
    pub fn window(&self) -> usize {
        self.window as usize
    }

    /// A window for each aggregator, in ascending order, of which the first holds `byte`.
    pub fn round(&self, byte: u64) -> impl Iterator<Item = (usize, Range<u64>)> {
        let first = (byte - self.origin) / self.window;
        (first..first + self.aggregators).map(|index| {
            let start = self.origin + index * self.window;
            let aggregator = (index % self.aggregators) as usize;
            (aggregator, start..start + self.window)
        })
    }
}

/// The ranks in the order in which they become aggregators: one from each host, then a second...
pub fn candidates(hosts: &[u64]) -> Vec<usize> {
    let mut seen = rustc_hash::FxHashMap::default();
    let mut turns = Vec::from_iter(hosts.iter().enumerate().map(|(rank, host)| {
        let earlier: &mut usize = seen.entry(host).or_default();
        *earlier += 1;
        (*earlier, rank)
    }));
    turns.sort_unstable();
    turns.into_iter().map(|(_, rank)| rank).collect()
}
