//! The description of one collective call.

use oxmpi_datatype::Buffer;

use crate::shape::Split;
use crate::{Blocks, Reduction};

/// One rank's arguments to a collective. It can be run any number of times.
///
/// A buffer of `None` means "in place". What is not significant on a rank is never touched.
#[derive(Clone)]
// The enum tags here and in its fields are whole words, because moving a value with a narrow tag
// stalls the processor.
#[repr(usize)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Collective {
    /// Ends once every rank has begun.
    Barrier,
    /// Copies the root's `data` to every rank's.
    Bcast { data: Buffer, root: Root },
    /// Collects every rank's `send` at the root. Others give [`Blocks::absent`].
    Gather {
        send: Option<Buffer>,
        receive: Blocks,
        root: Root,
    },
    /// Hands one of the root's blocks to each rank. Others give [`Blocks::absent`].
    Scatter {
        send: Blocks,
        receive: Option<Buffer>,
        root: Root,
    },
    /// Collects every rank's `send` on every rank.
    Allgather {
        send: Option<Buffer>,
        receive: Blocks,
    },
    /// Sends block `i` to rank `i`, and receives block `i` from it.
    Alltoall {
        send: Option<Blocks>,
        receive: Blocks,
    },
    /// Combines all inputs into the root's output.
    Reduce { reduction: Reduction, root: Root },
    /// Combines all inputs into every rank's output.
    Allreduce { reduction: Reduction },
    /// Combines all inputs, and leaves each rank's share at the start of its output.
    /// The reduction's count is the sum of the shares.
    ReduceScatter {
        reduction: Reduction,
        shares: Shares,
    },
    /// Combines the inputs of lower ranks, and this rank's unless `exclusive`.
    Scan {
        reduction: Reduction,
        exclusive: bool,
    },
    /// Exchanges with the listed ranks. Transfers between one pair match in the order listed.
    Sparse {
        sends: Vec<(usize, Buffer)>,
        receives: Vec<(usize, Buffer)>,
    },
}

impl Collective {
    /// A broadcast from a rank of this group, or of the remote group if there is one.
    pub fn bcast(data: Buffer, root: usize) -> Self {
        Self::Bcast {
            data,
            root: Root::Rank(root),
        }
    }

    /// An allgather in which every block is as long as `send`.
    pub fn allgather(send: Buffer, all: Buffer) -> Self {
        let receive = Blocks::Even {
            all,
            block: send.len(),
        };
        Self::Allgather {
            send: Some(send),
            receive,
        }
    }

    /// Whether this rank's arguments show that no rank has any data to move. It is for a collective
    /// within one group.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        let none = |own: &Option<Buffer>| own.as_ref().is_none_or(Buffer::is_empty);
        let no_blocks = |blocks: &Blocks| matches!(blocks, Blocks::Even { block: 0, .. });
        match self {
            Self::Barrier | Self::Sparse { .. } => false,
            Self::Bcast { data, .. } => data.is_empty(),
            Self::Gather {
                send: own,
                receive: all,
                ..
            }
            | Self::Scatter {
                send: all,
                receive: own,
                ..
            } => no_blocks(all) && none(own),
            Self::Allgather { send, receive } => none(send) && receive.longest() == 0,
            Self::Alltoall { send, receive } => no_blocks(receive) && send.iter().all(no_blocks),
            Self::Reduce { reduction, .. }
            | Self::Allreduce { reduction }
            | Self::ReduceScatter { reduction, .. }
            | Self::Scan { reduction, .. } => reduction.bytes() == 0,
        }
    }

    /// Whether it may call an operation of the user's.
    #[inline(always)]
    pub fn has_user_operation(&self) -> bool {
        match self {
            Self::Reduce { reduction, .. }
            | Self::Allreduce { reduction }
            | Self::ReduceScatter { reduction, .. }
            | Self::Scan { reduction, .. } => reduction.has_user_operation(),
            _ => false,
        }
    }

    /// An allreduce.
    pub fn allreduce(reduction: Reduction) -> Self {
        Self::Allreduce { reduction }
    }
}

/// The root of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// A rank of this group or, between groups, of the remote one.
    Rank(usize),
    /// Between groups: this rank (`MPI_ROOT`).
    Here,
    /// Between groups: another rank of this group (`MPI_PROC_NULL`).
    Beside,
}

impl Root {
    #[inline]
    pub(crate) fn rank(self) -> usize {
        match self {
            Self::Rank(rank) => rank,
            Self::Here | Self::Beside => panic!("a root within one group must be a rank"),
        }
    }
}

/// How many elements of a reduce-scatter each rank gets.
#[derive(Clone, Debug)]
pub enum Shares {
    /// The same number.
    Even(usize),
    /// Where each rank's share starts, then where the last one ends.
    Uneven(Vec<usize>),
}

impl Shares {
    /// Shares of the given lengths.
    pub fn uneven(counts: impl IntoIterator<Item = usize>) -> Self {
        Self::Uneven(crate::shape::starts(counts).collect())
    }

    pub(crate) fn split(&self) -> Split<'_> {
        match self {
            Self::Even(count) => Split::each(*count),
            Self::Uneven(starts) => Split::At(starts),
        }
    }
}
