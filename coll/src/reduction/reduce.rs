use super::Vectors;
use super::on_board::{Recipient, table};
use super::reduce_scatter::{reduce_slices, sliced_segments};
use super::vectors::Side;
use crate::Exchange;
use crate::exchange::{receive, send};
use crate::movement::{collect, toward_root};
use crate::shape::{Circle, Split, Tree};
use crate::tuning::{BOARD_REDUCE_MIN, SEGMENT, WHOLE_VECTOR_MAX};

pub async fn reduce(x: &impl Exchange, vectors: Vectors<'_>, root: usize) {
    let (size, bytes) = (x.size(), vectors.bytes());
    if bytes >= BOARD_REDUCE_MIN
        && let Some(table) = table(x, vectors)
    {
        let split = Split::evenly(vectors.count, size);
        table
            .reduce_sliced(x, vectors, split, Recipient::Root(root))
            .await;
    } else if bytes > WHOLE_VECTOR_MAX.on(x) && size > 2 && vectors.commutative() && !x.crowded() {
        by_slices(x, vectors, root).await;
    } else {
        up_tree(x, vectors, root).await;
    }
}

/// Reduces along a tree, with segments following each other up it. Keeps rank order if need be.
pub async fn up_tree(x: &impl Exchange, vectors: Vectors<'_>, root: usize) {
    if vectors.bytes() == 0 {
        return;
    }
    // Only with rank 0 on top is every subtree a run of ranks.
    let top = if vectors.commutative() { root } else { 0 };
    let (tree, at_root) = (Tree::carrying(x, top, vectors.bytes()), x.rank() == root);
    let next = tree.parent().or((!at_root).then_some(root));
    for segment in vectors.segments(SEGMENT.on(x)) {
        let spare = (!at_root && tree.subtree().len() > 1).then(|| segment.spare());
        let mut partial = spare
            .as_ref()
            .map_or(segment, |spare| segment.writing(spare.base));
        for (child, _) in tree.children() {
            partial.absorb(x, child, Side::Right).finish(x).await;
            partial = partial.continued();
        }
        match next {
            Some(next) => send(x, next, &partial.source()).await,
            None => partial.copy(),
        }
        if at_root && top != root {
            receive(x, top, &segment.target()).await;
        }
    }
}

async fn by_slices(x: &impl Exchange, vectors: Vectors<'_>, root: usize) {
    for segment in sliced_segments(x, vectors) {
        let split = Split::evenly(segment.count, x.size());
        let spare = (x.rank() != root).then(|| segment.spare());
        let segment = spare
            .as_ref()
            .map_or(segment, |spare| segment.writing(spare.base));
        let slices = |places| segment.part(split.span(places)).target();
        // Only for a tree are the slices numbered from the root.
        let first = if x.networked() { root } else { 0 };
        reduce_slices(x, segment, split, Circle::new(x, first)).await;
        if x.networked() {
            toward_root(x, Tree::new(x, root), slices).await;
        } else if x.rank() == root {
            collect(x, Some(root), |from| slices(from..from + 1)).await;
        } else {
            send(x, root, &slices(x.rank()..x.rank() + 1)).await;
        }
    }
}
