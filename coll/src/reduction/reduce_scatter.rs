use super::in_area::{Recipient, area_reducer};
use super::order::Combiner;
use super::reduce::up_tree;
use super::vectors::{Address, Side};
use super::{Vectors, allreduce_by_messages};
use crate::Exchange;
use crate::exchange::{Pending, receive, wait_all};
use crate::halving::by_halves;
use crate::movement::{self, distribute, down_tree};
use crate::shape::{Circle, Split, Tree, clip, wrap};
use crate::tuning::{SEGMENT, SHARE_PAIRWISE_MIN, SLICE, SLICES_MAX, WHOLE_VECTOR_MAX};

pub async fn reduce_scatter(x: &impl Exchange, vectors: Vectors<'_>, split: Split<'_>) {
    let (rank, size, bytes) = (x.rank(), x.size(), vectors.bytes());
    let share = vectors.part(0..split.part(rank).len());
    if bytes == 0 || size == 1 {
        share.copy();
    } else if let Some(area_reducer) = area_reducer(x, vectors) {
        area_reducer
            .reduce_sliced(x, vectors, split, Recipient::Owner)
            .await;
    } else if has_long_slices(x, vectors) || size == 2 {
        // In place, the share would overwrite operands that are still needed.
        let spare = vectors.in_place().then(|| share.spare());
        let result = spare.as_ref().map_or(share.output, |spare| spare.base);
        if size > 2 && !x.networked() {
            reduce_directly(x, vectors, split, result).await;
        } else if vectors.commutative() {
            pairwise(x, vectors, split, result).await;
        } else {
            for owner in 0..size {
                up_tree(x, vectors.part(split.part(owner)).writing(result), owner).await;
            }
        }
        share.reading(result).copy();
    } else if x.networked() && vectors.commutative()
        || !x.networked() && bytes > WHOLE_VECTOR_MAX.on(x)
    {
        let spare = vectors.spare();
        let work = vectors.writing(spare.base);
        if x.networked() {
            reduce_slices(x, work, split, Circle::new(x, 0)).await;
        } else {
            allreduce_by_messages(x, work).await;
        }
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
    let mean = vectors.bytes() / x.size();
    if x.networked() && mean <= SHARE_PAIRWISE_MIN.on(x) {
        let tree = Tree::new(x, 0);
        let span = split.span(tree.subtree());
        let held = vectors.part(0..span.len());
        let spare = (x.rank() != 0).then(|| held.spare());
        let held = spare
            .as_ref()
            .map_or(held, |spare| held.reading(spare.base));
        down_tree(x, tree, |ranks| {
            let shares = split.span(ranks);
            held.part(shares.start - span.start..shares.end - span.start)
                .source()
        })
        .await;
        share.reading(held.input).copy();
    } else if x.rank() == 0 {
        distribute(x, Some(0), |to| vectors.part(split.part(to)).source()).await;
        share.copy();
    } else {
        receive(x, 0, &share.target()).await;
    }
}

/// Whether each rank's slice of the vector is long enough to be worth a message between every two
/// ranks.
pub fn has_long_slices(x: &impl Exchange, vectors: Vectors<'_>) -> bool {
    vectors.bytes() > SHARE_PAIRWISE_MIN.on(x) * x.size()
}

/// Each rank collects all operands for a piece of its share, and combines them in the order that
/// `order` defines.
pub async fn reduce_directly(
    x: &impl Exchange,
    vectors: Vectors<'_>,
    split: Split<'_>,
    result: Address,
) {
    let (rank, size) = (x.rank(), x.size());
    let bytes = SEGMENT.on(x).min(SLICES_MAX / size);
    let step = (bytes / vectors.part(0..1).bytes()).max(1);
    let share = |owner| vectors.part(split.part(owner));
    let longest = (0..size).map(|owner| share(owner).count).max().unwrap_or(0);
    let own = share(rank).writing(result);
    let first = own.part(clip(0, step, own.count));
    let (operands, combiner) = (first.spares(size), Combiner::new(first, size, by_halves));
    for at in (0..longest).step_by(step) {
        let piece = own.part(clip(at, step, own.count));
        let outgoing = |to| {
            let piece = share(to).part(clip(at, step, share(to).count));
            (piece.count > 0).then(|| piece.source())
        };
        let incoming = |from| (piece.count > 0).then(|| piece.buffer(operands.at(from)));
        movement::pairwise(x, 1, size, outgoing, incoming).await;
        combiner.combine(piece, |from| match from == rank {
            true => piece.input,
            false => operands.at(from),
        });
    }
}

/// Every operand goes straight to the rank that owns its share, and is combined as it arrives.
pub async fn pairwise(x: &impl Exchange, vectors: Vectors<'_>, split: Split<'_>, result: Address) {
    let (rank, size) = (x.rank(), x.size());
    let mut own = vectors.part(split.part(rank)).writing(result);
    let mut pending = Pending::new();
    for step in 1..size {
        let (to, from) = (wrap(rank + step, size), wrap(rank + size - step, size));
        let mut outgoing = vectors.part(split.part(to)).segments(SEGMENT.on(x));
        for segment in own.segments(SEGMENT.on(x)) {
            let arrival = segment.absorb(x, from, Side::of(from, rank));
            pending.extend(outgoing.next().map(|segment| x.send(to, &segment.source())));
            arrival.finish(x).await;
            wait_all(x, &mut pending).await;
        }
        pending.extend(outgoing.map(|segment| x.send(to, &segment.source())));
        wait_all(x, &mut pending).await;
        own = own.continued();
    }
}

/// Cuts a long vector into segments that give each rank a slice of a good size, and that fit in
/// reusable scratch memory.
pub fn sliced_segments<'a, X: Exchange>(
    x: &X,
    vectors: Vectors<'a>,
) -> impl Iterator<Item = Vectors<'a>> + use<'a, X> {
    vectors.segments((SLICE * x.size()).min(SLICES_MAX))
}

/// Leaves each place's slice of the output fully reduced, and uses the rest as working space.
/// It is a circulant allgather run backwards: the operation must commute.
pub async fn reduce_slices(
    x: &impl Exchange,
    mut vectors: Vectors<'_>,
    split: Split<'_>,
    circle: Circle,
) {
    if circle.size % 2 == 1 {
        // The first round neither sends this slice nor receives an operand for it.
        vectors
            .part(split.part(wrap(circle.place + circle.size / 2, circle.size)))
            .copy();
    }
    let mut pending = Pending::new();
    for round in circle.rounds().rev() {
        let [first, second] = round.own_parts.map(|parts| {
            let wanted = !parts.is_empty();
            wanted.then(|| {
                vectors
                    .part(split.span(parts))
                    .absorb(x, circle.rank_at(round.behind), Side::Left)
            })
        });
        for parts in round.peer_parts {
            if !parts.is_empty() {
                pending.push(x.send(
                    circle.rank_at(round.ahead),
                    &vectors.part(split.span(parts)).source(),
                ));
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
