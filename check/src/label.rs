//! What the ranks of a collective call must agree on, in one word.

use std::hash::Hasher;
use std::num::NonZeroU64;

use oxmpi_coll::{Blocks, Collective, Reduction, Root, Shares};
use oxmpi_datatype::{Buffer, Operation};

macro_rules! kinds {
    (standard: $($standard:ident $name:literal)+; own: $($own:ident $phrase:literal)+) => {
        /// Which call it is.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind {
            $(#[doc = concat!("`MPI_", $name, "`.")] $standard,)+
            $(#[doc = concat!("The library's own work for ", $phrase, ".")] $own,)+
        }

        impl Kind {
            const ALL: &[(Kind, &str)] = &[$((Kind::$standard, $name),)+ $((Kind::$own, $phrase),)+];
            const STANDARD: usize = [$($name),+].len();
        }
    };
}

kinds! {
    standard:
    Barrier "Barrier" Bcast "Bcast" Gather "Gather" Gatherv "Gatherv" Scatter "Scatter"
    Scatterv "Scatterv" Allgather "Allgather" Allgatherv "Allgatherv" Alltoall "Alltoall"
    Alltoallv "Alltoallv" Reduce "Reduce" Allreduce "Allreduce" ReduceScatter "Reduce_scatter"
    ReduceScatterBlock "Reduce_scatter_block" Scan "Scan" Exscan "Exscan" Neighbor "Neighbor_*";
    own:
    Finalize "MPI_Finalize"
    Duplicate "MPI_Comm_dup, or a call like it"
    Split "MPI_Comm_split, or a call like it"
    Disconnect "MPI_Comm_disconnect"
    Other "a call that makes a communicator or an object on one"
}

/// How a collective was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// As `MPI_Bcast`.
    Blocking,
    /// As `MPI_Ibcast`.
    Nonblocking,
    /// As `MPI_Bcast_init`.
    Persistent,
}

/// Where a rank stands in its communicator.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// Its rank in its own group.
    pub rank: usize,
    /// Whether the communicator has two groups.
    pub is_inter: bool,
}

/// A field of a label: its lowest bit, and how many bits it has.
#[derive(Clone, Copy)]
struct Field(u32, u32);

/// Packed bytes. The largest value stands for all that are larger.
const SIZE: Field = Field(0, 32);
/// The root, or else a hash of the counts that every rank gives alike.
const ROOT: Field = Field(32, 22);
const OPERATION: Field = Field(54, 4);
/// One more than the kind, so that no label is zero.
const KIND: Field = Field(58, 5);
const THOROUGH: Field = Field(63, 1);

impl Field {
    #[inline(always)]
    const fn most(self) -> u64 {
        (1 << self.1) - 1
    }

    #[inline(always)]
    const fn put(self, value: u64) -> u64 {
        (value & self.most()) << self.0
    }

    #[inline(always)]
    fn of(self, label: Label) -> u64 {
        label.0.get() >> self.0 & self.most()
    }
}

/// A collective call's kind, root, operation and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(NonZeroU64);

#[inline(always)]
fn size(bytes: usize) -> u64 {
    SIZE.put((bytes as u64).min(SIZE.most()))
}

#[inline(always)]
fn operands(reduction: &Reduction) -> u64 {
    let operation = reduction
        .operation
        .map_or(OPERATION.most(), |&it| it as u64);
    OPERATION.put(operation) | size(reduction.bytes())
}

fn hash(counts: impl Iterator<Item = usize>) -> u64 {
    let mut hasher = rustc_hash::FxHasher::default();
    counts.for_each(|count| hasher.write_usize(count));
    ROOT.put(hasher.finish())
}

impl Label {
    /// The label of a call that has no arguments to compare.
    #[inline(always)]
    pub const fn bare(kind: Kind) -> Self {
        Self(NonZeroU64::new(KIND.put(kind as u64 + 1)).unwrap())
    }

