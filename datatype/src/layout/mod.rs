//! Type maps (MPI 5.0 section 5.1).

mod array;
mod bounds;
mod build;
mod description;
mod shape;

pub use array::{Distribution, Order, Slab, Spread};

use crate::Primitive;
use crate::plan::Plan;
use crate::signature::Signature;
use shape::ShapeRef;

/// The most levels to which constructors may nest.
pub const MAX_DEPTH: usize = 1024;

/// An immutable type map. Cloning one is a pointer copy, and a reference count if it is derived.
#[derive(Clone, Debug)]
pub struct Layout(ShapeRef);

impl Layout {
    /// One primitive.
    #[inline]
    pub const fn primitive(primitive: Primitive) -> Layout {
        Layout(ShapeRef::predefined(&shape::PRIMITIVES[primitive as usize]))
    }

    /// `MPI_BYTE`.
    #[inline]
    pub const fn bytes() -> Layout {
        Layout::primitive(Primitive::Byte)
    }

    /// `MPI_LB`: no data, but it fixes the lower bound of every type that contains it.
    pub const fn lower_marker() -> Layout {
        Layout(ShapeRef::predefined(&shape::LOWER_MARKER))
    }

    /// `MPI_UB`: no data, but it fixes the upper bound of every type that contains it.
    pub const fn upper_marker() -> Layout {
        Layout(ShapeRef::predefined(&shape::UPPER_MARKER))
    }

    /// The bytes of data in one element.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// The distance from one element to the next.
    #[inline(always)]
    pub fn extent(&self) -> isize {
        self.0.extent
    }

    /// The lower bound.
    #[inline]
    pub fn lb(&self) -> isize {
        self.0.bounds.map_or(0, |bounds| bounds.lower.at)
    }

    /// The upper bound.
    #[inline]
    pub fn ub(&self) -> isize {
        self.lb() + self.extent()
    }

    /// The offset of the lowest byte of data.
    #[inline(always)]
    pub fn true_lb(&self) -> isize {
        self.0.true_lb
    }

    /// The distance from the lowest byte of data to just past the highest.
    #[inline(always)]
    pub fn true_extent(&self) -> isize {
        self.0.true_extent
    }

    /// Whether any count of elements is one run of bytes, which begins at the true lower bound.
    #[inline(always)]
    pub fn is_dense(&self) -> bool {
        self.is_one_run(usize::MAX)
    }

    /// Whether `count` elements are one run of bytes, which begins at the true lower bound.
    #[inline(always)]
    pub fn is_one_run(&self, count: usize) -> bool {
        count <= self.0.most_in_one_run
    }

    /// The primitive of which all the data consists, if there is data and only one.
    #[inline]
    pub fn uniform(&self) -> Option<Primitive> {
        match self.0.signature {
            Signature::Uniform(primitive) if self.size() > 0 => Some(primitive),
            _ => None,
        }
    }

    /// The basic elements in the first `bytes` of a packed stream, for `MPI_Get_elements`. A pair
    /// has two. `None` if the bytes end inside a basic element, or the layout has no data for them.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        let elements = self.signature().convert(bytes, |t| t.bytes, |t| t.elements);
        elements.filter(|_| self.size() > 0 || bytes == 0)
    }

    /// The packed bytes of the first `elements` basic elements, for `MPI_Status_set_elements`.
    /// `None` if that overflows, or the layout has no data for them.
    pub fn bytes_of(&self, elements: usize) -> Option<usize> {
        let bytes = self
            .signature()
            .convert(elements, |t| t.elements, |t| t.bytes);
        bytes.filter(|_| self.size() > 0 || elements == 0)
    }

    pub(crate) fn signature(&self) -> &Signature {
        &self.0.signature
    }

    #[inline(always)]
    pub(crate) fn stream(&self) -> &Plan {
        &self.0.stream
    }
}
