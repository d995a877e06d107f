//! What a layout points to: a static for a predefined type, a counted allocation for the rest.
#![allow(unsafe_code)]

use std::fmt;
use std::mem::{MaybeUninit, transmute};
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use super::bounds::{Bound, Bounds};
use crate::Primitive;
use crate::plan::{Body, Plan, Run, Runs};
use crate::signature::Signature;

/// The fields that every message reads come first, to share a cache line.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Shape {
    pub size: usize,
    /// The largest count of elements that is one run of bytes.
    pub most_in_one_run: usize,
    pub true_lb: isize,
    pub extent: isize,
    pub true_extent: isize,
    /// `None` for an empty type map.
    pub bounds: Option<Bounds>,
    pub alignment: usize,
    pub depth: usize,
    /// One element.
    pub plan: Plan,
    /// An endless array of elements. The `count` of this plan is unused.
    pub stream: Plan,
    pub signature: Signature,
}

pub(super) const fn most_in_one_run(plan: &Plan, extent: isize) -> usize {
    if !plan.is_run() {
        0
    } else if plan.unit == 0 || plan.unit as isize == extent {
        usize::MAX
    } else {
        1
    }
}

/// The only primitive with a gap inside it.
const SHORT_INT: &[Run] = &[Run { offset: 0, end: 2 }, Run { offset: 4, end: 6 }];

const fn primitive_plan(primitive: Primitive) -> Plan {
    let body = match primitive {
        Primitive::ShortInt => Body::Uneven(Runs::Static(SHORT_INT)),
        _ => Body::Run,
    };
    Plan {
        offset: 0,
        count: 1,
        stride: primitive.stride() as isize,
        unit: primitive.size(),
        body,
    }
}

const fn primitive_shape(primitive: Primitive) -> Shape {
    let extent = primitive.stride() as isize;
    let plan = primitive_plan(primitive);
    Shape {
        size: primitive.size(),
        most_in_one_run: most_in_one_run(&plan, extent),
        true_lb: 0,
        extent,
        true_extent: if plan.is_run() {
            primitive.size() as isize
        } else {
            extent
        },
        bounds: Some(Bounds {
            lower: Bound::natural(0),
            upper: Bound::natural(extent),
        }),
        alignment: primitive.alignment(),
        depth: 0,
        plan,
        stream: primitive_plan(primitive),
        signature: Signature::Uniform(primitive),
    }
}

const fn marker(lower: Bound, upper: Bound) -> Shape {
    Shape {
        size: 0,
        most_in_one_run: usize::MAX,
        true_lb: 0,
        extent: 0,
        true_extent: 0,
        bounds: Some(Bounds { lower, upper }),
        alignment: 1,
        depth: 0,
        plan: Plan::once(0, 0, Body::Run),
        stream: Plan::once(0, 0, Body::Run),
        signature: Signature::Uniform(Primitive::Byte),
    }
}

pub(super) static LOWER_MARKER: Shape = marker(Bound::marked(0), Bound::UNSET);
pub(super) static UPPER_MARKER: Shape = marker(Bound::UNSET, Bound::marked(0));

pub(super) static PRIMITIVES: [Shape; Primitive::ALL.len()] = {
    let mut shapes = [const { MaybeUninit::<Shape>::uninit() }; Primitive::ALL.len()];
    let mut index = 0;
    while index < shapes.len() {
        shapes[index].write(primitive_shape(Primitive::ALL[index]));
        index += 1;
    }
    // SAFETY: the loop has written every element.
    unsafe { transmute(shapes) }
};

/// An `Arc<Shape>` or a `&'static Shape` in one word, read without a branch. The depth tells
/// which: it is zero exactly for the statics.
pub(super) struct ShapeRef(NonNull<Shape>);

// SAFETY: it acts as an `Arc` or a shared reference, and a `Shape` is plain immutable data.
unsafe impl Send for ShapeRef {}
// SAFETY: as for `Send`.
unsafe impl Sync for ShapeRef {}

impl ShapeRef {
    #[inline]
    pub const fn predefined(shape: &'static Shape) -> ShapeRef {
        debug_assert!(shape.depth == 0);
        ShapeRef(NonNull::from_ref(shape))
    }

    pub fn derived(shape: Shape) -> ShapeRef {
        assert!(shape.depth > 0);
        // SAFETY: an `Arc` never points at null.
        ShapeRef(unsafe { NonNull::new_unchecked(Arc::into_raw(Arc::new(shape)).cast_mut()) })
    }
}

impl Deref for ShapeRef {
    type Target = Shape;

    #[inline(always)]
    fn deref(&self) -> &Shape {
        // SAFETY: the shape is a static, or this value holds one of its counts.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for ShapeRef {
    #[inline]
    fn clone(&self) -> ShapeRef {
        if self.depth > 0 {
            // SAFETY: a shape with depth came from `Arc::into_raw`, and `self` keeps it alive.
            unsafe { Arc::increment_strong_count(self.0.as_ptr()) };
        }
        ShapeRef(self.0)
    }
}

impl Drop for ShapeRef {
    #[inline]
    fn drop(&mut self) {
        if self.depth > 0 {
            // SAFETY: a shape with depth came from `Arc::into_raw`, and `self` holds one count.
            unsafe { Arc::decrement_strong_count(self.0.as_ptr()) };
        }
    }
}

impl fmt::Debug for ShapeRef {
    /// Leaves out the plan, whose shared parts could print exponentially often.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shape")
            .field("size", &self.size)
            .field("bounds", &self.bounds)
            .finish_non_exhaustive()
    }
}
