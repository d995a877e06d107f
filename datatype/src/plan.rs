//! Where the bytes of a type lie, in the simplest form that the copy loops can follow.
//!
//! Offsets wrap: the constructors of `Layout` check that every final address and size fits.

use std::ops::Deref;
use std::sync::Arc;

/// A plan of at most this many runs is expanded into its runs when it joins a list, so that they
/// can merge with their neighbours. The constant bound keeps a list's size proportional to the
/// type's description.
const FEW_RUNS: usize = 8;

/// Runs longer than this copy at full speed whatever their lengths, so they are never split.
pub(crate) const SHORT_RUN: usize = 64;

/// `count` repeats of a body, `stride` bytes apart, the first at `offset`.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub offset: isize,
    pub count: usize,
    pub stride: isize,
    /// The bytes of data in one repeat.
    pub unit: usize,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub(crate) enum Body {
    /// `unit` adjacent bytes.
    Run,
    /// Runs of one length at these offsets.
    Even { len: usize, offsets: Arc<[isize]> },
    /// Runs of several lengths.
    Uneven(Runs),
    /// Another level of repetition.
    Nest(Arc<Plan>),
    /// Plans in sequence.
    Parts(Arc<[Part]>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub offset: isize,
    /// The packed bytes in this run and all before it.
    pub end: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Runs {
    Static(&'static [Run]),
    Shared(Arc<[Run]>),
}

impl Deref for Runs {
    type Target = [Run];

    fn deref(&self) -> &[Run] {
        match self {
            Runs::Static(runs) => runs,
            Runs::Shared(runs) => runs,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Part {
    pub plan: Plan,
    /// The packed bytes in this part and all before it.
    pub end: usize,
}

impl Plan {
    pub const fn once(offset: isize, unit: usize, body: Body) -> Plan {
        Plan {
            offset,
            count: 1,
            stride: 0,
            unit,
            body,
        }
    }

    pub const fn size(&self) -> usize {
        self.count * self.unit
    }

    pub const fn is_run(&self) -> bool {
        self.count == 1 && matches!(self.body, Body::Run)
    }

    pub fn shifted(mut self, by: isize) -> Plan {
        self.offset = self.offset.wrapping_add(by);
        self
    }

    /// `count` copies of this plan, `stride` bytes apart.
    pub fn repeated(self, count: usize, stride: isize) -> Plan {
        if count == 0 || self.unit == 0 {
            Plan::once(0, 0, Body::Run)
        } else if count == 1 {
            self
        } else if self.is_run() && stride == self.unit as isize {
            Plan {
                unit: self.unit * count,
                ..self
            }
        } else if self.count == 1 {
            Plan {
                count,
                stride,
                ..self
            }
        } else if self.stride.checked_mul(self.count as isize) == Some(stride) {
            Plan {
                count: self.count * count,
                ..self
            }
        } else {
            Plan {
                offset: 0,
                count,
                stride,
                unit: self.size(),
                body: Body::Nest(Arc::new(self)),
            }
        }
    }

    /// The mean length of the runs in its first stretch.
    pub fn usual_run(&self) -> usize {
        let mut plan = self;
        loop {
            plan = match &plan.body {
                Body::Run => return plan.unit,
                Body::Even { len, .. } => return *len,
                Body::Uneven(runs) => return plan.unit / runs.len(),
                Body::Nest(inner) => inner,
                Body::Parts(parts) => &parts[0].plan,
            };
        }
    }

    fn has_few_runs(&self) -> bool {
        let each = match &self.body {
            Body::Run => 1,
            Body::Even { offsets, .. } => offsets.len(),
            Body::Uneven(runs) => runs.len(),
            Body::Nest(_) | Body::Parts(_) => return false,
        };
        self.count * each <= FEW_RUNS
    }
}

/// Joins plans end to end.
#[derive(Default)]
pub(crate) struct PlanBuilder {
    parts: Vec<Part>,
    /// The offset and length of each run that follows the last part.
    runs: Vec<(isize, usize)>,
}

impl PlanBuilder {
    pub fn push(&mut self, plan: Plan) {
        if !plan.has_few_runs() {
            self.close_runs();
            return self.push_part(plan);
        }
        for repeat in 0..plan.count as isize {
            let origin = plan.offset.wrapping_add(repeat.wrapping_mul(plan.stride));
            let mut push = |offset: isize, len| self.push_run(origin.wrapping_add(offset), len);
            match &plan.body {
                Body::Run => push(0, plan.unit),
                Body::Even { len, offsets } => offsets.iter().for_each(|&at| push(at, *len)),
                Body::Uneven(runs) => {
                    let mut start = 0;
                    for run in runs.iter() {
                        push(run.offset, run.end - start);
                        start = run.end;
                    }
                }
                Body::Nest(_) | Body::Parts(_) => unreachable!("nested plans stay whole"),
            }
        }
    }

    pub fn finish(mut self) -> Plan {
        self.close_runs();
        match &self.parts[..] {
            [] => Plan::once(0, 0, Body::Run),
            [only] => only.plan.clone(),
            [.., last] => Plan::once(0, last.end, Body::Parts(self.parts.into())),
        }
    }

    fn push_run(&mut self, offset: isize, len: usize) {
        match self.runs.last_mut() {
            _ if len == 0 => {}
            Some((start, before)) if start.wrapping_add_unsigned(*before) == offset => {
                *before += len;
            }
            _ => self.runs.push((offset, len)),
        }
    }

    fn push_part(&mut self, plan: Plan) {
        let end = self.parts.last().map_or(0, |part| part.end) + plan.size();
        self.parts.push(Part { plan, end });
    }

    fn close_runs(&mut self) {
        if !self.runs.is_empty() {
            self.push_part(plan_of_runs(&self.runs));
            self.runs.clear();
        }
    }
}

/// The simplest plan for one or more runs, none of them empty.
fn plan_of_runs(runs: &[(isize, usize)]) -> Plan {
    let size: usize = runs.iter().map(|&(_, len)| len).sum();
    let shortest = runs
        .iter()
        .fold(size, |shortest, &(_, len)| shortest.min(len));
    // Equal blocks that happened to touch are split again: one length means a loop with no branch.
    let most_pieces = if shortest <= SHORT_RUN {
        2 * runs.len()
    } else {
        runs.len()
    };
    if size / shortest > most_pieces || runs.iter().any(|&(_, len)| len % shortest != 0) {
        let mut end = 0;
        let runs = runs.iter().map(|&(offset, len)| {
            end += len;
            Run { offset, end }
        });
        return Plan::once(0, size, Body::Uneven(Runs::Shared(runs.collect())));
    }
    let mut offsets = Vec::new();
    for &(at, len) in runs {
        let pieces = (0..len).step_by(shortest);
        offsets.extend(pieces.map(|start| at.wrapping_add_unsigned(start)));
    }
    let step = |pair: &[isize]| pair[1].wrapping_sub(pair[0]);
    let stride = offsets.get(..2).map_or(0, step);
    if offsets.windows(2).all(|pair| step(pair) == stride) {
        Plan::once(offsets[0], shortest, Body::Run).repeated(offsets.len(), stride)
    } else {
        let (len, offsets) = (shortest, offsets.into());
        Plan::once(0, size, Body::Even { len, offsets })
    }
}
