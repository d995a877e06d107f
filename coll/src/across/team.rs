//! Some ranks of a group, as an exchange of their own.

use oxmpi_datatype::{Buffer, ReduceOnReceive};

use crate::{Exchange, Hosts};

/// Who is in a team.
#[derive(Clone, Copy)]
pub enum Members {
    Everyone,
    /// The ranks of one host, from this position on.
    Host {
        first: usize,
    },
    /// The lowest rank of each host, but `root` for its own.
    Leaders {
        root: usize,
        root_host: usize,
    },
}

/// What a team's algorithms are chosen for.
#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    /// Shared memory, among the ranks that have the shared area.
    Area,
    /// Shared memory, by messages alone.
    Memory,
    Network,
    /// The ranks are on several hosts, but act as they would on one.
    AsOneHost,
}

pub struct Team<'a, X> {
    pub group: &'a X,
    pub hosts: &'a Hosts,
    /// If `hosts` are the groups of one host: the real hosts, and that host's first position.
    pub within: Option<(&'a Hosts, usize)>,
    pub members: Members,
    pub medium: Medium,
    pub rank: usize,
    pub size: usize,
}

impl<X> Team<'_, X> {
    fn in_group(&self, member: usize) -> usize {
        let rank = match self.members {
            Members::Everyone => member,
            Members::Host { first } => self.hosts.rank_at(first + member),
            Members::Leaders { root, root_host } if member == root_host => root,
            Members::Leaders { .. } => self.hosts.rank_at(self.hosts.starts()[member]),
        };
        (self.within).map_or(rank, |(hosts, first)| hosts.rank_at(first + rank))
    }
}

// SAFETY: it only renumbers the ranks of an exchange, which keeps the contract.
#[allow(unsafe_code)]
unsafe impl<X: Exchange> Exchange for Team<'_, X> {
    type Transfer = X::Transfer;
    type Area = X::Area;

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    /// Hosts may differ in this, and all ranks must choose alike, so it counts only within a host.
    fn oversubscribed(&self) -> bool {
        matches!(self.medium, Medium::Area | Medium::Memory) && self.group.oversubscribed()
    }

    fn core_cache(&self) -> usize {
        self.group.core_cache()
    }

    fn networked(&self) -> bool {
        self.medium == Medium::Network
    }

    fn send(&self, to: usize, data: &Buffer) -> X::Transfer {
        self.group.send(self.in_group(to), data)
    }

    fn receive(&self, from: usize, into: &Buffer) -> X::Transfer {
        self.group.receive(self.in_group(from), into)
    }

    fn receive_reducing(
        &self,
        from: usize,
        into: &Buffer,
        reduction: ReduceOnReceive,
    ) -> X::Transfer {
        self.group
            .receive_reducing(self.in_group(from), into, reduction)
    }

    fn wait(&self, transfer: X::Transfer) -> impl Future<Output = ()> {
        self.group.wait(transfer)
    }

    fn wait_for_length(&self, receive: X::Transfer) -> impl Future<Output = usize> {
        self.group.wait_for_length(receive)
    }

    fn misfit(&self, from: usize, arrived: usize, room: usize) {
        self.group.misfit(self.in_group(from), arrived, room);
    }

    fn area(&self) -> Option<&X::Area> {
        (self.medium == Medium::Area).then(|| self.group.area())?
    }
}
