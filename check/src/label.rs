//! The label of a collective call: what its ranks must agree on, packed into 64 bits.

use std::hash::Hasher;
use std::num::NonZeroU64;

use oxmpi_coll::{Blocks, Collective, Reduction, Root, Shares};
use oxmpi_datatype::{Buffer, Operation, Primitive};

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
    Duplicate "MPI_Comm_dup, MPI_Comm_idup or MPI_Comm_create"
    Split "MPI_Comm_split or a function that makes a topology"
    Graph "MPI_Dist_graph_create"
    Disconnect "MPI_Comm_disconnect"
    Window "a function that makes a window"
    Fence "MPI_Win_fence"
    WindowFree "MPI_Win_free"
    FileOpen "MPI_File_open"
    FileClose "MPI_File_close"
    FileRead "MPI_File_read_all or a function like it"
    FileWrite "MPI_File_write_all or a function like it"
    FileControl "MPI_File_set_view, MPI_File_sync or a function like them"
    Other "a function that makes a communicator"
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

/// A rank's position in its communicator.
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

/// Packed bytes, or zero if the ranks need not agree on them. The largest value stands for all that
/// are larger.
const SIZE: Field = Field(0, 31);
/// In a reduction: whether its order ignores the hosts.
const REPRODUCIBLE: Field = Field(31, 1);
/// The root, or else a hash of the counts that every rank gives alike.
const ROOT: Field = Field(32, 22);
/// The operation, in a reduction.
const OPERATION: Field = Field(54, 4);
/// In a call other than a reduction: zero if blocks must fill their receive buffers, and otherwise
/// the [`width`] of their elements.
const WIDTH: Field = Field(54, 3);
/// In a gatherv: see [`Label::unnumbered`].
const UNNUMBERED: Field = Field(57, 1);
/// One more than the kind, so that no label is zero.
const KIND: Field = Field(58, 5);
const _: () = assert!(Kind::ALL.len() as u64 <= KIND.most(), "too many kinds");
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

/// The width code for bytes, mixed types and unknown types. It is compatible with every other.
const ANY_WIDTH: u64 = WIDTH.most();

/// A number from 1 to 7 for the size of a buffer's basic elements.
#[inline(always)]
fn width(buffer: &Buffer) -> u64 {
    const WIDTHS: [u8; Primitive::ALL.len()] = {
        let (mut widths, mut index) = ([ANY_WIDTH as u8; _], 0);
        while index < widths.len() {
            if !matches!(Primitive::ALL[index], Primitive::Byte) {
                widths[index] = Primitive::ALL[index].stride().ilog2() as u8 + 1;
            }
            index += 1;
        }
        widths
    };
    buffer
        .primitive()
        .map_or(ANY_WIDTH, |it| WIDTHS[it as usize].into())
}

/// The width that two have in common, or zero.
#[inline(always)]
fn common(one: u64, other: u64) -> u64 {
    match (one, other) {
        (ANY_WIDTH, width) | (width, ANY_WIDTH) => width,
        _ if one == other => one,
        _ => 0,
    }
}

