//! The subgroups that one rank belongs to, on two levels.
//!
//! A host with many ranks has two levels of its own, on which its groups stand for hosts.

use std::ops::Range;

use super::team::{Medium, Members, Team};
use crate::shape::starts;
use crate::tuning::{SLICE, SLICES_MAX};
use crate::{Exchange, Hosts};

pub struct Levels<'a, X> {
    pub hosts: &'a Hosts,
    /// The number of this rank's host.
    pub here: usize,
    pub everyone: Team<'a, X>,
    /// The ranks of this host.
    pub host: Team<'a, X>,
}

impl<'a, X: Exchange> Levels<'a, X> {
    /// The top two levels.
    pub fn new(group: &'a X, hosts: &'a Hosts) -> Self {
        assert_eq!(hosts.starts()[hosts.count()], group.size());
        let is_one_host = hosts.count() == 1;
        let levels = Self::of(Team {
            group,
            hosts,
            within: None,
            members: Members::Everyone,
            medium: if is_one_host {
                Medium::Area
            } else {
                Medium::Network
            },
            rank: group.rank(),
            size: group.size(),
        });
        match is_one_host {
            true => levels.groups().unwrap_or(levels),
            false => levels,
        }
    }

    fn of(everyone: Team<'a, X>) -> Self {
        let hosts = everyone.hosts;
        let here = hosts.host_of(everyone.rank);
        let Range { start: first, end } = hosts.positions_on(here);
        let host = Team {
            members: Members::Host { first },
            medium: hosts.groups().map_or(Medium::Area, |_| Medium::Memory),
            rank: hosts.position_of(everyone.rank) - first,
            size: end - first,
            ..everyone
        };
        Self {
            hosts,
            here,
            everyone,
            host,
        }
    }

    /// The levels within this host, if it has groups.
    pub fn groups(&self) -> Option<Self> {
        Some(Self::of(Team {
            hosts: self.hosts.groups()?,
            within: Some((self.hosts, self.positions().start)),
            members: Members::Everyone,
            ..self.host
        }))
    }

    /// Whether the levels are real hosts, and there are several.
    pub fn spans_hosts(&self) -> bool {
        self.everyone.networked()
    }

    /// Whether reductions must ignore the hosts.
    pub fn is_reproducible(&self) -> bool {
        self.spans_hosts() && self.everyone.group.is_reproducible()
    }

    /// All the ranks, for a reduction on one level.
    pub fn reducers(&self) -> Team<'a, X> {
        let medium = match self.is_reproducible() {
            true => Medium::AsOneHost,
            false => self.everyone.medium,
        };
        Team {
            medium,
            ..self.everyone
        }
    }

    /// Whether there is only one host, or only one rank on each, so that one level is enough.
    pub fn is_flat(&self) -> bool {
        self.hosts.count() == 1 || self.hosts.most_ranks() == 1
    }

    /// This host's leader, as a rank of [`Self::host`]. A root leads its own host, which saves it a
    /// hop. For a collective with no root, pass 0.
    pub fn leader(&self, root: usize) -> usize {
        let (position, here) = (self.hosts.position_of(root), self.positions());
        if here.contains(&position) {
            position - here.start
        } else {
            0
        }
    }

    /// The leaders, in the order of their hosts, if this rank is one.
    pub fn leaders(&self, root: usize) -> Option<Team<'a, X>> {
        (self.host.rank == self.leader(root)).then(|| Team {
            members: Members::Leaders {
                root,
                root_host: self.hosts.host_of(root),
            },
            rank: self.here,
            size: self.hosts.count(),
            ..self.everyone
        })
    }

    /// The positions of this host's ranks.
    pub fn positions(&self) -> Range<usize> {
        self.hosts.positions_on(self.here)
    }

    /// How many bytes go through both levels at a time. That bounds the scratch, keeps the data in
    /// the caches, and lets the network carry one stage while the hosts work on another.
    pub fn stage(&self) -> usize {
        (SLICE * self.hosts.count()).min(SLICES_MAX)
    }

    /// The offsets of the ranks' parts when they are laid end to end, host by host. `len` gives
    /// each rank's length.
    pub fn offsets(&self, len: impl Fn(usize) -> usize) -> Offsets {
        let by_position: Vec<_> = starts(self.hosts.ranks().map(len)).collect();
        let by_host = (self.hosts.starts().iter()).map(|&first| by_position[first]);
        Offsets {
            by_host: by_host.collect(),
            by_position,
        }
    }
}

/// Where each part starts, then where the last one ends.
pub struct Offsets {
    pub by_position: Vec<usize>,
    pub by_host: Vec<usize>,
}

impl Offsets {
    pub fn total(&self) -> usize {
        self.by_host[self.by_host.len() - 1]
    }

    pub fn at(&self, position: usize) -> Range<usize> {
        self.by_position[position]..self.by_position[position + 1]
    }
}
