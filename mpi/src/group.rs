//! Groups.

use std::sync::Arc;

use oxmpi_runtime::group;
pub use oxmpi_runtime::group::Likeness;

use crate::error::int;
use crate::{ErrorClass, Result};

/// An ordered set of processes. Making one is local, and clones share it.
#[derive(Clone, Debug)]
pub struct Group(pub(crate) Arc<group::Group>);

impl Group {
    /// How many members it has.
    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Result<Option<usize>> {
        call!("MPI_Group_rank", self.0.own_rank())
    }

    /// The rank in `other` of this group's member `rank`, if it is in both.
    pub fn translate(&self, rank: usize, other: &Self) -> Result<Option<usize>> {
        call!("MPI_Group_translate_ranks", {
            let rank = self.0.check_rank(int(rank, ErrorClass::Rank, "rank")?)?;
            Ok(other.0.rank_of(self.0.process(rank)))
        })
    }

    /// How alike the two are.
    pub fn compare(&self, other: &Self) -> Likeness {
        self.0.compare(&other.0)
    }

    /// The members with these distinct ranks, in the order given.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        let ranks = self.listed(ranks);
        call!(
            "MPI_Group_incl",
            Ok(Self(Arc::new(self.0.include(&ranks?)?)))
        )
    }

    /// The members without these distinct ranks.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        let ranks = self.listed(ranks);
        call!(
            "MPI_Group_excl",
            Ok(Self(Arc::new(self.0.difference(&self.0.include(&ranks?)?))))
        )
    }

    /// A longer list than the group has a fault among its first ranks, so an endless one is refused.
    fn listed(&self, ranks: impl IntoIterator<Item = usize>) -> oxmpi_runtime::Result<Vec<i32>> {
        let ranks = ranks.into_iter().take(self.size() + 1);
        ranks
            .map(|rank| int(rank, ErrorClass::Rank, "rank"))
            .collect()
    }

    /// Its members, then the others of `other`.
    pub fn union(&self, other: &Self) -> Self {
        Self(Arc::new(self.0.union(&other.0)))
    }

    /// Its members that are in `other`.
    pub fn intersection(&self, other: &Self) -> Self {
        Self(Arc::new(self.0.intersection(&other.0)))
    }

    /// Its members that are not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        Self(Arc::new(self.0.difference(&other.0)))
    }
}
