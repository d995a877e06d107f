//! A buffer that is divided into one block for each rank.

use oxmpi_datatype::Buffer;

/// One buffer for each rank. All ranks of a call must use the same variant.
#[derive(Clone)]
#[repr(usize)]
pub enum Blocks {
    /// Blocks of one length, in rank order.
    Even {
        /// All the blocks.
        all: Buffer,
        /// Packed bytes in each.
        block: usize,
    },
    /// Blocks of any length, place and type.
    Uneven(Vec<Buffer>),
}

impl Blocks {
    /// The blocks that a rank other than the root passes. They tell only which variant the root
    /// has.
    pub fn absent(even: bool) -> Self {
        if even {
            Self::Even {
                all: Buffer::empty(),
                block: 0,
            }
        } else {
            Self::Uneven(Vec::new())
        }
    }

    /// The block for one rank.
    #[inline]
    pub fn get(&self, rank: usize) -> Buffer {
        match self {
            Self::Even { all, block } => all.slice(rank * block..(rank + 1) * block),
            Self::Uneven(blocks) => blocks[rank].clone(),
        }
    }

    /// The length of every block of an even gather in which this rank sends `own`. Even the root
    /// uses the length that it sends, if it sends anything, since its receive blocks may be longer.
    #[inline]
    pub fn gathered(&self, own: Option<&Buffer>) -> Option<usize> {
        match (self, own) {
            (Self::Uneven(_), _) => None,
            (_, Some(own)) if !own.is_empty() => Some(own.len()),
            (Self::Even { block, .. }, _) => Some(*block),
        }
    }

    /// The length of every block of an even scatter in which this rank receives `own`.
    #[inline]
    pub fn scattered(&self, own: Option<&Buffer>, is_root: bool) -> Option<usize> {
        match (self, own) {
            (Self::Uneven(_), _) => None,
            (_, Some(own)) if !is_root => Some(own.len()),
            (Self::Even { block, .. }, _) => Some(*block),
        }
    }

    #[inline]
    pub(crate) fn longest(&self) -> usize {
        match self {
            Self::Even { block, .. } => *block,
            Self::Uneven(blocks) => blocks.iter().map(Buffer::len).max().unwrap_or(0),
        }
    }
}
