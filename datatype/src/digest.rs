//! A summary of a type signature that does not depend on how the type was built.

use std::collections::HashMap;

use crate::signature::{Section, Signature};
use crate::{Layout, Primitive};

const PRIME: u64 = (1 << 61) - 1;
/// A primitive root of the prime, so that its powers never repeat within a message.
const BASE: u64 = 37;

/// The basic types of some packed bytes. A pair counts as its two parts, and `long` as a 64-bit
/// integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest {
    /// Equal for equal sequences, and almost never otherwise.
    pub hash: u64,
    /// The first type.
    pub first: Primitive,
    /// Whether there is any other.
    pub is_mixed: bool,
    /// Whether any is [`Primitive::Byte`].
    pub has_bytes: bool,
    /// Whether the bytes end inside an element.
    pub is_cut: bool,
}

/// A sequence, as a polynomial in the base.
#[derive(Clone, Copy)]
struct Stretch {
    hash: u64,
    /// The base to the power of the number of elements.
    shift: u64,
    first: Option<Primitive>,
    /// A bit for each primitive that occurs.
    types: u64,
}

const _: () = assert!(Primitive::ALL.len() <= u64::BITS as usize);

fn times(a: u64, b: u64) -> u64 {
    (u128::from(a) * u128::from(b) % u128::from(PRIME)) as u64
}

impl Stretch {
    const EMPTY: Self = Self {
        hash: 0,
        shift: 1,
        first: None,
        types: 0,
    };

    fn of(primitive: Primitive) -> Self {
        let primitive = match (primitive, primitive.pair()) {
            (_, Some((value, index))) => return Self::of(value).then(Self::of(index)),
            (Primitive::Long, _) => Primitive::I64,
            (Primitive::UnsignedLong, _) => Primitive::U64,
            _ => primitive,
        };
        Self {
            // Scramble the code: small coefficients could cancel each other, as digits do when they
            // carry.
            hash: (0..6).fold(primitive as u64 + 0x9e37_79b9, |code, _| times(code, code)),
            shift: BASE,
            first: Some(primitive),
            types: 1 << primitive as u8,
        }
    }

    fn then(self, next: Self) -> Self {
        Self {
            hash: (times(self.hash, next.shift) + next.hash) % PRIME,
            shift: times(self.shift, next.shift),
            first: self.first.or(next.first),
            types: self.types | next.types,
        }
    }

    fn repeated(self, count: usize) -> Self {
        let bits = (0..usize::BITS - count.leading_zeros()).rev();
        bits.fold(Self::EMPTY, |half, bit| match count >> bit & 1 {
            0 => half.then(half),
            _ => half.then(half).then(self),
        })
    }
}

/// Caches the hashes of mixed signatures. Types share parts, so the expanded tree may be vastly
/// larger than its distinct nodes.
#[derive(Default)]
struct Periods(HashMap<*const Section, Stretch>);

impl Periods {
    fn of(&mut self, signature: &Signature) -> Stretch {
        let sections = match signature {
            Signature::Uniform(primitive) => return Stretch::of(*primitive),
            Signature::Mixed(sections) => sections,
        };
        if let Some(&known) = self.0.get(&sections.as_ptr()) {
            return known;
        }
        let mut period = Stretch::EMPTY;
        for section in sections.iter() {
            period = period.then(self.of(&section.signature).repeated(section.repeats));
        }
        self.0.insert(sections.as_ptr(), period);
        period
    }
}

impl Layout {
    /// The digest of the first `bytes` of an endless array of elements.
    pub fn digest(&self, mut bytes: usize) -> Digest {
        let (mut periods, mut stretch) = (Periods::default(), Stretch::EMPTY);
        let mut signature = self.signature();
        let is_cut = loop {
            let period = signature.period().bytes;
            stretch = stretch.then(periods.of(signature).repeated(bytes / period));
            bytes %= period;
            match signature {
                _ if bytes == 0 => break false,
                Signature::Uniform(primitive) => {
                    let value = primitive.pair().map_or(*primitive, |(value, _)| value);
                    stretch = stretch.then(Stretch::of(value));
                    break bytes != value.size();
                }
                Signature::Mixed(sections) => {
                    for section in sections.iter() {
                        signature = &section.signature;
                        let len = section.repeats * signature.period().bytes;
                        if bytes < len {
                            break;
                        }
                        stretch = stretch.then(periods.of(signature).repeated(section.repeats));
                        bytes -= len;
                    }
                }
            }
        };
        Digest {
            hash: stretch.hash,
            first: stretch.first.unwrap_or(Primitive::Byte),
            is_mixed: stretch.types.count_ones() > 1,
            has_bytes: stretch.types & 1 << Primitive::Byte as u8 != 0,
            is_cut,
        }
    }
}
