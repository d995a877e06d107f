//! The constructors that repeat and join type maps (MPI 5.0 sections 5.1.2 and 5.1.7).

use super::bounds::{Bound, Bounds};
use super::shape::{Shape, ShapeRef, most_in_one_run};
use super::{Layout, MAX_DEPTH};
use crate::Error;
use crate::plan::{Plan, PlanBuilder};
use crate::signature::{Signature, SignatureBuilder};

/// A type map under construction.
#[derive(Clone)]
pub(super) struct Draft {
    measures: Measures,
    plan: Plan,
    signature: Signature,
}

#[derive(Clone, Copy, Default)]
struct Measures {
    size: usize,
    bounds: Option<Bounds>,
    /// The bounds of the data alone.
    data: Option<Bounds>,
    alignment: usize,
    /// The depth of the deepest part.
    depth: usize,
}

fn checked_size(size: Option<usize>) -> Result<usize, Error> {
    size.filter(|&size| isize::try_from(size).is_ok())
        .ok_or(Error::Overflow)
}

impl Measures {
    fn of(layout: &Layout) -> Measures {
        let shape = &*layout.0;
        let lower = Bound::natural(shape.true_lb);
        let upper = Bound::natural(shape.true_lb + shape.true_extent);
        Measures {
            size: shape.size,
            bounds: shape.bounds,
            data: (shape.size > 0).then_some(Bounds { lower, upper }),
            alignment: shape.alignment,
            depth: shape.depth,
        }
    }

    fn repeated(self, offset: isize, count: usize, stride: isize) -> Result<Measures, Error> {
        if count == 0 {
            return Ok(Measures::default());
        }
        let repeat = |bounds: Bounds| bounds.repeated(offset, count, stride);
        Ok(Measures {
            size: checked_size(self.size.checked_mul(count))?,
            bounds: self.bounds.map(repeat).transpose()?,
            data: self.data.map(repeat).transpose()?,
            ..self
        })
    }

    fn join(self, other: Measures) -> Result<Measures, Error> {
        let join = |ours: Option<Bounds>, theirs| ours.map(|it| it.join(theirs)).or(theirs);
        Ok(Measures {
            size: checked_size(self.size.checked_add(other.size))?,
            bounds: join(self.bounds, other.bounds),
            data: join(self.data, other.data),
            alignment: self.alignment.max(other.alignment),
            depth: self.depth.max(other.depth),
        })
    }
}

impl Draft {
    pub fn of(layout: &Layout) -> Draft {
        let (plan, signature) = (layout.0.plan.clone(), layout.0.signature.clone());
        Draft {
            measures: Measures::of(layout),
            plan,
            signature,
        }
    }

    /// `count` copies that start at `offset` and lie `stride` bytes apart.
    pub fn repeated(self, offset: isize, count: usize, stride: isize) -> Result<Draft, Error> {
        let measures = self.measures.repeated(offset, count, stride)?;
        Ok(Draft {
            measures,
            plan: self.plan.repeated(count, stride).shifted(offset),
            ..self
        })
    }

    /// Blocks in sequence, each a count of elements at a byte offset.
    pub fn joined<'a>(
        blocks: impl IntoIterator<Item = (usize, isize, &'a Layout)>,
    ) -> Result<Draft, Error> {
        let mut measures = Measures::default();
        let mut plan = PlanBuilder::default();
        let mut signature = SignatureBuilder::default();
        for (count, offset, layout) in blocks {
            let block = Measures::of(layout).repeated(offset, count, layout.extent())?;
            measures = measures.join(block)?;
            let elements = layout.0.plan.clone().repeated(count, layout.extent());
            plan.push(elements.shifted(offset));
            signature.push(layout.signature(), block.size);
        }
        Ok(Draft {
            measures,
            plan: plan.finish(),
            signature: signature.finish(),
        })
    }

    /// Replaces the bounds by markers.
    pub fn resized(mut self, lb: isize, extent: isize) -> Result<Draft, Error> {
        let ub = lb.checked_add(extent).ok_or(Error::Overflow)?;
        self.measures.bounds = Some(Bounds {
            lower: Bound::marked(lb),
            upper: Bound::marked(ub),
        });
        Ok(self)
    }

    /// Makes it a part of a further draft, without the cost of a layout in between.
    pub fn nested(mut self) -> Result<Draft, Error> {
        self.measures.depth += 1;
        if self.measures.depth > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        Ok(self)
    }

    pub fn finish(self) -> Result<Layout, Error> {
        let Draft {
            measures,
            plan,
            signature,
        } = self.nested()?;
        let extent = measures.bounds.map_or(Ok(0), Bounds::extent)?;
        Ok(Layout(ShapeRef::derived(Shape {
            size: measures.size,
            most_in_one_run: most_in_one_run(&plan, extent),
            true_lb: measures.data.map_or(0, |data| data.lower.at),
            extent,
            true_extent: measures.data.map_or(Ok(0), Bounds::extent)?,
            bounds: measures.bounds,
            alignment: measures.alignment,
            depth: measures.depth,
            stream: plan.clone().repeated(2, extent),
            plan,
            signature,
        })))
    }
}

impl Layout {
    /// `count` elements of `old`, each one extent after the last.
    pub fn contiguous(count: usize, old: &Layout) -> Result<Layout, Error> {
        Draft::of(old).repeated(0, count, old.extent())?.finish()
    }

    /// `count` blocks of `block` elements, whose starts lie `stride` bytes apart.
    pub fn hvector(
        count: usize,
        block: usize,
        stride: isize,
        old: &Layout,
    ) -> Result<Layout, Error> {
        let block = if count == 0 { 0 } else { block };
        Draft::of(old)
            .repeated(0, block, old.extent())?
            .repeated(0, count, stride)?
            .finish()
    }

    /// Blocks of `old`, each given as a count of elements and a byte offset.
    pub fn hindexed(
        blocks: impl IntoIterator<Item = (usize, isize)>,
        old: &Layout,
    ) -> Result<Layout, Error> {
        let of_old = |(count, offset)| (count, offset, old);
        Draft::joined(blocks.into_iter().map(of_old))?.finish()
    }

    /// Fields, each given as a count of elements, a byte offset and a layout. The extent is padded
    /// as a C compiler pads a struct, unless a field has an upper bound marker.
    pub fn structure<'a>(
        fields: impl IntoIterator<Item = (usize, isize, &'a Layout)>,
    ) -> Result<Layout, Error> {
        let mut draft = Draft::joined(fields)?;
        if let Some(bounds) = &mut draft.measures.bounds {
            *bounds = bounds.padded(draft.measures.alignment.max(1))?;
        }
        draft.finish()
    }

    /// The data of `old`, with markers at `lb` and `lb + extent` in place of its own.
    pub fn resized(lb: isize, extent: isize, old: &Layout) -> Result<Layout, Error> {
        Draft::of(old).resized(lb, extent)?.finish()
    }
}
