//! The arguments of reductions.

use std::ptr;

use oxmpi_coll::{Collective, Reduction, Root, Shares};
use oxmpi_datatype::Operation;
use oxmpi_objects::Handle;
use oxmpi_objects::datatype::Datatype;
use oxmpi_objects::op::Op;
use oxmpi_process::{Result, check, ensure, error};

use super::{Place, Role, check_in_place, overlap};
use crate::comm::Comm;

/// What every reduction is given, not yet checked. `None` is `MPI_IN_PLACE`.
#[derive(Clone, Copy)]
pub struct Operands {
    /// This rank's operand.
    pub send: Option<Place>,
    /// Where its result goes.
    pub receive: Option<Place>,
    /// The type of the elements.
    pub datatype: Handle<Datatype>,
    /// The operation.
    pub op: Handle<Op>,
}

impl Role {
    /// A reduction to the root. `operands` is called only if any are significant.
    pub fn reduce(
        self,
        count: i64,
        operands: impl FnOnce() -> Result<Operands>,
    ) -> Result<Collective> {
        if self.root == Root::Beside {
            // A rank that gives MPI_PROC_NULL as the root does the same in every rooted collective, and
            // has no operation.
            return self.bcast(|| unreachable!("a bystander has no data"));
        }
        let operands = operands()?;
        // Programs often give MPI_IN_PLACE on every rank, with the operand in the receive buffer.
        self.check_in_place(operands.send.is_none() && (self.is_inter || check::is_on()))?;
        let reduction = operands.checked(count, self.is_member, self.is_root.then_some(count))?;
        Ok(Collective::Reduce {
            reduction,
            root: self.root,
        })
    }
}

impl Operands {
    /// An allreduce.
    #[inline(always)]
    pub fn allreduce(self, comm: &Comm, count: i64) -> Result<Collective> {
        check_in_place(comm, self.send.is_none())?;
        self.checked(count, true, Some(count))
            .map(Collective::allreduce)
    }

    /// An inclusive or exclusive scan.
    pub fn scan(self, comm: &Comm, count: i64, exclusive: bool) -> Result<Collective> {
        ensure!(!comm.is_inter(), Comm, "an intercommunicator has no scan");
        let gets_nothing = exclusive && comm.rank() == 0;
        // Rank 0 needs no receive buffer, but under `--check` it fails with the others if all alias theirs.
        let aliased = self
            .send
            .zip(self.receive)
            .is_some_and(|(send, receive)| send.0 == receive.0);
        let reduction = self.checked(count, true, (!gets_nothing || aliased).then_some(count))?;
        Ok(Collective::Scan {
            reduction,
            exclusive,
        })
    }

    /// A reduce-scatter that gives every rank `count` elements.
    pub fn reduce_scatter_block(self, comm: &Comm, count: usize) -> Result<Collective> {
        self.scattered(
            comm,
            count.checked_mul(comm.size()),
            count,
            Shares::Even(count),
        )
    }

    /// A reduce-scatter with a count for each rank of the local group.
    pub fn reduce_scatter(
        self,
        comm: &Comm,
        counts: impl Iterator<Item = usize> + Clone,
    ) -> Result<Collective> {
        let total = counts.clone().try_fold(0, usize::checked_add);
        let own = counts.clone().nth(comm.rank()).unwrap_or(0);
        self.scattered(
            comm,
            total,
            own,
            Shares::uneven(counts.filter(|_| total.is_some())),
        )
    }

    fn scattered(
        self,
        comm: &Comm,
        total: Option<usize>,
        own: usize,
        shares: Shares,
    ) -> Result<Collective> {
        check_in_place(comm, self.send.is_none())?;
        let total = total.and_then(|total| i64::try_from(total).ok());
        let total = total.ok_or_else(|| {
            error!(
                Count,
                "the counts, such as {own}, add up to more than an MPI_Count holds"
            )
        })?;
        let reduction = self.checked(total, true, Some(own as i64))?;
        Ok(Collective::ReduceScatter { reduction, shares })
    }

    /// Checks a reduction of `count` elements. `gives` says whether this rank has an operand, and
    /// `gets` how many results it receives.
    #[inline(always)]
    fn checked(self, count: i64, gives: bool, gets: Option<i64>) -> Result<Reduction> {
        let receive = || {
            self.receive
                .ok_or_else(|| error!(Buffer, "recvbuf cannot be MPI_IN_PLACE"))
        };
        let unused = Place(ptr::null_mut());
        let input = if gives {
            self.send.map_or_else(receive, Ok)?
        } else {
            unused
        };
        let output = if gets.is_some() { receive()? } else { unused };
        let layout = self.datatype.with(
            #[inline(always)]
            |datatype| -> Result<_> {
                if gives {
                    // SAFETY: the datatype is that of this handle.
                    unsafe { input.data(0, count, self.datatype).checked(datatype) }?;
                }
                if let Some(count) = gets {
                    let data = output.data(0, count, self.datatype);
                    // SAFETY: likewise.
                    let gets_data = !unsafe { data.checked(datatype) }?.is_empty();
                    if gets_data && gives && self.send.is_some() {
                        overlap::check_addresses(input.0, output.0)?;
                    }
                }
                Ok(datatype.layout().clone())
            },
        )??;
        // SAFETY: only the reduction below applies it, to elements of this datatype.
        let operator = unsafe { Op::operator(self.op, self.datatype) }?;
        // SAFETY: each place's maker vouched for its memory, and the operator is this type's.
        let mut reduction =
            unsafe { Reduction::new(input.0, output.0, count as usize, layout, operator) };
        reduction.operation = Operation::ALL.get(self.op.index() as usize);
        Ok(reduction)
    }
}
