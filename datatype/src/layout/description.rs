//! Serialises a layout, so that another process can pack and unpack with it.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::Layout;
use super::shape::{Shape, ShapeRef, most_in_one_run};
use crate::Primitive;
use crate::plan::{Body, Part, Plan, Run, Runs};
use crate::signature::Signature;

const RUN: i64 = 0;
const EVEN: i64 = 1;
const UNEVEN: i64 = 2;
const NEST: i64 = 3;
const PARTS: i64 = 4;

impl Layout {
    /// Whether the two are clones of one layout.
    #[inline]
    pub fn is_same(&self, other: &Layout) -> bool {
        std::ptr::eq::<Shape>(&*self.0, &*other.0)
    }

    /// Serialises where the bytes lie, but not their types.
    pub fn describe(&self) -> Vec<i64> {
        let measures = [self.extent(), self.true_lb(), self.true_extent()];
        let mut words = measures.map(|measure| measure as i64).to_vec();
        write(&self.0.plan, &mut words);
        words
    }

    /// Rebuilds a layout from its description, as plain bytes. `None` if there are too few words or
    /// too many.
    ///
    /// # Safety
    /// The words must be those of [`Self::describe`]: copies trust the sizes in them.
    pub unsafe fn from_description(words: &[i64]) -> Option<Layout> {
        let mut words = Words(words);
        let [extent, true_lb, true_extent] = words.take()?.map(|word| word as isize);
        let plan = words.plan().filter(|_| words.0.is_empty())?;
        Some(Layout(ShapeRef::derived(Shape {
            size: plan.size(),
            most_in_one_run: most_in_one_run(&plan, extent),
            true_lb,
            extent,
            true_extent,
            bounds: None,
            alignment: 1,
            depth: 1,
            stream: plan.clone().repeated(2, extent),
            plan,
            signature: Signature::Uniform(Primitive::Byte),
        })))
    }
}

fn write(plan: &Plan, words: &mut Vec<i64>) {
    words.extend([plan.offset as i64, plan.count as i64]);
    words.extend([plan.stride as i64, plan.unit as i64]);
    match &plan.body {
        Body::Run => words.push(RUN),
        Body::Even { len, offsets } => {
            words.extend([EVEN, *len as i64, offsets.len() as i64]);
            words.extend(offsets.iter().map(|&offset| offset as i64));
        }
        Body::Uneven(runs) => {
            words.extend([UNEVEN, runs.len() as i64]);
            words.extend((runs.iter()).flat_map(|run| [run.offset as i64, run.end as i64]));
        }
        Body::Nest(inner) => {
            words.push(NEST);
            write(inner, words);
        }
        Body::Parts(parts) => {
            words.extend([PARTS, parts.len() as i64]);
            for part in parts.iter() {
                words.push(part.end as i64);
                write(&part.plan, words);
            }
        }
    }
}

struct Words<'a>(&'a [i64]);

impl Words<'_> {
    fn take<const N: usize>(&mut self) -> Option<[i64; N]> {
        let (taken, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*taken)
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Arc<[T]>> {
        let [len] = self.take()?;
        (0..len).map(|_| item(self)).collect()
    }

    fn plan(&mut self) -> Option<Plan> {
        let [offset, count, stride, unit, kind] = self.take()?;
        let body = match kind {
            RUN => Body::Run,
            EVEN => Body::Even {
                len: self.take::<1>()?[0] as usize,
                offsets: self.list(|words| Some(words.take::<1>()?[0] as isize))?,
            },
            UNEVEN => Body::Uneven(Runs::Shared(self.list(|words| {
                let [offset, end] = words.take()?;
                let (offset, end) = (offset as isize, end as usize);
                Some(Run { offset, end })
            })?)),
            NEST => Body::Nest(Arc::new(self.plan()?)),
            PARTS => Body::Parts(self.list(|words| {
                let end = words.take::<1>()?[0] as usize;
                let plan = words.plan()?;
                Some(Part { plan, end })
            })?),
            _ => return None,
        };
        Some(Plan {
            offset: offset as isize,
            count: count as usize,
            stride: stride as isize,
            unit: unit as usize,
            body,
        })
    }
}
