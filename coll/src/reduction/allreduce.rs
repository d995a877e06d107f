use super::Vectors;
use super::on_board::{Recipient, table};
use super::reduce::up_tree;
use super::reduce_scatter::{reduce_slices, sliced_segments};
use super::vectors::Side;
use crate::Exchange;
use crate::exchange::{receive, send};
use crate::movement::{bcast, circulate};
use crate::shape::{Split, doublings};
use crate::tuning::{PAIR_WHOLE_VECTOR_MAX, SEGMENT, WHOLE_VECTOR_MAX};

#[inline]
pub async fn allreduce(x: &impl Exchange, vectors: Vectors<'_>) {
    let (size, bytes) = (x.size(), vectors.bytes());
    let whole_max = if size == 2 {
        PAIR_WHOLE_VECTOR_MAX
    } else {
        WHOLE_VECTOR_MAX
    };
    if bytes == 0 || size == 1 {
        vectors.copy();
    } else if let Some(table) = table(x, vectors) {
        if table.suits_whole(x, vectors) {
            table.reduce_whole(x, vectors, size).await;
        } else {
            let split = Split::evenly(vectors.count, size);
            table.reduce_sliced(x, vectors, split, Recipient::All).await;
        }
    } else if bytes > whole_max && vectors.commutative() {
        by_slices(x, vectors).await;
    } else if x.crowded() && size > 2 {
        up_tree(x, vectors, 0).await;
        bcast(x, &vectors.target(), 0).await;
    } else {
        for segment in vectors.segments(SEGMENT) {
            by_doubling(x, segment).await;
        }
    }
}

async fn by_slices(x: &impl Exchange, vectors: Vectors<'_>) {
    for segment in sliced_segments(vectors, x.size()) {
        let split = Split::evenly(segment.count, x.size());
        reduce_slices(x, segment, split).await;
        let bytes = Split::in_units(segment.count, x.size(), segment.part(0..1).bytes());
        circulate(x, &segment.target(), bytes, None).await;
    }
}

/// Recursive doubling. Both partners compute the same expression, in rank order.
#[inline]
async fn by_doubling(x: &impl Exchange, mut vectors: Vectors<'_>) {
    let (rank, players) = (x.rank(), 1 << x.size().ilog2());
    // The first ranks pair up, and the odd one plays for both, to leave a power of two.
    let pairs = x.size() - players;
    let paired = rank < 2 * pairs;
    if paired && rank % 2 == 0 {
        send(x, rank + 1, &vectors.source()).await;
        return receive(x, rank + 1, &vectors.target()).await;
    }
    if paired {
        vectors.absorb(x, rank - 1, Side::Left).finish(x).await;
        vectors = vectors.continued();
    }
    let player = if paired { rank / 2 } else { rank - pairs };
    for bit in doublings(players) {
        let other = player ^ bit;
        let peer = if other < pairs {
            2 * other + 1
        } else {
            other + pairs
        };
        let side = if peer < rank { Side::Left } else { Side::Right };
        let arrival = vectors.absorb_while_sending(x, peer, side);
        send(x, peer, &vectors.source()).await;
        arrival.finish(x).await;
        vectors = vectors.continued();
    }
    if paired {
        send(x, rank - 1, &vectors.target()).await;
    }
}
