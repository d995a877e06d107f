//! The rounds of a call, with every rank's part played here.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use super::*;
use crate::hints::{Aggregation, Hints, When};
use crate::tiling::Tiling;
use crate::tiling::tests::{models, seeded};

fn defaults() -> Aggregation {
    Hints::new(4, 1, true, None).aggregation
}

/// The offsets in a window that some claims name, by way of the layout that moves the data.
fn offsets(claims: &[Claim]) -> Vec<u64> {
    let (layout, mut blocks) = (window::layout(claims), Vec::new());
    layout.strided_blocks(0..layout.size(), &mut |block| blocks.push(block));
    crate::tiling::runs(&blocks).flatten().collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_byte_goes_once_to_its_window_and_no_other_byte_is_covered(
        ranks in prop::collection::vec(
            (models(), prop_oneof![0u64..300, Just(1 << 50)], 0usize..200, 0usize..400),
            1..6,
        ),
        aggregators in 1usize..6,
        window in 1usize..300,
        stripe in 1usize..70,
    ) {
        let (mut tilings, mut rests, mut demands) = (Vec::new(), Vec::new(), Vec::new());
        for (model, displacement, start, len) in &ranks {
            let tiling = Tiling::new(*displacement, model.layout.clone(), true).unwrap();
            let Range { start: first, end } = tiling.reach(*start..start + len).unwrap().span;
            demands.push(Demand { start: first, end, bytes: *len as u64, runs: 1 });
            rests.push(*start..start + len);
            tilings.push(tiling);
        }
        let hints = Aggregation { writes: When::ALWAYS, aggregators, window, stripe, ..defaults() };
        let Some(partition) = Partition::new(demands, Direction::Write, &hints, false) else {
            prop_assert!(rests.iter().all(Range::is_empty));
            return Ok(());
        };
        prop_assert!(partition.window() <= window);

        let (mut next, mut written) = (Some(partition.first), BTreeSet::new());
        while let Some(byte) = next {
            let windows = BTreeMap::from_iter(partition.round(byte));
            prop_assert_eq!(windows.len(), aggregators);
            let mut claimed = BTreeMap::<usize, (Vec<Claim>, BTreeSet<u64>)>::new();
            for (rank, (model, displacement, ..)) in ranks.iter().enumerate() {
                let mut reached = rests[rank].start;
                let round = Round::new(&partition, byte, &tilings[rank], &mut rests[rank]);
                for piece in &round.pieces {
                    prop_assert_eq!(piece.stream.start, reached);
                    reached = piece.stream.end;
                    let claims = &round.claims[piece.claims.clone()];
                    let origin = windows[&piece.aggregator].start;
                    let places = piece.stream.clone().map(|n| displacement + model.place(n) - origin);
                    prop_assert_eq!(offsets(claims), Vec::from_iter(places.clone()));
                    let (all, bytes) = claimed.entry(piece.aggregator).or_default();
                    all.extend(claims);
                    bytes.extend(places);
                }
                prop_assert_eq!(rests[rank].start, reached);
            }
            prop_assert!(!claimed.is_empty(), "a round had no work");
            for (aggregator, (claims, bytes)) in claimed {
                let runs = Vec::from_iter(Coverage::new(&claims, partition.window()).runs());
                prop_assert!(runs.windows(2).all(|pair| pair[0].end < pair[1].start));
                prop_assert!(runs.into_iter().flatten().map(|at| at as u64).eq(bytes.iter().copied()));
                for at in bytes {
                    let byte = windows[&aggregator].start + at;
                    prop_assert!(windows[&aggregator].contains(&byte) && written.insert(byte));
                }
            }
            let left = rests.iter().zip(&tilings).filter(|(rest, _)| !rest.is_empty());
            next = left.map(|(rest, tiling)| tiling.place(rest.start)).min();
        }
    }
}

#[test]
fn only_short_runs_that_interleave_or_cross_a_network_are_aggregated() {
    let aggregates = |starts: [u64; 2], bytes, runs, is_each_call_costly| {
        let demands = starts.map(|start| Demand {
            start,
            end: start + 2 * bytes,
            bytes,
            runs,
        });
        Partition::new(
            demands.into(),
            Direction::Write,
            &defaults(),
            is_each_call_costly,
        )
        .is_some()
    };
    assert!(aggregates([0, 512], 1 << 20, 2048, false));
    assert!(!aggregates([0, 4 << 20], 1 << 20, 2048, false));
    assert!(aggregates([0, 4 << 20], 1 << 20, 2048, true));
    assert!(!aggregates([0, 512], 1 << 20, 2, true));
}

#[test]
fn aggregators_are_spread_over_the_hosts() {
    assert_eq!(candidates(&[7, 7, 7, 3, 3, 9]), [0, 3, 5, 1, 4, 2]);
}
