//! The arguments from which a datatype was built (MPI 5.0 section 5.1.13).

use std::iter::repeat;
use std::sync::Arc;

use oxmpi_datatype::{Error as LayoutError, Layout, Order, Slab, Spread};
use oxmpi_process::{Result, ensure};

use super::{Datatype, Kind, Named};
use crate::Handle;

/// What strides and offsets count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Extents of the old type.
    Extents,
    /// Bytes, as in the constructors whose names start with `h`.
    Bytes,
}

/// A constructor and its arguments, less the old datatypes. Blocks are counts of elements.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are the standard's constructors")]
pub enum Recipe {
    Dup,
    Contiguous {
        count: usize,
    },
    Vector {
        count: usize,
        block: usize,
        stride: isize,
        unit: Unit,
    },
    Indexed {
        blocks: Vec<usize>,
        offsets: Vec<isize>,
        unit: Unit,
    },
    IndexedBlock {
        block: usize,
        offsets: Vec<isize>,
        unit: Unit,
    },
    Struct {
        blocks: Vec<usize>,
        offsets: Vec<isize>,
    },
    Subarray {
        slabs: Vec<Slab>,
        order: Order,
    },
    Darray {
        size: usize,
        rank: usize,
        spreads: Vec<Spread>,
        order: Order,
    },
    Resized {
        lb: isize,
        extent: isize,
    },
    Fortran(Kind),
}

/// Where a datatype came from.
#[derive(Clone)]
pub(super) enum Origin {
    Named(Named),
    Fortran(Kind),
    Derived(Arc<Contents>),
}

impl Origin {
    pub fn first_named(&self) -> Option<Named> {
        let mut origin = self;
        loop {
            match origin {
                Origin::Named(named) => return Some(*named),
                Origin::Fortran(kind) => return kind.named().ok(),
                Origin::Derived(contents) => {
                    let first = contents.parts.iter().find(|it| it.layout.size() > 0)?;
                    origin = &first.origin;
                }
            }
        }
    }
}

/// An old datatype inside a new one. It does not keep the old one's name or attributes alive.
#[derive(Clone)]
pub(super) struct Part {
    pub layout: Layout,
    pub origin: Origin,
}

/// How a datatype was built.
pub struct Contents {
    /// The constructor.
    pub recipe: Recipe,
    /// Whether it was the large-count form.
    pub is_large: bool,
    pub(super) parts: Vec<Part>,
}

impl Unit {
    fn bytes(self, amount: isize, old: &Layout) -> Result<isize, LayoutError> {
        match self {
            Unit::Extents => amount
                .checked_mul(old.extent())
                .ok_or(LayoutError::Overflow),
            Unit::Bytes => Ok(amount),
        }
    }
}

fn indexed(
    blocks: impl Iterator<Item = usize>,
    offsets: &[isize],
    unit: Unit,
    old: &Layout,
) -> Result<Layout, LayoutError> {
    let offsets = offsets.iter().map(|&offset| unit.bytes(offset, old));
    Layout::hindexed(blocks.zip(offsets.collect::<Result<Vec<_>, _>>()?), old)
}

impl Contents {
    pub(super) fn new(recipe: Recipe, parts: Vec<Part>, is_large: bool) -> Self {
        Self {
            recipe,
            is_large,
            parts,
        }
    }

    /// How many old datatypes it has.
    pub fn part_count(&self) -> usize {
        self.parts.len()
    }

    /// The old datatypes: a predefined one as itself, a derived one as a new copy to be freed.
    pub fn parts(&self) -> Result<Vec<Handle<Datatype>>> {
        let handle = |part: &Part| match &part.origin {
            Origin::Named(named) => Ok(named.handle()),
            Origin::Fortran(kind) => kind.datatype(),
            derived => Handle::new(Datatype::new(part.layout.clone(), derived.clone(), true)),
        };
        self.parts.iter().map(handle).collect()
    }

    /// What the constructor makes of these layouts, one for each old datatype.
    pub fn layout_over(&self, olds: impl Iterator<Item = Layout>) -> Result<Layout> {
        let olds = Vec::from_iter(olds);
        let parts = olds.len();
        let wanted = match &self.recipe {
            Recipe::Struct { offsets, .. } => offsets.len(),
            Recipe::Fortran(_) => 0,
            _ => 1,
        };
        ensure!(
            parts == wanted,
            Arg,
            "the constructor takes {wanted} datatypes, not {parts}"
        );
        if let Recipe::Indexed {
            blocks, offsets, ..
        }
        | Recipe::Struct { blocks, offsets } = &self.recipe
        {
            let (blocks, offsets) = (blocks.len(), offsets.len());
            ensure!(
                blocks == offsets,
                Arg,
                "there are {blocks} block lengths but {offsets} displacements"
            );
        }
        let old = || &olds[0];
        Ok(match &self.recipe {
            Recipe::Dup => old().clone(),
            Recipe::Contiguous { count } => Layout::contiguous(*count, old())?,
            Recipe::Vector {
                count,
                block,
                stride,
                unit,
            } => Layout::hvector(*count, *block, unit.bytes(*stride, old())?, old())?,
            Recipe::Indexed {
                blocks,
                offsets,
                unit,
            } => indexed(blocks.iter().copied(), offsets, *unit, old())?,
            Recipe::IndexedBlock {
                block,
                offsets,
                unit,
            } => indexed(repeat(*block), offsets, *unit, old())?,
            Recipe::Struct { blocks, offsets } => {
                Layout::structure((0..parts).map(|n| (blocks[n], offsets[n], &olds[n])))?
            }
            Recipe::Subarray { slabs, order } => Layout::subarray(slabs, *order, old())?,
            Recipe::Darray {
                size,
                rank,
                spreads,
                order,
            } => {
                let grid = spreads
                    .iter()
                    .fold(1usize, |n, spread| n.saturating_mul(spread.processes));
                ensure!(
                    grid == *size,
                    Arg,
                    "array_of_psizes makes a grid of {grid} processes, but size is {size}"
                );
                Layout::darray(*rank, spreads, *order, old())?
            }
            Recipe::Resized { lb, extent } => Layout::resized(*lb, *extent, old())?,
            Recipe::Fortran(kind) => kind.named()?.layout(),
        })
    }
}

/// Does not recurse: a chain of duplicates has no limit on its length.
impl Drop for Contents {
    fn drop(&mut self) {
        while let Some(part) = self.parts.pop() {
            if let Origin::Derived(contents) = part.origin
                && let Some(mut last) = Arc::into_inner(contents)
            {
                self.parts.append(&mut last.parts);
            }
        }
    }
}
