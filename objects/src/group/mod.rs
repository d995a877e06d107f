//! Ordered sets of processes (MPI 5.0, section 7.3). Every operation takes linear time at most.

pub mod other_jobs;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};

use oxmpi_process::{ErrorClass, Result, ensure, member, phase};
use rustc_hash::FxHashSet;

use self::other_jobs::Reservation;
use crate::{Handle, Object};

/// A process as this one numbers it: the job's own by their ranks, then other jobs' as they are met.
/// The number of another job's process lasts only while some group has it.
pub type Process = u32;

/// `MPI_GROUP_EMPTY`.
pub const EMPTY: Handle<Group> = Handle::from_index(0);

/// An ordered set of processes. One whose members are evenly spaced takes constant memory.
#[derive(Clone, Debug)]
pub struct Group {
    size: usize,
    first: Process,
    highest: Process,
    /// Added with wrapping, so it can stand for a negative step.
    stride: Process,
    /// Every member if they are not evenly spaced, and otherwise empty.
    list: Box<[Process]>,
    /// The inverse of `list`, made on first use.
    ranks: OnceLock<BTreeMap<Process, u32>>,
    /// Its type belongs to a crate above this one.
    session: Option<Weak<dyn Any + Send + Sync>>,
    reservation: Option<Arc<Reservation>>,
}

/// How alike two groups are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// The same members in the same order.
    Identical,
    /// The same members in another order.
    Similar,
    /// Different members.
    Unequal,
}

crate::stored!(Group);

impl Object for Group {
    const KIND: &'static str = "group";
    const CLASS: ErrorClass = ErrorClass::Group;
    const PREDEFINED: u32 = 1;

    fn predefined(_index: u32) -> Option<Arc<Self>> {
        Some(Arc::new(Self::new([])))
    }
}

impl Group {
    /// The group of these distinct processes, in this order.
    pub fn new(processes: impl IntoIterator<Item = Process>) -> Self {
        let mut group = Self {
            size: 0,
            first: 0,
            highest: 0,
            stride: 1,
            list: Box::default(),
            ranks: OnceLock::new(),
            session: None,
            reservation: None,
        };
        let mut rest = processes.into_iter();
        while let Some(process) = rest.next() {
            match group.size {
                0 => group.first = process,
                1 => group.stride = process.wrapping_sub(group.first),
                rank if process == group.process(rank) => {}
                _ => {
                    group.list = group.processes().chain([process]).chain(rest).collect();
                    group.size = group.list.len();
                    break;
                }
            }
            group.size += 1;
        }
        let ends = [group.first, group.process(group.size.saturating_sub(1))];
        group.highest = group.list.iter().copied().chain(ends).max().unwrap_or(0);
        group.reservation = Reservation::of(&group).map(Arc::new);
        group
    }

    /// The same group, as part of `session`.
    pub fn in_session(self, session: &Arc<impl Any + Send + Sync>) -> Self {
        let session = Some(Arc::downgrade(session) as _);
        Self { session, ..self }
    }

    /// The group of these distinct processes, in the same session as this one.
    pub fn sibling(&self, processes: impl IntoIterator<Item = Process>) -> Self {
        let session = self.session.clone();
        Self {
            session,
            ..Self::new(processes)
        }
    }

    /// The session that it was made in, while that is open.
    pub fn session(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        self.session.as_ref()?.upgrade()
    }

    /// Whether its members all belong to this job, which has `ranks` ranks.
    #[inline]
    pub fn is_within(&self, ranks: usize) -> bool {
        self.highest < ranks as Process
    }

    /// How many members it has.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The member with this rank, which must be below the size.
    #[inline(always)]
    pub fn process(&self, rank: usize) -> Process {
        match self.list.get(rank) {
            Some(&process) => process,
            None => (self.first).wrapping_add(self.stride.wrapping_mul(rank as u32)),
        }
    }

    /// The members, in order.
    pub fn processes(&self) -> impl ExactSizeIterator<Item = Process> {
        (0..self.size).map(|rank| self.process(rank))
    }

    /// The rank of `process`, if it is a member.
    pub fn rank_of(&self, process: Process) -> Option<usize> {
        if self.list.is_empty() {
            // Processes are ranks, so they and their differences fit an `i32`.
            let distance = i64::from(process) - i64::from(self.first);
            let rank = distance.checked_div(i64::from(self.stride as i32))?;
            let rank = usize::try_from(rank).ok()?;
            return (rank < self.size && self.process(rank) == process).then_some(rank);
        }
        let ranks = (self.ranks).get_or_init(|| self.processes().zip(0..).collect());
        ranks.get(&process).map(|&rank| rank as usize)
    }

    /// Whether `process` is a member.
    pub fn contains(&self, process: Process) -> bool {
        self.rank_of(process).is_some()
    }

    /// The rank of the calling process, if it is a member.
    pub fn own_rank(&self) -> Result<Option<usize>> {
        phase::check_joined()?;
        Ok(member::current().and_then(|member| self.rank_of(member.rank as Process)))
    }

    /// Checks a rank that the user gave.
    pub fn check_rank(&self, rank: i32) -> Result<usize> {
        ensure!(
            self.has_rank(rank.into()),
            Rank,
            "there is no rank {rank} in a group of {}",
            self.size
        );
        Ok(rank as usize)
    }

    fn has_rank(&self, rank: i64) -> bool {
        (0..self.size as i64).contains(&rank)
    }

