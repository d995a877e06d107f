//! Finds a few entries of a table, in time that does not depend on how large the table has been.

use std::cell::{Cell, RefCell};

/// The numbers of a table's entries that may be of interest. An entry is marked when it is made.
/// Removing an entry costs nothing, because the next search clears its mark.
#[derive(Default)]
pub struct Marks {
    is_marked: Vec<Cell<bool>>,
    marked: RefCell<Vec<u32>>,
}

impl Marks {
    #[inline(always)]
    pub fn set(&mut self, number: u32) {
        if !self.is_marked.get(number as usize).is_some_and(Cell::get) {
            self.add(number);
        }
    }

    #[inline(never)]
    fn add(&mut self, number: u32) {
        let len = self.is_marked.len().max(number as usize + 1);
        self.is_marked.resize(len, Cell::new(false));
        self.is_marked[number as usize].set(true);
        self.marked.get_mut().push(number);
    }

    /// The results of `find` for the marked numbers, in any order. A number for which it returns
    /// `None` loses its mark.
    pub fn find_all<T>(&self, find: impl Fn(u32) -> Option<T>) -> impl Iterator<Item = T> {
        let mut at = 0;
        std::iter::from_fn(move || {
            let mut marked = self.marked.borrow_mut();
            loop {
                if let Some(found) = find(*marked.get(at)?) {
                    at += 1;
                    return Some(found);
                }
                self.is_marked[marked.swap_remove(at) as usize].set(false);
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_has_gone_is_looked_at_once() {
        let (mut marks, looks) = (Marks::default(), Cell::new(0));
        (0..20_000).for_each(|number| marks.set(number / 2));
        for expected_looks in [10_000, 3, 3] {
            let found = marks.find_all(|number| {
                looks.set(looks.get() + 1);
                (number % 4000 == 63).then_some(number)
            });
            let mut found: Vec<_> = found.collect();
            found.sort_unstable();
            assert_eq!(found, [63, 4063, 8063]);
            assert_eq!(looks.take(), expected_looks);
        }
    }
}
