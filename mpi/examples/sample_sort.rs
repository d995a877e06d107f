//! Sorts records that are spread over the ranks, so that each rank's come before the next rank's.
//!
//! `cargo run --release --example sample_sort`

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use oxmpi::op::Sum;
use oxmpi::{Comm, Element, Result};

const RECORDS_PER_RANK: usize = 50_000;

/// Many keys are equal. The serial number breaks their ties, which keeps the shares even.
#[derive(Clone, Copy, Element, Hash, PartialEq, Eq, PartialOrd, Ord)]
struct Record {
    key: u16,
    serial: usize,
}

fn sort<T: Element + Ord>(world: &Comm, mut own: Vec<T>) -> Result<Vec<T>> {
    let ranks = world.size();
    own.sort_unstable();

    // Every rank sees the same evenly spaced samples, and so picks the same splitters from them.
    let samples = (0..ranks).filter_map(|at| own.get(at * own.len() / ranks).copied());
    let mut samples = world.allgather_vec(&Vec::from_iter(samples))?.concat();
    samples.sort_unstable();

    let mut rest = &own[..];
    let buckets = (1..=ranks).map(|next| {
        let splitter = samples.get(next * samples.len() / ranks);
        let len = rest.partition_point(|item| splitter.is_none_or(|splitter| item < splitter));
        rest.split_off(..len).unwrap()
    });
    let mut sorted = world.alltoall_vec(&Vec::from_iter(buckets))?.concat();
    // The stable sort merges the runs that arrived.
    sorted.sort();
    Ok(sorted)
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// A number that depends on which records the ranks have, and not on where they are.
fn fingerprint(world: &Comm, records: &[Record]) -> Result<u64> {
    world.allreduce_one(records.iter().map(hash).fold(0, u64::wrapping_add), Sum)
}

fn main() {
    oxmpi::launch(4, |world| {
        let first = world.rank() * RECORDS_PER_RANK;
        let record = |serial| Record {
            key: hash(serial) as u16 % 1000,
            serial,
        };
        let records = Vec::from_iter((first..first + RECORDS_PER_RANK).map(record));
        let before = fingerprint(world, &records)?;

        let sorted = sort(world, records)?;

        assert_eq!(fingerprint(world, &sorted)?, before);
        let ends = Vec::from_iter(sorted.first().into_iter().chain(sorted.last()).copied());
        assert!(sorted.is_sorted() && world.allgather_vec(&ends)?.concat().is_sorted());
        if let Some(shares) = world.gather_one(sorted.len(), 0)? {
            println!("sorted; records on each rank: {shares:?}");
        }
        Ok(())
    });
}
