use std::ops::Range;

use smallvec::SmallVec;

use super::Vectors;
use super::allreduce::by_doubling;
use super::in_area::{Recipient, area_reducer};
use super::order::Combiner;
use super::reduce_scatter::{has_long_slices, reduce_directly, reduce_slices, sliced_segments};
use super::vectors::Side;
use crate::Exchange;
use crate::exchange::{Pending, send, wait_all};
use crate::halving::{Parts, by_halves};
use crate::movement::{Pace, collect, toward_root};
use crate::shape::{Circle, Split, Tree, radix_for};
use crate::tuning::{AREA_REDUCE_MIN, SEGMENT, WHOLE_VECTOR_MAX};

/// A reduction that is one part of a collective.
pub async fn reduce_at(x: &impl Exchange, vectors: Vectors<'_>, root: usize, pace: Pace) {
    if pace == Pace::InStep
        && x.size() > 2
        && let Some(area_reducer) = area_reducer(x, vectors)
        && area_reducer.suits_whole(x, vectors)
    {
        area_reducer.share_whole(vectors).await;
        if x.rank() == root {
            area_reducer.reduce_whole(x, vectors, x.size(), by_halves);
        }
    } else {
        reduce(x, vectors, root).await;
    }
}

pub async fn reduce(x: &impl Exchange, vectors: Vectors<'_>, root: usize) {
    let (size, bytes) = (x.size(), vectors.bytes());
    if bytes >= AREA_REDUCE_MIN
        && let Some(area_reducer) = area_reducer(x, vectors)
    {
        let split = Split::evenly(vectors.count, size);
        area_reducer
            .reduce_sliced(x, vectors, split, Recipient::Root(root))
            .await;
    } else if bytes > WHOLE_VECTOR_MAX.on(x)
        && size > 2
        && (vectors.commutative() || !x.networked())
        && !x.oversubscribed()
    {
        by_slices(x, vectors, root).await;
    } else {
        up_tree(x, vectors, root).await;
    }
}

/// Reduces along a tree, as a pipeline of segments.
///
/// Every subtree is a run of ranks. Its result goes to the root if that is one of them, and otherwise
/// to the first.
pub async fn up_tree(x: &impl Exchange, vectors: Vectors<'_>, root: usize) {
    if vectors.bytes() == 0 {
        return;
    }
    let (rank, radix) = (x.rank(), radix_for(x, vectors.bytes()));
    let holder = |run: Range<usize>| if run.contains(&root) { root } else { run.start };
    // Find, from the top down, the subtrees whose results this rank computes, and the rank that it
    // sends the last one to.
    let (mut run, mut held, mut parent) = (0..x.size(), SmallVec::<[Parts; 4]>::new(), None);
    while run.len() > 1 {
        let parts = Parts::new(run.clone(), radix);
        match holder(run) {
            holder if holder == rank => held.push(parts.clone()),
            holder => parent = Some(holder),
        }
        run = parts.get(parts.index_of(rank));
    }
    for segment in vectors.segments(SEGMENT.on(x)) {
        let spare = (rank != root && !held.is_empty()).then(|| segment.spare());
        let mut partial = (spare.as_ref()).map_or(segment, |spare| segment.writing(spare.base));
        for parts in held.iter().rev() {
            let own = parts.index_of(rank);
            join(x, partial, parts.count(), own, |part| {
                holder(parts.get(part))
            })
            .await;
            partial = partial.continued();
        }
        match parent {
            Some(parent) => send(x, parent, &partial.source()).await,
            None => partial.copy(),
        }
    }
}

/// Combines the input, which is operand `own`, with the other operands that their holders send.
async fn join(
    x: &impl Exchange,
    vectors: Vectors<'_>,
    operands: usize,
    own: usize,
    holder: impl Fn(usize) -> usize,
) {
    if operands == 2 {
        let arrival = vectors.absorb(x, holder(1 - own), Side::of(1 - own, own));
        return arrival.finish(x).await;
    }
    let (spares, mut pending) = (vectors.spares(operands), Pending::new());
    for other in (0..operands).filter(|&other| other != own) {
        pending.push(x.receive(holder(other), &vectors.buffer(spares.at(other))));
    }
    wait_all(x, &mut pending).await;
    Combiner::new(vectors, operands, by_halves).combine(vectors, |index| match index == own {
        true => vectors.input,
        false => spares.at(index),
    });
}

async fn by_slices(x: &impl Exchange, vectors: Vectors<'_>, root: usize) {
    for segment in sliced_segments(x, vectors) {
        let split = Split::evenly(segment.count, x.size());
        let spare = (x.rank() != root).then(|| segment.spare());
        let segment = spare
            .as_ref()
            .map_or(segment, |spare| segment.writing(spare.base));
        let slices = |places| segment.part(split.span(places)).target();
        if x.networked() {
            // For the tree, the slices are numbered from the root.
            reduce_slices(x, segment, split, Circle::new(x, root)).await;
            toward_root(x, Tree::new(x, root), slices).await;
        } else if has_long_slices(x, segment) {
            let own = segment.part(split.part(x.rank()));
            reduce_directly(x, segment, split, own.output).await;
            match x.rank() == root {
                true => collect(x, Some(root), |from| slices(from..from + 1)).await,
                false => send(x, root, &own.target()).await,
            }
        } else {
            by_doubling::<true>(x, segment, Some(root)).await;
        }
    }
}
