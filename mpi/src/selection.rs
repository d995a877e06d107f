//! Parts of a buffer that travel without being copied out first: columns, faces, scattered items.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use oxmpi_runtime::datatype::{Datatype, Recipe, Unit};
use oxmpi_runtime::handle::Reserved;
use oxmpi_runtime::layout::{Order, Slab};
use oxmpi_runtime::{self as runtime, Handle, ensure, error};

use crate::buffer::{Region, Sealed};
use crate::element::zeros;
use crate::{Buffer, BufferMut, Contiguous, Element, Error, Hold, HoldMut, Result};

/// A choice of positions in a slice of `T`: what MPI calls a derived datatype. Make it once, and lay
/// it over any number of buffers with [`of`](Self::of). Clones share it.
///
/// ```
/// # let world = oxmpi::init()?;
/// use oxmpi::Selection;
///
/// let grid: Vec<f64> = (0..12).map(f64::from).collect(); // 3 rows of 4
/// let second_column = Selection::strided(1, 3, 4)?;
/// let mut column = [0.0; 3];
/// world.sendrecv(&second_column.of(&grid)?, 0, &mut column, 0, 7)?;
/// assert_eq!(column, [1.0, 5.0, 9.0]);
/// # Ok::<(), oxmpi::Error>(())
/// ```
#[derive(Clone)]
pub struct Selection<T>(Arc<Shape>, PhantomData<T>);

struct Shape {
    datatype: Reserved<Datatype>,
    len: usize,
    /// The length of the shortest slice that has all the positions.
    reach: usize,
}

fn fitting(value: Option<usize>) -> runtime::Result<usize> {
    let value = value.filter(|&value| isize::try_from(value).is_ok());
    value.ok_or_else(|| error!(Arg, "the selection is larger than an address space"))
}

fn check_forwards(range: &Range<usize>) -> runtime::Result<()> {
    ensure!(
        range.start <= range.end,
        Arg,
        "the range {range:?} runs backwards"
    );
    Ok(())
}

impl<T: Element> Selection<T> {
    fn new(
        recipe: Recipe,
        of: Handle<Datatype>,
        len: usize,
        reach: usize,
    ) -> runtime::Result<Self> {
        let shape = Shape {
            datatype: Datatype::reserve(recipe, &[of])?,
            len,
            reach,
        };
        Ok(Self(Arc::new(shape), PhantomData))
    }

    /// `count` items, the first at `start` and each `stride` after the last.
    pub fn strided(start: usize, count: usize, stride: usize) -> Result<Self> {
        Self::blocks(start, count, 1, stride)
    }

    /// `count` runs of `block` items, the first at `start` and each `stride` after the last.
    pub fn blocks(start: usize, count: usize, block: usize, stride: usize) -> Result<Self> {
        call!("MPI_Type_vector", {
            let len = fitting(count.checked_mul(block))?;
            if len == 0 {
                return Self::of_ranges(&[]);
            }
            let last = (count - 1).checked_mul(stride);
            let reach = fitting(last.and_then(|last| last.checked_add(start)?.checked_add(block)))?;
            let vector = Recipe::Vector {
                count,
                block,
                stride: fitting(Some(stride))? as isize,
                unit: Unit::Extents,
            };
            let shift = Recipe::IndexedBlock {
                block: 1,
                offsets: vec![fitting(start.checked_mul(size_of::<T>()))? as isize],
                unit: Unit::Bytes,
            };
            let vector = Datatype::reserve(vector, &[T::datatype().handle])?;
            Self::new(shift, vector.handle(), len, reach)
        })
    }

    /// A box inside a row-major array that has the lengths `shape`, with a range for each axis.
    pub fn subarray<const N: usize>(shape: [usize; N], ranges: [Range<usize>; N]) -> Result<Self> {
        call!("MPI_Type_create_subarray", {
            let reach = fitting(shape.into_iter().try_fold(1, usize::checked_mul))?;
            let mut slabs = Vec::new();
            for (size, range) in shape.into_iter().zip(&ranges) {
                check_forwards(range)?;
                ensure!(
                    range.end <= size,
                    Arg,
                    "the range {range:?} reaches past the end of an axis of length {size}"
                );
                let (start, len) = (range.start, range.len());
                slabs.push(Slab { size, start, len });
            }
            let len = slabs.iter().map(|slab| slab.len).product();
            if len == 0 {
                return Self::of_ranges(&[]);
            }
            let order = Order::C;
            let recipe = Recipe::Subarray { slabs, order };
            Self::new(recipe, T::datatype().handle, len, reach)
        })
    }

