//! Ordered sets of processes.

use crate::{ErrorClass, Object};

/// A process's number in the job, which is its rank in `MPI_COMM_WORLD`.
pub type Process = u32;

/// An ordered set of processes.
pub struct Group(Vec<Process>);

impl Object for Group {
    const KIND: &'static str = "group";
    const CLASS: ErrorClass = ErrorClass::Group;
}

impl Group {
    /// The group of these distinct processes, in this order.
    pub fn new(processes: impl IntoIterator<Item = Process>) -> Self {
        Self(processes.into_iter().collect())
    }

    /// How many members it has.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// The member with this rank, which must be below the size.
    #[inline(always)]
    pub fn process(&self, rank: usize) -> Process {
        self.0[rank]
    }

    /// The members, in order.
    pub fn processes(&self) -> impl ExactSizeIterator<Item = Process> {
        (0..self.size()).map(|rank| self.process(rank))
    }

    /// The rank of `process`, if it is a member.
    pub fn rank_of(&self, process: Process) -> Option<usize> {
        self.processes().position(|member| member == process)
    }
}
