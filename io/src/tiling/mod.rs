//! The geometry of a view: a layout repeated along the file.
//!
//! The *stream* is the bytes that the view shows, numbered from 0 with the holes left out.

use std::ops::Range;

use oxmpi_runtime::layout::{Layout, StridedBlock};
use oxmpi_runtime::{Result, ensure, error};

/// Where each byte of the stream lies in the file.
pub struct Tiling {
    displacement: u64,
    tile: Layout,
    /// Whether each byte of a tile lies beyond the one before.
    tile_ascends: bool,
    mean_run: usize,
}

/// The part of the file that some of the stream lies in.
#[derive(Clone, Debug)]
pub struct Reach {
    pub span: Range<u64>,
    /// Whether each byte lies beyond the one before. If not, the span may be wider than need be.
    pub ascends: bool,
}

impl Reach {
    pub const NOWHERE: Self = Self {
        span: 0..0,
        ascends: true,
    };
}

/// What a walk through the runs of a layout finds.
#[derive(Default)]
struct Survey {
    runs: usize,
    /// The latest run, merged with those that it touches.
    last: Range<isize>,
    overlaps: bool,
    descends: bool,
}

impl Survey {
    fn of(layout: &Layout) -> Self {
        let mut survey = Self::default();
        layout.strided_blocks(0..layout.size(), &mut |block| survey.add(block));
        survey
    }

    fn add(&mut self, block: StridedBlock) {
        let (start, len) = (block.offset, block.len as isize);
        if self.runs > 0 && start == self.last.end {
            self.last.end += len;
        } else {
            self.overlaps |= start < self.last.end;
            self.descends |= start < self.last.start;
            self.last = start..start + len;
            self.runs += 1;
        }
        if block.count > 1 {
            self.overlaps |= block.stride < len;
            self.descends |= block.stride < 0;
            let start = start + block.stride * (block.count as isize - 1);
            self.last = start..start + len;
            self.runs += block.count - 1;
        }
    }

    /// The rules of MPI 5.0, section 15.3. The class of the errors is MPICH's.
    fn check(&self, name: &str, may_write: bool) -> Result<()> {
        ensure!(
            !self.descends,
            Io,
            "the displacements of the {name} must not be negative or decrease"
        );
        ensure!(
            !(self.overlaps && may_write),
            Io,
            "parts of the {name} overlap, and the file is open for writing"
        );
        Ok(())
    }
}

/// Fails unless `layout` may be the etype of a view.
pub fn check_etype(layout: &Layout, may_write: bool) -> Result<()> {
    ensure!(layout.size() > 0, Type, "the etype holds no data");
    Survey::of(layout).check("etype", may_write)
}

impl Tiling {
    pub fn new(displacement: u64, tile: Layout, may_write: bool) -> Result<Self> {
        let survey = Survey::of(&tile);
        survey.check("filetype", may_write)?;
        Ok(Self {
            displacement,
            tile_ascends: !survey.overlaps,
            mean_run: if tile.is_dense() {
                usize::MAX
            } else {
                tile.size() / survey.runs.max(1)
            },
            tile,
        })
    }

    pub fn displacement(&self) -> u64 {
        self.displacement
    }

    /// Whether the view shows nothing.
    pub fn is_empty(&self) -> bool {
        self.tile.size() == 0
    }

    /// The bytes between one hole and the next, on average.
    pub fn mean_run(&self) -> usize {
        self.mean_run
    }

    /// Checks that a file can hold this part of the stream, which the other methods assume.
    pub fn reach(&self, stream: Range<usize>) -> Result<Reach> {
        if stream.is_empty() {
            return Ok(Reach::NOWHERE);
        }
        ensure!(
            !self.is_empty(),
            Io,
            "the view's filetype holds no data, so no byte of the file can be accessed"
        );
        let tile = &self.tile;
        let [first, last] = [stream.start, stream.end - 1].map(|byte| byte / tile.size());
        let origin = i128::from(self.displacement) + tile.true_lb() as i128;
        let [one, other] = [first, last].map(|n| origin + n as i128 * tile.extent() as i128);
        let (start, end) = (one.min(other), one.max(other) + tile.true_extent() as i128);
        if start < 0 || end > i64::MAX.into() {
            return Err(error!(
                Arg,
                "the access would reach from byte {start} to byte {end}, and a file's bytes are 0 to 2^63 - 1"
            ));
        }
        let ascends = self.tile_ascends && (first == last || tile.true_extent() <= tile.extent());
        let span = if ascends {
            self.place(stream.start)..self.place(stream.end - 1) + 1
        } else {
            start as u64..end as u64
        };
        Ok(Reach { span, ascends })
    }

    /// Where one byte of the stream lies.
    pub fn place(&self, byte: usize) -> u64 {
        let mut offset = 0;
        (self.tile).strided_blocks(byte..byte + 1, &mut |block| offset = block.offset);
        self.displacement.wrapping_add_signed(offset as i64)
    }

    /// Appends the places of some of the stream.
    pub fn strided_blocks(&self, stream: Range<usize>, blocks: &mut Vec<StridedBlock>) {
        let old = blocks.len();
        self.tile.strided_blocks(stream, &mut |mut block| {
            block.offset = block.offset.wrapping_add(self.displacement as isize);
            match blocks[old..].last_mut() {
                Some(last)
                    if (last.count, block.count) == (1, 1)
                        && last.offset + last.len as isize == block.offset =>
                {
                    last.len += block.len;
                }
                _ => blocks.push(block),
            }
        });
    }

    /// Where an ascending part of the stream reaches `offset` in the file, or else its end.
    pub fn cut(&self, stream: Range<usize>, offset: u64) -> usize {
        let Range { mut start, mut end } = stream;
        if start == end || self.place(start) >= offset {
            return start;
        }
        if self.place(end - 1) < offset {
            return end;
        }
        while start < end {
            let middle = start + (end - start) / 2;
            if self.place(middle) < offset {
                start = middle + 1;
            } else {
                end = middle;
            }
        }
        start
    }

    /// How much of the stream a file of `size` bytes holds.
    pub fn len_within(&self, size: u64) -> usize {
        let beyond = size.saturating_sub(self.displacement) as usize;
        let tiles = match self.tile.extent() {
            extent @ 1.. => beyond.div_ceil(extent as usize),
            _ => 1,
        };
        self.cut(0..tiles.saturating_mul(self.tile.size()), size)
    }
}

/// The runs of `blocks`, as offsets in the file.
pub fn runs(blocks: &[StridedBlock]) -> impl Iterator<Item = Range<u64>> + Clone {
    blocks.iter().flat_map(|block| {
        (0..block.count as isize).map(|run| {
            let start = (block.offset + run * block.stride) as u64;
            start..start + block.len as u64
        })
    })
}

#[cfg(test)]
pub mod tests;