    /// The items at these positions, in the order given.
    pub fn indices(positions: impl IntoIterator<Item = usize>) -> Result<Self> {
        Self::ranges(positions.into_iter().map(|at| at..at.saturating_add(1)))
    }

    /// The items in these ranges, in the order given.
    pub fn ranges(ranges: impl IntoIterator<Item = Range<usize>>) -> Result<Self> {
        let ranges: Vec<_> = ranges.into_iter().collect();
        call!("MPI_Type_indexed", Self::of_ranges(&ranges))
    }

    fn of_ranges(ranges: &[Range<usize>]) -> runtime::Result<Self> {
        ranges.iter().try_for_each(check_forwards)?;
        let reach = fitting(ranges.iter().map(|range| range.end).max().or(Some(0)))?;
        let blocks: Vec<_> = ranges.iter().map(Range::len).collect();
        let len = fitting(blocks.iter().copied().try_fold(0, usize::checked_add))?;
        let recipe = Recipe::Indexed {
            blocks,
            offsets: ranges.iter().map(|range| range.start as isize).collect(),
            unit: Unit::Extents,
        };
        Self::new(recipe, T::datatype().handle, len, reach)
    }

    /// How many items it selects.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether it selects nothing.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The selected part of a buffer, which may be borrowed or owned.
    ///
    /// # Errors
    /// If the buffer is too short.
    pub fn of<H: Hold<Item = T, Buffer: Contiguous>>(&self, whole: H) -> Result<View<H>> {
        let fits = self.check_within(whole.buffer().items().len());
        fits.map_err(|cause| Error::new("Selection::of", cause))?;
        let selection = self.clone();
        Ok(View { whole, selection })
    }

    pub(crate) fn check_within(&self, len: usize) -> runtime::Result<()> {
        let reach = self.0.reach;
        ensure!(
            reach <= len,
            Buffer,
            "the selection needs {reach} elements, and the buffer has {len}"
        );
        Ok(())
    }

    /// The datatype of which one element is the whole selection.
    #[inline]
    pub(crate) fn datatype(&self) -> Handle<Datatype> {
        self.0.datatype.handle()
    }
}

impl<T> fmt::Debug for Selection<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Selection({} of {})", self.0.len, self.0.reach)
    }
}

/// The part of a buffer that a [`Selection`] chooses. It is a buffer itself, and matches any other
/// of as many elements.
#[derive(Debug)]
pub struct View<H: Hold> {
    /// It is long enough for the selection, so nothing may resize it.
    whole: H,
    selection: Selection<H::Item>,
}

impl<H: Hold> View<H> {
    /// The whole buffer.
    pub fn whole(&self) -> &H {
        &self.whole
    }

    /// Gives the whole buffer back.
    pub fn into_whole(self) -> H {
        self.whole
    }

    /// A copy of the selected items.
    pub fn to_vec(&self) -> Result<Vec<H::Item>> {
        call!("MPI_Pack", {
            let mut copy = zeros(self.selection.len())?;
            // SAFETY: both are borrowed until the copy is made.
            let (to, from) = unsafe { (Region::of_mut(&mut copy), Region::of(self)) };
            to.bytes()?.copy_from(&from.bytes()?);
            Ok(copy)
        })
    }
}

impl<H: Hold> Sealed for View<H> {}

impl<H: Hold> Buffer for View<H> {
    type Item = H::Item;

    #[inline(always)]
    fn items(&self) -> &[H::Item] {
        self.whole.buffer().items()
    }

    #[inline(always)]
    fn selection(&self) -> Option<&Selection<H::Item>> {
        Some(&self.selection)
    }
}

impl<H: HoldMut> BufferMut for View<H> {
    #[inline(always)]
    fn items_mut(&mut self) -> &mut [H::Item] {
        self.whole.buffer_mut().items_mut()
    }
}
