//! The order of the primitives in a packed stream (MPI 5.0 section 5.1), without displacements.

use std::sync::Arc;

use crate::Primitive;

/// A pattern of primitives. A stream repeats it, so repeating a type leaves its signature alone.
#[derive(Clone, Debug)]
pub(crate) enum Signature {
    Uniform(Primitive),
    Mixed(Arc<[Section]>),
}

/// Whole repeats of a signature inside a mixed one.
#[derive(Debug)]
pub(crate) struct Section {
    pub signature: Signature,
    pub repeats: usize,
    /// The totals of this section and all before it.
    end: Totals,
}

/// The length of a stretch of a stream, in each unit.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    pub bytes: usize,
    /// Basic elements, of which a pair has two.
    pub elements: usize,
    pub external: usize,
}

/// Picks one unit of [`Totals`].
pub(crate) type Unit = fn(Totals) -> usize;

impl Totals {
    fn of(primitive: Primitive) -> Totals {
        Totals {
            bytes: primitive.size(),
            elements: if primitive.pair().is_some() { 2 } else { 1 },
            external: primitive.external_size(),
        }
    }

    fn plus(self, repeats: usize, each: Totals) -> Totals {
        Totals {
            bytes: self.bytes + repeats * each.bytes,
            elements: self.elements + repeats * each.elements,
            external: self.external + repeats * each.external,
        }
    }
}

impl Signature {
    /// The length of one repeat.
    pub fn period(&self) -> Totals {
        match self {
            Signature::Uniform(primitive) => Totals::of(*primitive),
            Signature::Mixed(sections) => sections[sections.len() - 1].end,
        }
    }

    fn is(&self, other: &Signature) -> bool {
        match (self, other) {
            (Signature::Uniform(a), Signature::Uniform(b)) => a == b,
            (Signature::Mixed(a), Signature::Mixed(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    /// Converts the length of a stream's beginning between units. `None` if it ends inside a
    /// basic element or overflows.
    pub fn convert(&self, mut amount: usize, from: Unit, to: Unit) -> Option<usize> {
        let mut signature = self;
        let mut result = 0usize;
        loop {
            let period = signature.period();
            result = result.checked_add((amount / from(period)).checked_mul(to(period))?)?;
            amount %= from(period);
            if amount == 0 {
                return Some(result);
            }
            match signature {
                Signature::Uniform(primitive) => {
                    let value = Totals::of(primitive.pair()?.0);
                    return result
                        .checked_add(to(value))
                        .filter(|_| amount == from(value));
                }
                Signature::Mixed(sections) => {
                    let index = sections.partition_point(|section| from(section.end) <= amount);
                    let before = sections[..index].last().map(|section| section.end);
                    amount -= before.map_or(0, from);
                    result = result.checked_add(before.map_or(0, to))?;
                    signature = &sections[index].signature;
                }
            }
        }
    }
}

/// Joins signatures end to end.
#[derive(Default)]
pub(crate) struct SignatureBuilder {
    sections: Vec<Section>,
}

impl SignatureBuilder {
    /// Appends `bytes` of `signature`. The caller has checked that the total size fits.
    pub fn push(&mut self, signature: &Signature, bytes: usize) {
        if bytes == 0 {
            return;
        }
        let period = signature.period();
        let repeats = bytes / period.bytes;
        let before = self.sections.last().map(|last| last.end);
        let end = before.unwrap_or_default().plus(repeats, period);
        match self.sections.last_mut() {
            Some(last) if last.signature.is(signature) => {
                last.repeats += repeats;
                last.end = end;
            }
            _ => self.sections.push(Section {
                signature: signature.clone(),
                repeats,
                end,
            }),
        }
    }

    pub fn finish(self) -> Signature {
        match &self.sections[..] {
            [] => Signature::Uniform(Primitive::Byte),
            [only] => only.signature.clone(),
            _ => Signature::Mixed(self.sections.into()),
        }
    }
}