    /// The label of a program's call. Where the variant is known, it takes a few instructions.
    #[inline(always)]
    pub fn of(collective: &Collective, member: Member) -> Self {
        let root = |root: &Root| match *root {
            Root::Rank(rank) => ROOT.put(rank as u64),
            Root::Here | Root::Beside => ROOT.put(member.rank as u64),
        };
        let rooted =
            |[even, uneven]: [Kind; 2], own: &Option<Buffer>, all: &Blocks, at: &Root| match (
                all, own,
            ) {
                (Blocks::Uneven(_), _) => (uneven, root(at)),
                (_, Some(own)) if !member.is_root(*at) => (even, root(at) | size(own.len())),
                (Blocks::Even { block, .. }, _) => (even, root(at) | size(*block)),
            };
        // Each of two groups sends what the other receives, so they agree only on the greater.
        let block = |chosen: usize, other: usize| match member.is_inter {
            true => size(chosen.max(other)),
            false => size(chosen),
        };
        let (kind, values) = match collective {
            Collective::Barrier => (Kind::Barrier, 0),
            Collective::Bcast { data, root: at } => (Kind::Bcast, root(at) | size(data.len())),
            Collective::Gather {
                send,
                receive,
                root,
            } => rooted([Kind::Gather, Kind::Gatherv], send, receive, root),
            Collective::Scatter {
                send,
                receive,
                root,
            } => rooted([Kind::Scatter, Kind::Scatterv], receive, send, root),
            Collective::Allgather { send, receive } => match receive {
                Blocks::Even { block: len, .. } => {
                    let sent = send.as_ref().map_or(0, Buffer::len);
                    (Kind::Allgather, block(*len, sent))
                }
                Blocks::Uneven(_) if member.is_inter => (Kind::Allgatherv, 0),
                Blocks::Uneven(blocks) => {
                    let lengths = blocks.iter().map(Buffer::len);
                    let total = lengths.clone().fold(0, usize::saturating_add);
                    (Kind::Allgatherv, hash(lengths) | size(total))
                }
            },
            Collective::Alltoall { send, receive } => {
                match (send.as_ref().unwrap_or(receive), receive) {
                    (Blocks::Even { block: sent, .. }, Blocks::Even { block: len, .. }) => {
                        (Kind::Alltoall, block(*sent, *len))
                    }
                    _ => (Kind::Alltoallv, 0),
                }
            }
            Collective::Reduce {
                reduction,
                root: at,
            } => (Kind::Reduce, root(at) | operands(reduction)),
            Collective::Allreduce { reduction } => (Kind::Allreduce, operands(reduction)),
            Collective::ReduceScatter { reduction, shares } => match shares {
                Shares::Even(_) => (Kind::ReduceScatterBlock, operands(reduction)),
                Shares::Uneven(_) if member.is_inter => (Kind::ReduceScatter, operands(reduction)),
                Shares::Uneven(starts) => {
                    let each = reduction.layout().size();
                    let shares = hash(starts.iter().map(|start| start * each));
                    (Kind::ReduceScatter, shares | operands(reduction))
                }
            },
            Collective::Scan {
                reduction,
                exclusive,
            } => match exclusive {
                true => (Kind::Exscan, operands(reduction)),
                false => (Kind::Scan, operands(reduction)),
            },
            Collective::Sparse { .. } => (Kind::Neighbor, 0),
        };
        Self(Self::bare(kind).0 | values)
    }

    /// The same call, on a rank that first compares all its arguments with the others'.
    #[must_use]
    pub fn thorough(self) -> Self {
        Self(self.0 | THOROUGH.put(1))
    }

    /// The word.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0.get()
    }

    /// The label that a word from another rank holds, if any.
    pub fn from_bits(bits: u64) -> Option<Self> {
        let label = Self(NonZeroU64::new(bits)?);
        (1..=Kind::ALL.len() as u64)
            .contains(&KIND.of(label))
            .then_some(label)
    }

    fn entry(self) -> (Kind, &'static str) {
        Kind::ALL[KIND.of(self) as usize - 1]
    }

    /// Whether it is one of the standard's collectives.
    pub fn is_standard(self) -> bool {
        (self.entry().0 as usize) < Kind::STANDARD
    }

    /// Whether every block must fill its place. Programs often give a scatterv the size of their
    /// buffer and not of their block, and get the right bytes.
    pub fn is_exact(self) -> bool {
        self.is_standard() && self.entry().0 != Kind::Scatterv
    }

    /// Whether the two differ only in that this one has more bytes.
    pub fn outgrows(self, other: Self) -> bool {
        self.difference(other) == "the size" && SIZE.of(self) > SIZE.of(other)
    }

    fn has_root(self) -> bool {
        use Kind::*;
        matches!(
            self.entry().0,
            Bcast | Gather | Gatherv | Scatter | Scatterv | Reduce
        )
    }

    /// The first thing that two unequal labels disagree on.
    pub fn difference(self, other: Self) -> &'static str {
        let differs = |field: Field| field.of(self) != field.of(other);
        match () {
            () if differs(KIND) => "the call",
            () if differs(ROOT) && self.has_root() => "the root",
            () if differs(OPERATION) => "the operation",
            () if differs(SIZE) => "the size",
            () if differs(ROOT) => "the list of counts",
            () => "OXMPI_CHECK, which must be on for all or for none",
        }
    }

    /// The call and its values, such as `MPI_Ibcast (root 0, 4 bytes)`.
    pub fn describe(self, form: Form, name_of: fn(Operation) -> &'static str) -> String {
        use Kind::*;
        let (kind, name) = self.entry();
        let mut text = match form {
            _ if !self.is_standard() => return name.to_owned(),
            Form::Blocking => format!("MPI_{name}"),
            Form::Nonblocking => format!("MPI_I{}", name.to_lowercase()),
            Form::Persistent => format!("MPI_{name}_init"),
        };
        let mut values = Vec::new();
        if self.has_root() {
            values.push(format!("root {}", ROOT.of(self)));
        }
        if (Reduce as u8..=Exscan as u8).contains(&(kind as u8)) {
            let operation = Operation::ALL.get(OPERATION.of(self) as usize);
            values.push(
                operation
                    .map_or("a user's operation", |&it| name_of(it))
                    .into(),
            );
        }
        let bytes = match SIZE.of(self) {
            1 => "1 byte".to_owned(),
            most if most == SIZE.most() => "4 GiB or more".to_owned(),
            bytes => format!("{bytes} bytes"),
        };
        match kind {
            Barrier | Gatherv | Scatterv | Alltoallv | Neighbor => {}
            Allgatherv if SIZE.of(self) == 0 => {}
            Gather | Scatter | Allgather | Alltoall => values.push(format!("blocks of {bytes}")),
            Allgatherv | ReduceScatter | ReduceScatterBlock => values.push(bytes + " in all"),
            _ => values.push(bytes),
        }
        if !values.is_empty() {
            text += &format!(" ({})", values.join(", "));
        }
        text
    }
}

impl Member {
    /// Whether it is the root.
    #[inline(always)]
    pub(crate) fn is_root(self, root: Root) -> bool {
        root == Root::Here || root == Root::Rank(self.rank) && !self.is_inter
    }
}
