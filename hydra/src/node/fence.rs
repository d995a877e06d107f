//! One node's part in a world's PMI barrier, which PMI-2 and PMIx call a fence.

use std::collections::{HashMap, HashSet};

use oxmpi_pmi::Pair;

/// Who must arrive: a local rank, or a branch for all the ranks below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Member {
    Rank(usize),
    Branch(usize),
}

/// Ranks that have ended are not waited for.
#[derive(Default)]
pub struct Fence {
    /// How many living ranks each member stands for.
    living: HashMap<Member, usize>,
    arrived: HashSet<Member>,
    values: Vec<Pair>,
}

impl Fence {
    pub fn add_rank(&mut self, member: Member) {
        *self.living.entry(member).or_default() += 1;
    }

    pub fn remove_rank(&mut self, member: Member) {
        match self.living.get_mut(&member) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                self.living.remove(&member);
                self.arrived.remove(&member);
            }
        }
    }

    pub fn is_deserted(&self) -> bool {
        self.living.is_empty()
    }

    /// The branches with living ranks.
    pub fn branches(&self) -> Vec<usize> {
        let branch = |member: &Member| match *member {
            Member::Branch(index) => Some(index),
            Member::Rank(_) => None,
        };
        self.living.keys().filter_map(branch).collect()
    }

    pub fn arrive(&mut self, member: Member, values: Vec<Pair>) {
        self.arrived.insert(member);
        self.values.extend(values);
    }

    /// If all have arrived, returns the key-value pairs that they stored, and starts the next barrier.
    pub fn complete(&mut self) -> Option<Vec<Pair>> {
        (!self.is_deserted() && self.arrived.len() == self.living.len()).then(|| {
            self.arrived.clear();
            std::mem::take(&mut self.values)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_is_awaited_until_its_last_rank_ends() {
        let mut fence = Fence::default();
        for member in [Member::Rank(0), Member::Branch(0), Member::Branch(0)] {
            fence.add_rank(member);
        }
        let values = vec![("key".to_owned(), vec![1])];
        fence.arrive(Member::Rank(0), values.clone());
        fence.remove_rank(Member::Branch(0));
        assert_eq!(fence.complete(), None);
        fence.remove_rank(Member::Branch(0));
        assert_eq!(fence.complete(), Some(values));
        assert_eq!(fence.complete(), None);
    }
}
