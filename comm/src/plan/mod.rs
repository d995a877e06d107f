//! Checks the arguments of collectives, and makes the [`Collective`] that a communicator runs.
//!
//! A buffer of `None` is `MPI_IN_PLACE`.

mod overlap;
mod placement;
mod reduce;

use oxmpi_coll::{Blocks, Collective, Root};
use oxmpi_datatype::Buffer;
use oxmpi_process::{Result, ensure};

use crate::comm::Comm;

pub use placement::Place;
pub use reduce::Operands;

/// What this rank does in a collective that has a root.
#[derive(Clone, Copy)]
pub struct Role {
    root: Root,
    /// Whether it is the root.
    is_root: bool,
    /// Whether it exchanges data with the root, as the root of one group does with itself.
    is_member: bool,
    is_inter: bool,
}

impl Role {
    /// The role when the root is this rank, of the remote group if there is one.
    #[inline(always)]
    pub fn under(comm: &Comm, root: i32) -> Result<Self> {
        let size = comm.peers().size();
        ensure!(
            (root as usize) < size,
            Root,
            "root is {root}, and the group has {size} ranks"
        );
        let is_root = !comm.is_inter() && root as usize == comm.rank();
        Ok(Self {
            root: Root::Rank(root as usize),
            is_root,
            is_member: true,
            is_inter: comm.is_inter(),
        })
    }

    /// The role of `MPI_ROOT` if `is_root`, else of `MPI_PROC_NULL`.
    pub fn in_root_group(comm: &Comm, is_root: bool) -> Result<Self> {
        let (root, name) = if is_root {
            (Root::Here, "MPI_ROOT")
        } else {
            (Root::Beside, "MPI_PROC_NULL")
        };
        ensure!(
            comm.is_inter(),
            Root,
            "root is {name}, which is only for intercommunicators"
        );
        Ok(Self {
            root,
            is_root,
            is_member: false,
            is_inter: true,
        })
    }

    /// A broadcast. `data` is called only if it is significant.
    #[inline(always)]
    pub fn bcast(self, data: impl FnOnce() -> Result<Buffer>) -> Result<Collective> {
        let data = if self.root == Root::Beside {
            Buffer::empty()
        } else {
            data()?
        };
        Ok(Collective::Bcast {
            data,
            root: self.root,
        })
    }

    /// A gather, whose blocks are `even` or not. Each closure is called only if it is significant.
    pub fn gather(
        self,
        even: bool,
        send: impl FnOnce() -> Result<Option<Buffer>>,
        receive: impl FnOnce() -> Result<Blocks>,
    ) -> Result<Collective> {
        let (send, receive) = self.significant(even, send, receive)?;
        Ok(Collective::Gather {
            send,
            receive,
            root: self.root,
        })
    }

    /// A scatter, in the manner of [`Self::gather`].
    pub fn scatter(
        self,
        even: bool,
        send: impl FnOnce() -> Result<Blocks>,
        receive: impl FnOnce() -> Result<Option<Buffer>>,
    ) -> Result<Collective> {
        let (receive, send) = self.significant(even, receive, send)?;
        Ok(Collective::Scatter {
            send,
            receive,
            root: self.root,
        })
    }

    fn significant(
        self,
        even: bool,
        own: impl FnOnce() -> Result<Option<Buffer>>,
        all: impl FnOnce() -> Result<Blocks>,
    ) -> Result<(Option<Buffer>, Blocks)> {
        let own = if self.is_member {
            own()?
        } else {
            Some(Buffer::empty())
        };
        self.check_in_place(own.is_none())?;
        let all = if self.is_root {
            all()?
        } else {
            Blocks::absent(even)
        };
        if let (true, Root::Rank(rank), Some(own)) = (self.is_root, self.root, &own) {
            overlap::check_own_block(own, &all.get(rank))?;
        }
        Ok((own, all))
    }

    fn check_in_place(self, in_place: bool) -> Result<()> {
        ensure!(
            !in_place || self.is_root,
            Buffer,
            "MPI_IN_PLACE is only for the root of an intracommunicator"
        );
        Ok(())
    }
}

/// An allgather into one block for each peer.
#[inline(always)]
pub fn allgather(comm: &Comm, send: Option<Buffer>, receive: Blocks) -> Result<Collective> {
    check_in_place(comm, send.is_none())?;
    if let (false, Some(send)) = (comm.is_inter(), &send) {
        overlap::check_allgather(send, &receive, comm.rank())?;
    }
    Ok(Collective::Allgather { send, receive })
}

/// An all-to-all with one block each way for each peer.
#[inline(always)]
pub fn alltoall(comm: &Comm, send: Option<Blocks>, receive: Blocks) -> Result<Collective> {
    check_in_place(comm, send.is_none())?;
    match send {
        Some(send)
            if !comm.is_inter()
                && let Some(own) = overlap::own_block_in_both(&send, &receive, comm.rank()) =>
        {
            overlap::alltoall(comm, send, receive, own)
        }
        send => Ok(Collective::Alltoall { send, receive }),
    }
}

#[inline(always)]
fn check_in_place(comm: &Comm, in_place: bool) -> Result<()> {
    ensure!(
        !(in_place && comm.is_inter()),
        Buffer,
        "MPI_IN_PLACE is not for intercommunicators"
    );
    Ok(())
}
