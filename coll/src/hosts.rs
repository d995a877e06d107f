//! Which ranks of a group share a host.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::halving::Parts;
use crate::shape::starts;
use crate::tuning::{FLAT_RANKS, GROUP_RANKS, OVERSUBSCRIBED_GROUP_RANKS};

/// Whether so many ranks of one host are divided into groups.
pub fn needs_groups(ranks: usize, oversubscribed: bool) -> bool {
    ranks
        > if oversubscribed {
            OVERSUBSCRIBED_GROUP_RANKS
        } else {
            FLAT_RANKS
        }
}

/// Where the ranks of a communicator are. It is the same on all the ranks of a host.
///
/// Hosts are numbered in the order of their lowest ranks. A rank's *position* is its place in a
/// list of all ranks, host by host.
#[derive(Clone, Debug)]
pub struct Hosts {
    /// The first position of each host, then the number of ranks.
    starts: Box<[usize]>,
    /// The rank at each position, and the position of each rank. Empty if those are equal.
    ranks: Box<[u32]>,
    positions: Box<[u32]>,
    most_ranks: usize,
    /// The groups of this host's ranks, which stand for hosts on the level below.
    groups: Option<Box<Self>>,
}

impl Hosts {
    /// Takes a label for each rank, which is equal for ranks that share memory.
    pub fn new(labels: impl IntoIterator<Item = u32>) -> Self {
        let (mut numbers, mut sizes) = (FxHashMap::default(), Vec::new());
        let hosts: Vec<usize> = (labels.into_iter())
            .map(|label| {
                let host = *numbers.entry(label).or_insert(sizes.len());
                sizes.resize(sizes.len().max(host + 1), 0);
                sizes[host] += 1;
                host
            })
            .collect();
        let (mut ranks, mut positions) = (Vec::new(), Vec::new());
        if !hosts.is_sorted() {
            ranks.extend(0..hosts.len() as u32);
            ranks.sort_by_key(|&rank| hosts[rank as usize]);
            positions.resize(ranks.len(), 0);
            for (position, &rank) in (0..).zip(&ranks) {
                positions[rank as usize] = position;
            }
        }
        Self {
            most_ranks: sizes.iter().copied().max().unwrap_or(0),
            starts: starts(sizes).collect(),
            ranks: ranks.into(),
            positions: positions.into(),
            groups: None,
        }
    }

    /// Divides the host of `rank` into groups of consecutive ranks, if it [needs them](needs_groups).
    ///
    /// The groups come from repeated halving, so they do not change the order of a reduction.
    pub fn with_groups(mut self, rank: usize, oversubscribed: bool) -> Self {
        let ranks = self.positions_on(self.host_of(rank)).len();
        self.groups = needs_groups(ranks, oversubscribed).then(|| {
            let most = if oversubscribed {
                OVERSUBSCRIBED_GROUP_RANKS
            } else {
                GROUP_RANKS
            };
            let parts = Parts::new(0..ranks, ranks.div_ceil(most).next_power_of_two());
            Box::new(Self::new((0..ranks).map(|it| parts.index_of(it) as u32)))
        });
        self
    }

    pub(crate) fn groups(&self) -> Option<&Self> {
        self.groups.as_deref()
    }

    /// How many hosts there are.
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The ranks that would share an area with `rank`, in order: those of its group, or else of its host.
    /// If there are groups, `rank` must be on their host.
    pub fn area_ranks(&self, rank: usize) -> impl ExactSizeIterator<Item = usize> {
        let mut positions = self.positions_on(self.host_of(rank));
        if let Some(groups) = self.groups() {
            let first = positions.start;
            let group = groups.positions_on(groups.host_of(self.position_of(rank) - first));
            positions = first + group.start..first + group.end;
        }
        positions.map(|position| self.rank_at(position))
    }

    /// How many ranks the fullest host has.
    pub(crate) fn most_ranks(&self) -> usize {
        self.most_ranks
    }

    /// Whether each host's ranks are consecutive, so that positions are ranks.
    pub(crate) fn in_rank_order(&self) -> bool {
        self.ranks.is_empty()
    }

    pub(crate) fn rank_at(&self, position: usize) -> usize {
        (self.ranks.get(position)).map_or(position, |&rank| rank as usize)
    }

    pub(crate) fn position_of(&self, rank: usize) -> usize {
        (self.positions.get(rank)).map_or(rank, |&position| position as usize)
    }

    pub(crate) fn host_of(&self, rank: usize) -> usize {
        let position = self.position_of(rank);
        self.starts.partition_point(|&start| start <= position) - 1
    }

    pub(crate) fn positions_on(&self, host: usize) -> Range<usize> {
        self.starts[host]..self.starts[host + 1]
    }

    /// The first position of each host, then the number of ranks.
    pub(crate) fn starts(&self) -> &[usize] {
        &self.starts
    }

    /// The rank at each position.
    pub(crate) fn ranks(&self) -> impl Iterator<Item = usize> {
        (0..self.starts[self.count()]).map(|position| self.rank_at(position))
    }
}