    /// Compares members and order.
    pub fn compare(&self, other: &Self) -> Likeness {
        if self.size != other.size {
            Likeness::Unequal
        } else if self.processes().eq(other.processes()) {
            Likeness::Identical
        } else if self.processes().all(|process| other.contains(process)) {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }

    /// Its members, then the others of `other`.
    pub fn union(&self, other: &Self) -> Self {
        let added = other.processes().filter(|&process| !self.contains(process));
        let first = if self.size > 0 { self } else { other };
        first.sibling(self.processes().chain(added))
    }

    /// Its members that are in `other`, in its own order.
    pub fn intersection(&self, other: &Self) -> Self {
        self.sibling(self.processes().filter(|&process| other.contains(process)))
    }

    /// Its members that are not in `other`, in its own order.
    pub fn difference(&self, other: &Self) -> Self {
        self.sibling(self.processes().filter(|&process| !other.contains(process)))
    }

    /// The members with these distinct ranks, in the order given.
    pub fn include(&self, ranks: &[i32]) -> Result<Self> {
        self.select(ranks.iter().copied(), ErrorClass::Rank)
    }

    /// The members in these `[first, last, stride]` ranges of ranks, which must not overlap.
    pub fn include_ranges(&self, ranges: &[[i32; 3]]) -> Result<Self> {
        let checked = ranges.iter().map(|&range| self.expand(range));
        let ranks = checked.collect::<Result<Vec<_>>>()?.into_iter().flatten();
        if ranges.len() == 1 {
            // One range cannot repeat a rank, so it needs no memory for the check.
            return Ok(self.sibling(ranks.map(|rank| self.process(rank as usize))));
        }
        self.select(ranks, ErrorClass::Arg)
    }

    fn select(&self, ranks: impl Iterator<Item = i32> + Clone, class: ErrorClass) -> Result<Self> {
        let mut seen = FxHashSet::default();
        for rank in ranks.clone() {
            if !seen.insert(self.check_rank(rank)?) {
                let message = format_args!("rank {rank} is named twice");
                return Err(oxmpi_process::Error::new(class, message));
            }
        }
        Ok(self.sibling(ranks.map(|rank| self.process(rank as usize))))
    }

    /// `last` is only a bound, so it need not be a rank itself.
    fn expand(&self, range: [i32; 3]) -> Result<impl Iterator<Item = i32> + Clone + use<>> {
        let [first, last, stride] = range.map(i64::from);
        ensure!(stride != 0, Arg, "the range {range:?} has a stride of zero");
        ensure!(
            (last - first).signum() * stride.signum() >= 0,
            Arg,
            "the stride of the range {range:?} leads away from its end"
        );
        let steps = (last - first) / stride;
        for rank in [first, first + steps * stride] {
            ensure!(
                self.has_rank(rank),
                Arg,
                "the range {range:?} includes rank {rank}, in a group of {}",
                self.size
            );
        }
        Ok((0..=steps).map(move |step| (first + step * stride) as i32))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Evenly spaced runs, either way, and arbitrary lists.
    fn members() -> impl Strategy<Value = Vec<Process>> {
        let run = (20..24i32, -3..4i32, 0..7i32)
            .prop_filter("distinct", |&(_, stride, _)| stride != 0)
            .prop_map(|(first, stride, n)| (0..n).map(|i| (first + i * stride) as u32).collect());
        let list = prop::sample::subsequence(Vec::from_iter(18..26), 0..=8).prop_shuffle();
        prop_oneof![run, list]
    }

    fn list(group: &Group) -> Vec<Process> {
        group.processes().collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn groups_behave_like_lists(a in members(), b in members()) {
            let (left, right) = (Group::new(a.clone()), Group::new(b.clone()));
            prop_assert_eq!(&list(&left), &a);
            for process in 0..50 {
                prop_assert_eq!(left.rank_of(process), a.iter().position(|&p| p == process));
            }
            let (both, only_a): (Vec<_>, Vec<_>) = a.iter().partition(|p| b.contains(p));
            let only_b: Vec<_> = b.iter().copied().filter(|p| !a.contains(p)).collect();
            let likeness = match only_a.len() + only_b.len() {
                0 if a == b => Likeness::Identical,
                0 => Likeness::Similar,
                _ => Likeness::Unequal,
            };
            prop_assert_eq!(left.compare(&right), likeness);
            prop_assert_eq!(list(&left.intersection(&right)), both);
            prop_assert_eq!(list(&left.difference(&right)), only_a);
            prop_assert_eq!(list(&left.union(&right)), [a, only_b].concat());
        }
    }

    #[test]
    fn a_million_members_need_a_list_only_when_uneven() {
        let world = Group::new(0..1_000_000);
        let odd = world.include_ranges(&[[999_999, 0, -2]]).unwrap();
        let even = world.difference(&odd);
        assert!([&world, &odd, &even].iter().all(|g| g.list.is_empty()));
        let mixed = odd.union(&even);
        assert_eq!(mixed.rank_of(2), Some(500_001));
        assert_eq!(world.compare(&mixed), Likeness::Similar);
    }

    #[test]
    fn bad_selections_are_named() {
        let group = Group::new(0..4);
        let errors = [
            group.include(&[1, 4]),
            group.include(&[1, 1]),
            group.include_ranges(&[[0, 3, 0]]),
            group.include_ranges(&[[3, 0, 1]]),
            group.include_ranges(&[[0, i32::MIN, -1]]),
            group.include_ranges(&[[0, 2, 2], [3, 2, -1]]),
        ];
        insta::assert_snapshot!(errors.map(|e| format!("{:?}", e.unwrap_err())).join("\n"), @r"
        Rank: there is no rank 4 in a group of 4
        Rank: rank 1 is named twice
        Arg: the range [0, 3, 0] has a stride of zero
        Arg: the stride of the range [3, 0, 1] leads away from its end
        Arg: the range [0, -2147483648, -1] includes rank -2147483648, in a group of 4
        Arg: rank 2 is named twice
        ");
    }
}
