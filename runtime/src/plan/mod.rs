//! Checks the arguments of collectives, and makes the [`Collective`] that a communicator runs.
//!
//! A buffer of `None` is `MPI_IN_PLACE`.

mod placement;
mod reduce;

use oxmpi_coll::{Blocks, Collective, Root};
use oxmpi_datatype::Buffer;

pub use placement::Place;
pub use reduce::Operands;

use crate::comm::Comm;
use crate::{Result, ensure};

/// What this rank does in a collective that has a root.
#[derive(Clone, Copy)]
pub struct Role {
    root: Root,
    /// Whether it is the root.
    is_root: bool,
    /// Whether it exchanges data with the root, as the root of one group does with itself.
    is_member: bool,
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
            check_apart(own, &all.get(rank))?;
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
        check_apart(send, &receive.get(comm.rank()))?;
    }
    Ok(Collective::Allgather { send, receive })
}

/// An all-to-all with one block each way for each peer.
#[inline(always)]
pub fn alltoall(comm: &Comm, send: Option<Blocks>, receive: Blocks) -> Result<Collective> {
    check_in_place(comm, send.is_none())?;
    if let (false, Some(send)) = (comm.is_inter(), &send) {
        check_apart(&send.get(comm.rank()), &receive.get(comm.rank()))?;
    }
    Ok(Collective::Alltoall { send, receive })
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

/// Catches the usual aliasing mistake: a rank's own block would be copied onto itself.
#[inline(always)]
fn check_apart(send: &Buffer, receive: &Buffer) -> Result<()> {
    match send.contiguous().zip(receive.contiguous()) {
        Some((from, to)) if !send.is_empty() && !receive.is_empty() => check_distinct(from, to),
        _ => Ok(()),
    }
}

#[inline(always)]
fn check_distinct(send: *const u8, receive: *mut u8) -> Result<()> {
    ensure!(
        send != receive,
        Buffer,
        "the data to send and to receive are both at {receive:p}; use MPI_IN_PLACE"
    );
    Ok(())
}
