//! The machines that the simulation runs on.

use crate::Hosts;

/// How the ranks are spread over hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    OneHost,
    /// This many consecutive ranks on each host.
    Blocks(usize),
    /// Dealt to this many hosts in turn.
    RoundRobin(usize),
    /// 1, 3, 5 and so on consecutive ranks.
    Growing,
    /// Each on any of this many hosts.
    Scattered(usize),
}

/// Where the ranks run.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// Ranks in the first group, and in the second if there is one.
    pub groups: [usize; 2],
    pub placement: Placement,
    /// Whether hosts have these. Among several hosts, some do not.
    pub area: bool,
    pub oversubscribed: bool,
    /// Whether hosts with many ranks are divided into groups.
    pub grouped: bool,
    pub reproducible: bool,
    pub seed: u64,
    /// Changes the order of events, and nothing else.
    pub order: u64,
    /// Whether to use the algorithms for long data, whatever its length.
    pub stepwise: bool,
}

impl Machine {
    /// One group, with no shared area and no oversubscription.
    pub fn plain(ranks: usize, placement: Placement) -> Self {
        Self {
            groups: [ranks, 0],
            placement,
            area: false,
            oversubscribed: false,
            grouped: false,
            reproducible: false,
            seed: ranks as u64,
            order: 0,
            stepwise: false,
        }
    }

    pub fn ranks(self) -> usize {
        self.groups[0] + self.groups[1]
    }

    pub fn between(self) -> bool {
        self.groups[1] > 0
    }

    /// The ranks of `rank`'s own group.
    pub fn group(self, rank: usize) -> std::ops::Range<usize> {
        if rank < self.groups[0] {
            0..self.groups[0]
        } else {
            self.groups[0]..self.ranks()
        }
    }

    /// The ranks that `rank` exchanges data with.
    pub fn peers(self, rank: usize) -> std::ops::Range<usize> {
        let opposite = if rank < self.groups[0] {
            self.groups[0]
        } else {
            0
        };
        self.group(if self.between() { opposite } else { rank })
    }

    pub fn host(self, rank: usize) -> usize {
        match self.placement {
            Placement::OneHost => 0,
            Placement::Blocks(ranks) => rank / ranks,
            Placement::RoundRobin(hosts) => rank % hosts,
            Placement::Growing => rank.isqrt(),
            Placement::Scattered(hosts) => self.chance(rank).usize(..hosts),
        }
    }

    /// Where `rank`'s own group is.
    pub fn hosts(self, rank: usize) -> Hosts {
        let hosts = Hosts::new(self.group(rank).map(|rank| self.host(rank) as u32));
        match self.grouped {
            true => hosts.with_groups(rank - self.group(rank).start, self.traits(rank)[1]),
            false => hosts,
        }
    }

    /// Whether `rank`'s host has a shared area, and whether it is oversubscribed.
    pub fn traits(self, rank: usize) -> [bool; 2] {
        let mut chance = self.chance(self.host(rank));
        [self.area, self.oversubscribed]
            .map(|has| (self.placement == Placement::OneHost || chance.u8(..4) > 0) && has)
    }

    fn chance(self, of: usize) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.seed << 16 | of as u64)
    }
}
