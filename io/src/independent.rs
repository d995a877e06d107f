//! A rank's access to its own runs, with no help from the others.

use std::ops::Range;

use oxmpi_runtime::Result;
use oxmpi_runtime::layout::{Buffer, StridedBlock};

use crate::Direction;
use crate::disk::Disk;
use crate::hints::Sieving;
use crate::scratch::Scratch;
use crate::tiling::{self, Tiling};

/// How many runs are listed at a time when the data need not be staged.
const RUNS_AT_ONCE: usize = 1 << 14;

/// What one rank moves in one call.
#[derive(Clone)]
pub struct Share<'a> {
    pub direction: Direction,
    pub tiling: &'a Tiling,
    /// The part of the view's stream. The tiling has checked its reach.
    pub stream: Range<usize>,
    /// As many bytes, in memory.
    pub bytes: &'a Buffer,
}

impl Share<'_> {
    /// The memory for some of the stream.
    pub fn memory(&self, stream: Range<usize>) -> Buffer {
        let start = self.stream.start;
        self.bytes.slice(stream.start - start..stream.end - start)
    }

    /// Moves the bytes, and gives how many: fewer only when a read meets the end of the file.
    pub fn access(&self, disk: &Disk, hints: Sieving) -> Result<usize> {
        let stage = match self.direction {
            Direction::Read => hints.read_buffer,
            Direction::Write => hints.write_buffer,
        };
        let step = match self.bytes.contiguous() {
            Some(_) => (self.tiling.mean_run().saturating_mul(RUNS_AT_ONCE)).max(stage),
            None => stage,
        };
        let (mut blocks, mut moved) = (Vec::new(), 0);
        for start in self.stream.clone().step_by(step) {
            let part = start..self.stream.end.min(start.saturating_add(step));
            blocks.clear();
            self.tiling.strided_blocks(part.clone(), &mut blocks);
            let memory = self.memory(part);
            let more = match self.direction {
                Direction::Read => read(disk, &blocks, &memory, hints)?,
                Direction::Write => write(disk, &blocks, &memory, hints)?,
            };
            moved += more;
            if more < memory.len() {
                break;
            }
        }
        Ok(moved)
    }
}

fn read(disk: &Disk, blocks: &[StridedBlock], memory: &Buffer, hints: Sieving) -> Result<usize> {
    let sieve = if hints.reads { hints.read_buffer } else { 0 };
    if let Some(start) = memory.contiguous() {
        // SAFETY: whoever made the buffer guarantees that these bytes are ours to write. None is
        // read.
        let packed = unsafe { std::slice::from_raw_parts_mut(start, memory.len()) };
        return disk.read_runs(tiling::runs(blocks), packed, sieve);
    }
    let mut packed = Scratch::new(memory.len())?;
    let read = disk.read_runs(tiling::runs(blocks), &mut packed, sieve)?;
    memory.write(0, &packed[..read]);
    Ok(read)
}

fn write(disk: &Disk, blocks: &[StridedBlock], memory: &Buffer, hints: Sieving) -> Result<usize> {
    let mut stage;
    let mut packed = match memory.contiguous() {
        // SAFETY: whoever made the buffer guarantees that these bytes are readable and do not
        // change.
        Some(start) => unsafe { std::slice::from_raw_parts(start, memory.len()) },
        None => {
            stage = Scratch::new(memory.len())?;
            memory.read(0, &mut stage);
            &stage
        }
    };
    let runs = tiling::runs(blocks).map(move |run| {
        let bytes;
        (bytes, packed) = packed.split_at((run.end - run.start) as usize);
        (run.start, bytes)
    });
    disk.write_runs(runs, hints.writes)?;
    Ok(memory.len())
}