#[inline(always)]
fn first_width(blocks: &Blocks) -> u64 {
    match blocks {
        Blocks::Even { all, .. } => width(all),
        Blocks::Uneven(blocks) => blocks.first().map_or(ANY_WIDTH, width),
    }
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

    /// The label of a program's call, in which each block must fill its receive buffer. Where the
    /// compiler knows the variant, this takes a few instructions.
    ///
    /// It has a size only if the algorithm depends on one that each rank takes from its own arguments.
    #[inline(always)]
    pub fn of(collective: &Collective, member: Member) -> Self {
        let root = |root: &Root| match *root {
            Root::Rank(rank) => ROOT.put(rank as u64),
            Root::Here | Root::Beside => ROOT.put(member.rank as u64),
        };
        let (kind, values) = match collective {
            Collective::Barrier => (Kind::Barrier, 0),
            Collective::Bcast { root: at, .. } => (Kind::Bcast, root(at)),
            Collective::Gather {
                send,
                receive,
                root: at,
            } => match receive.gathered(send.as_ref()) {
                Some(block) => (Kind::Gather, root(at) | size(block)),
                None => (Kind::Gatherv, root(at)),
            },
            Collective::Scatter {
                send,
                receive,
                root: at,
            } => match send.scattered(receive.as_ref(), member.is_root(*at)) {
                Some(block) if member.is_inter => (Kind::Scatter, root(at) | size(block)),
                Some(_) => (Kind::Scatter, root(at)),
                // A scatterv's receivers seldom know the exact length of their block.
                None => (Kind::Scatterv, root(at) | WIDTH.put(ANY_WIDTH)),
            },
            Collective::Allgather { send, receive } => match receive {
                // Each of two groups sends what the other receives, so they agree only on the greater.
                Blocks::Even { block, .. } if member.is_inter => {
                    let sent = send.as_ref().map_or(0, Buffer::len);
                    (Kind::Allgather, size(sent.max(*block)))
                }
                Blocks::Even { block, .. } => (Kind::Allgather, size(*block)),
                Blocks::Uneven(_) if member.is_inter => (Kind::Allgatherv, 0),
                Blocks::Uneven(blocks) => {
                    let lengths = blocks.iter().map(Buffer::len);
                    let total = lengths.clone().fold(0, usize::saturating_add);
                    (Kind::Allgatherv, hash(lengths) | size(total))
                }
            },
            Collective::Alltoall { send, receive } => match send.as_ref().unwrap_or(receive) {
                Blocks::Even { .. } if member.is_inter => (Kind::Alltoall, 0),
                Blocks::Even { block, .. } => (Kind::Alltoall, size(*block)),
                Blocks::Uneven(_) => (Kind::Alltoallv, 0),
            },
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

    /// The label of the same call when a block may be shorter than its receive buffer, since
    /// programs often give their buffer's size as a receive count. A block that is short because
    /// its sender used narrower elements would be misread, so this label also holds the elements'
    /// width.
    #[inline(always)]
    #[must_use]
    pub fn lax(self, collective: &Collective, member: Member) -> Self {
        let (one, other) = match collective {
            Collective::Bcast { data, .. } => (width(data), ANY_WIDTH),
            Collective::Gather {
                send: own,
                receive: all,
                ..
            }
            | Collective::Scatter {
                send: all,
                receive: own,
                ..
            }
            | Collective::Allgather {
                send: own,
                receive: all,
            } => match all {
                // Between groups these blocks may travel side by side, with no room between them.
                Blocks::Even { .. } if member.is_inter => return self,
                _ => (own.as_ref().map_or(ANY_WIDTH, width), first_width(all)),
            },
            Collective::Alltoall { send, receive } => (
                send.as_ref().map_or(ANY_WIDTH, first_width),
                first_width(receive),
            ),
            Collective::Sparse { sends, receives } => {
                let first = |list: &[(_, _)]| list.first().map_or(ANY_WIDTH, |it| width(&it.1));
                (first(sends), first(receives))
            }
            _ => return self,
        };
        self.with(WIDTH, common(one, other))
    }

    #[inline(always)]
    fn with(self, field: Field, value: u64) -> Self {
        let bits = self.bits() & !field.put(u64::MAX) | field.put(value);
        Self(NonZeroU64::new(bits).unwrap_or(self.0))
    }

    /// The same gather, whose blocks go straight to the root, so that their sizes may differ.
    #[inline(always)]
    #[must_use]
    pub fn without_size(self) -> Self {
        self.with(SIZE, 0)
    }

    /// The label of the same gatherv when it sends no message for an empty block, and takes no
    /// sequence number on its communicator. A rank with nothing to send may then skip the call.
    #[must_use]
    pub fn unnumbered(self) -> Self {
        self.with(UNNUMBERED, 1)
    }

    /// Whether it is [`unnumbered`](Self::unnumbered).
    #[inline(always)]
    pub fn is_unnumbered(self) -> bool {
        KIND.of(self) == Kind::Gatherv as u64 + 1 && UNNUMBERED.of(self) == 1
    }

    /// The label of the same call under `--check`, where a rank first compares all its arguments
    /// with the others'.
    #[must_use]
    pub fn thorough(self) -> Self {
        self.with(THOROUGH, 1)
    }

    /// The label of the same reduction, if its order must not depend on the hosts.
    #[inline(always)]
    #[must_use]
    pub fn reproducible_if(self, is_reproducible: bool) -> Self {
        self.with(REPRODUCIBLE, is_reproducible.into())
    }

    /// Whether it is [reproducible](Self::reproducible_if).
    pub fn is_reproducible(self) -> bool {
        REPRODUCIBLE.of(self) == 1
    }

    /// The label as it is sent.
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

    /// Which call it is.
    pub fn kind(self) -> Kind {
        self.entry().0
    }

    /// Whether it is one of the standard's collectives.
    pub fn is_standard(self) -> bool {
        (self.kind() as usize) < Kind::STANDARD
    }

    fn is_reduction(self) -> bool {
        (Kind::Reduce as u8..=Kind::Exscan as u8).contains(&(self.kind() as u8))
    }

    fn width(self) -> u64 {
        match self.is_reduction() {
            true => 0,
            false => WIDTH.of(self),
        }
    }

    /// Whether the two labels can belong to the same call. The elements' widths are not compared.
    pub fn agrees_with(self, other: Self) -> bool {
        let compared = |label: Self| label.bits() ^ WIDTH.put(label.width());
        compared(self) == compared(other)
    }

    /// Whether a block may be shorter than its receive buffer, provided that its sender's elements
    /// do not [differ in width](Self::differs_in_width).
    pub fn admits_short_blocks(self) -> bool {
        self.width() != 0 || !self.is_standard()
    }

    /// Whether the elements of one may be of another width than those of the other.
    pub fn differs_in_width(self, other: Self) -> bool {
        let widths = [self.width(), other.width()];
        widths[0] != widths[1] && !widths.contains(&ANY_WIDTH)
    }

    /// Whether no rank's part can end before every rank has begun.
    pub fn needs_every_rank(self) -> bool {
        use Kind::*;
        THOROUGH.of(self) == 1
            || matches!(
                self.kind(),
                Barrier | Allgather | Alltoall | Allreduce | ReduceScatterBlock | Split
            )
    }

    /// Whether the two differ only in that this one has more bytes.
    pub fn outgrows(self, other: Self) -> bool {
        self.difference(other) == "the size" && SIZE.of(self) > SIZE.of(other)
    }

    fn has_root(self) -> bool {
        use Kind::*;
        matches!(
            self.kind(),
            Bcast | Gather | Gatherv | Scatter | Scatterv | Reduce
        )
    }

    /// The first thing that two labels disagree on.
    pub fn difference(self, other: Self) -> &'static str {
        let differs = |field: Field| field.of(self) != field.of(other);
        match () {
            () if differs(KIND) => "the call",
            () if differs(ROOT) && self.has_root() => "the root",
            () if differs(OPERATION) && self.is_reduction() => "the operation",
            () if differs(SIZE) => "the size",
            () if differs(ROOT) => "the list of counts",
            () if differs(REPRODUCIBLE) => "OXMPI_REPRODUCIBLE or the hint oxmpi_reproducible",
            () => "OXMPI_CHECK, which must be on for all or for none",
        }
    }

    /// The call and its values, such as `MPI_Ireduce (root 0, MPI_SUM, 4 bytes)`.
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
        if self.is_reduction() {
            let operation = Operation::ALL.get(OPERATION.of(self) as usize);
            let name = operation.map_or("a user's operation", |&it| name_of(it));
            values.push(name.into());
        }
        let bytes = match SIZE.of(self) {
            1 => "1 byte".to_owned(),
            most if most == SIZE.most() => "2 GiB or more".to_owned(),
            bytes => format!("{bytes} bytes"),
        };
        match kind {
            _ if SIZE.of(self) == 0 && !self.is_reduction() => {}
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
