//! Detects a loop around `launch` that takes its cases in different orders in different processes.
//!
//! A captured value may rightly differ between processes: a time, a process id, a temporary folder.
//! So single values are not compared. What is caught is that the closures of one call have captured
//! the same values, but in another order.
//!
//! Rust cannot list a closure's captures, so the closure's memory is sampled. It is read through
//! `/proc/self/mem`, where reading padding or a false address is not undefined behaviour.

use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::os::unix::fs::FileExt;

/// How many words of a closure are sampled.
const WORDS: usize = 16;
/// How many references are followed from each.
const DEPTH: usize = 4;
const LONGEST_TEXT: u64 = 4096;
const WORD: u64 = size_of::<usize>() as u64;

/// A hash that is the same in every process.
pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// For the number and the text that each word leads to, a hash of the series of its values, and one
/// that ignores their order.
#[derive(Clone, Copy, Default)]
pub struct Captures(pub [[[u64; 2]; 2]; WORDS]);

impl Captures {
    /// Adds what one more closure has captured.
    pub fn add<F>(&mut self, closure: &F) {
        let Ok(memory) = File::open("/proc/self/mem").map(Memory) else {
            return;
        };
        let start = std::ptr::from_ref(closure).expose_provenance() as u64;
        let end = start + size_of::<F>() as u64;
        for (at, series) in (start..end).step_by(WORD as usize).zip(&mut self.0) {
            for (sample, [ordered, unordered]) in memory.sample(at, end).into_iter().zip(series) {
                *ordered = hash((*ordered, sample));
                *unordered = unordered.wrapping_add(sample);
            }
        }
    }

    /// Whether some capture has had the same values in both, in different orders.
    pub fn is_reordering_of(&self, other: &Self) -> bool {
        let mut series = self.0.as_flattened().iter().zip(other.0.as_flattened());
        series.any(|(ours, theirs)| ours[0] != theirs[0] && ours[1] == theirs[1])
    }
}

struct Memory(File);

impl Memory {
    fn word(&self, at: u64) -> Option<u64> {
        let mut bytes = [0; WORD as usize];
        self.0.read_exact_at(&mut bytes, at).ok()?;
        Some(u64::from_le_bytes(bytes))
    }

    /// The string whose address and length are at `at`, if that is one.
    fn text(&self, at: u64) -> Option<String> {
        let len = self
            .word(at + WORD)
            .filter(|len| (1..=LONGEST_TEXT).contains(len))?;
        let mut bytes = vec![0; len as usize];
        self.0.read_exact_at(&mut bytes, self.word(at)?).ok()?;
        String::from_utf8(bytes).ok()
    }

    /// Hashes of the number and the text that the word at `at` leads to, in a closure that ends at `end`.
    fn sample(&self, at: u64, end: u64) -> [u64; 2] {
        let mut text = (at + WORD < end).then(|| self.text(at)).flatten();
        let (mut number, mut len) = (self.word(at).unwrap_or(0), WORD.min(end - at));
        let depth = if len == WORD { DEPTH } else { 0 };
        for _ in 0..depth {
            let Some(next) = self.word(number) else { break };
            // A `String` has its capacity first.
            text = text.or_else(|| self.text(number).or_else(|| self.text(number + WORD)));
            // The size of what a reference points to is unknown. An `i32` is the shortest usual one.
            (number, len) = (next, size_of::<i32>() as u64);
        }
        [hash(&number.to_le_bytes()[..len as usize]), hash(text)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_reference<T>(values: &[T]) -> Captures {
        let mut captures = Captures::default();
        for value in values {
            captures.add(&|| std::hint::black_box(&value));
        }
        captures
    }

    fn by_value<T: Clone>(values: &[T]) -> Captures {
        let mut captures = Captures::default();
        for value in values.iter().cloned() {
            captures.add(&move || drop(value));
        }
        captures
    }

    fn check<T: Clone>(make: impl Fn(u32) -> T) {
        for captures in [by_reference::<T>, by_value::<T>] {
            let of = |values: [u32; 3]| captures(&values.map(&make));
            assert!(of([1, 2, 3]).is_reordering_of(&of([1, 3, 2])));
            assert!(!of([1, 2, 3]).is_reordering_of(&of([1, 2, 3])));
            assert!(!of([1, 2, 3]).is_reordering_of(&of([4, 5, 6])));
        }
    }

    #[test]
    fn another_order_is_noticed_and_other_values_are_not() {
        check(|case| case);
        check(|case| (case as usize, 0.5));
        check(|case| format!("the case {case}"));
        check(|case| &*format!("the case {case}").leak());
        check(Box::new);
    }
}
