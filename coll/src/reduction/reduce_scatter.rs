use super::Vectors;
use super::on_board::{Recipient, table};
use super::reduce::up_tree;
use super::vectors::{Address, Side};
use crate::Exchange;
use crate::exchange::{Pending, receive, wait_all};
use crate::movement::distribute;
use crate::shape::{Circle, Split, wrap};
use crate::tuning::{SCRATCH_KEPT_MAX, SEGMENT, SHARE_PAIRWISE_MIN, SLICE};

pub async fn reduce_scatter(x: &impl Exchange, vectors: Vectors<'_>, split: Split<'_>) {
    let (rank, size, bytes) = (x.rank(), x.size(), vectors.bytes());
    let share = vectors.part(0..split.part(rank).len());
    if bytes == 0 || size == 1 {
        share.copy();
    } else if let Some(table) = table(x, vectors) {
        table
            .reduce_sliced(x, vectors, split, Recipient::Owner)
            .await;
    } else if bytes > SHARE_PAIRWISE_MIN * size || size == 2 {
        // In place, the share would overwrite operands that are still needed.
        let spare = vectors.in_place().then(|| share.spare());
        let result = spare.as_ref().map_or(share.output, |spare| spare.base);
        if vectors.commutative() {
            pairwise(x, vectors, split, result).await;
        } else {
            for owner in 0..size {
                up_tree(x, vectors.part(split.part(owner)).writing(result), owner).await;
            }
        }
        share.reading(result).copy();
    } else if vectors.commutative() && !x.crowded() {
        let spare = vectors.spare();
        let work = vectors.writing(spare.base);
        reduce_slices(x, work, split).await;
        share.reading(work.part(split.part(rank)).output).copy();
    } else {
        let spare = (rank == 0).then(|| vectors.spare());
        let total = spare.as_ref().map_or(vectors.output, |spare| spare.base);
        up_tree(x, vectors.writing(total), 0).await;
        scatter_shares(x, vectors.reading(total), split).await;
    }
}

/// Hands out the shares of rank 0's input.
pub async fn scatter_shares(x: &impl Exchange, vectors: Vectors<'_>, split: Split<'_>) {
    let share = vectors.part(0..split.part(x.rank()).len());
    if x.rank() == 0 {
        distribute(x, Some(0), |to| vectors.part(split.part(to)).source()).await;
        share.copy();
    } else {
        receive(x, 0, &share.target()).await;
    }
}

/// Every operand goes straight to the rank that owns its share.
async fn pairwise(x: &impl Exchange, vectors: Vectors<'_>, split: Split<'_>, result: Address) {
    let (rank, size) = (x.rank(), x.size());
    let mut own = vectors.part(split.part(rank)).writing(result);
    let mut pending = Pending::new();
    for step in 1..size {
        let (to, from) = (wrap(rank + step, size), wrap(rank + size - step, size));
        let mut outgoing = vectors.part(split.part(to)).segments(SEGMENT);
        for segment in own.segments(SEGMENT) {
            let arrival = segment.absorb(x, from, Side::Left);
            pending.extend(outgoing.next().map(|segment| x.send(to, &segment.source())));
            arrival.finish(x).await;
            wait_all(x, &mut pending).await;
        }
        pending.extend(outgoing.map(|segment| x.send(to, &segment.source())));
        wait_all(x, &mut pending).await;
        own = own.continued();
    }
}

/// Parts of a long vector that give each rank a slice of a good size, and fit in kept scratch.
pub fn sliced_segments(vectors: Vectors<'_>, ranks: usize) -> impl Iterator<Item = Vectors<'_>> {
    vectors.segments((SLICE * ranks).min(SCRATCH_KEPT_MAX / 2))
}

/// Leaves each rank's slice of the output fully reduced, and uses the rest as working space.
/// It is a circulant allgather run backwards: the operation must commute.
pub async fn reduce_slices(x: &impl Exchange, mut vectors: Vectors<'_>, split: Split<'_>) {
    let circle = Circle::new(x, 0);
    if circle.size % 2 == 1 {
        // The first round neither sends this slice nor receives an operand for it.
        vectors
            .part(split.part(wrap(circle.place + circle.size / 2, circle.size)))
            .copy();
    }
    let mut pending = Pending::new();
    for round in circle.rounds().rev() {
        let [first, second] = round.near.map(|parts| {
            let wanted = !parts.is_empty();
            wanted.then(|| {
                vectors
                    .part(split.span(parts))
                    .absorb(x, round.behind, Side::Left)
            })
        });
        for parts in round.far {
            if !parts.is_empty() {
                pending.push(x.send(round.ahead, &vectors.part(split.span(parts)).source()));
            }
        }
        if let Some(arrival) = first {
            arrival.finish(x).await;
        }
        if let Some(arrival) = second {
            arrival.finish(x).await;
        }
        wait_all(x, &mut pending).await;
        vectors = vectors.continued();
    }
}
