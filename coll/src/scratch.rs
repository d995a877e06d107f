//! Working memory that is reused from call to call.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;

use oxmpi_datatype::{Buffer, Layout};

use crate::Blocks;
use crate::tuning::{SCRATCH_KEPT, SCRATCH_KEPT_MAX};

pub const CACHE_LINE: usize = 64;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Cache-aligned bytes of any content. An algorithm keeps its scratch until every transfer and
/// buffer made from it is finished with.
pub struct Scratch {
    memory: Vec<u8>,
    all: Buffer,
}

impl Scratch {
    pub fn new(len: usize) -> Self {
        let needed = len + CACHE_LINE;
        let spare = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            let fitting = spare.iter().rposition(|memory| memory.len() >= needed);
            if fitting.is_none() {
                // Drop a smaller area, to make room for keeping the larger one.
                spare.pop();
            }
            fitting.map(|index| spare.swap_remove(index))
        });
        let mut memory = spare.ok().flatten().unwrap_or_else(|| match needed {
            ..=SCRATCH_KEPT_MAX => vec![0; needed.next_power_of_two()],
            _ => vec![0; needed],
        });
        let start = memory
            .as_mut_ptr()
            .map_addr(|at| at.next_multiple_of(CACHE_LINE));
        // SAFETY: `memory` has a line more than `len` bytes, and its heap area never moves.
        let all = unsafe { Buffer::from_bytes(start, len) };
        Self { memory, all }
    }

    pub fn all(&self) -> &Buffer {
        &self.all
    }

    pub fn slice(&self, range: Range<usize>) -> Buffer {
        self.all.slice(range)
    }

    /// The bytes as equal blocks of this length.
    pub fn blocks(&self, block: usize) -> Blocks {
        let all = self.all.clone();
        Blocks::Even { all, block }
    }

    /// The bytes column by column, when they are `rows` rows of `columns` cells.
    pub fn by_columns(&self, rows: usize, columns: usize, cell: usize) -> Buffer {
        assert_eq!(rows * columns * cell, self.all.len());
        let layout = Layout::hvector(rows, cell, (columns * cell) as isize, &Layout::bytes())
            .and_then(|column| Layout::resized(0, cell as isize, &column))
            .expect("what fits in memory has a layout");
        // SAFETY: the columns cover exactly the bytes of `all`.
        unsafe { Buffer::new(self.start(), columns, &layout) }
    }

    pub fn start(&self) -> *mut u8 {
        self.all.contiguous().expect("plain bytes are contiguous")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // The list is gone if the thread is ending. The memory is then freed.
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < SCRATCH_KEPT && self.memory.len() <= SCRATCH_KEPT_MAX {
                spare.push(std::mem::take(&mut self.memory));
            }
        });
    }
}
