//! How a rank describes its bytes in an aggregator's window, and what the aggregator works out from
//! that.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use oxmpi_runtime::layout::{Layout, StridedBlock};

/// An ascending [`StridedBlock`], measured from the start of its window.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Claim {
    offset: u32,
    len: u32,
    count: u32,
    stride: u32,
}

impl Claim {
    pub fn new(block: &StridedBlock, window: u64) -> Self {
        Self {
            offset: (block.offset as u64 - window) as u32,
            len: block.len as u32,
            count: block.count as u32,
            stride: if block.count > 1 { block.stride } else { 0 } as u32,
        }
    }
}

/// Where one rank's bytes lie in the window.
pub fn layout(claims: &[Claim]) -> Layout {
    const FITS: &str = "a window is too small to overflow, and these layouts are shallow";
    let byte = Layout::bytes();
    let fields = Vec::from_iter(claims.iter().map(|claim| {
        let (offset, len) = (claim.offset as isize, claim.len as usize);
        if claim.count == 1 {
            return (len, offset, byte.clone());
        }
        let runs = Layout::hvector(claim.count as usize, len, claim.stride as isize, &byte);
        (1, offset, runs.expect(FITS))
    }));
    let fields = fields.iter();
    Layout::structure(fields.map(|(count, offset, layout)| (*count, *offset, layout))).expect(FITS)
}

/// Which bytes of a window any rank claims. Claims may overlap, so their lengths do not tell.
pub struct Coverage {
    /// A bit stands for `1 << shift` bytes.
    shift: u32,
    /// The last bit is never set.
    bits: Vec<u64>,
}

impl Coverage {
    pub fn new(claims: &[Claim], window: usize) -> Self {
        let sizes = claims.iter().map(|c| c.offset | c.len | c.stride);
        let shift = sizes.fold(0, |all, one| all | one).trailing_zeros();
        let mut bits = vec![0; (window >> shift) / 64 + 1];
        for claim in claims {
            let [offset, len, stride] =
                [claim.offset, claim.len, claim.stride].map(|bytes| bytes as usize >> shift);
            for run in 0..claim.count as usize {
                set(&mut bits, offset + run * stride, len);
            }
        }
        Self { shift, bits }
    }

    /// The claimed bytes, as the longest runs that they make.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = self.next(end, true)?;
            end = self.next(start, false)?;
            Some(start << self.shift..end << self.shift)
        })
    }

    /// The first bit from `from` on that has `value`.
    fn next(&self, from: usize, value: bool) -> Option<usize> {
        let flip = if value { 0 } else { u64::MAX };
        let mut index = from / 64;
        let mut word = (self.bits[index] ^ flip) & u64::MAX << (from % 64);
        while word == 0 {
            index += 1;
            word = self.bits.get(index)? ^ flip;
        }
        Some(index * 64 + word.trailing_zeros() as usize)
    }
}

#[inline]
fn set(bits: &mut [u64], mut start: usize, mut len: usize) {
    while len > 0 {
        let here = len.min(64 - start % 64);
        bits[start / 64] |= u64::MAX >> (64 - here) << (start % 64);
        start += here;
        len -= here;
    }
}
