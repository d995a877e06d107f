use super::on_board::{Recipient, table};
use super::reduce::up_tree;
use super::reduce_scatter::{reduce_slices, sliced_segments};
use super::vectors::Side;
use super::{Reduction, Vectors};
use crate::Exchange;
use crate::exchange::{receive, send};
use crate::movement::{bcast, circulate};
use crate::shape::{Split, doublings};
use crate::tuning::{PAIR_WHOLE_VECTOR_MAX, SEGMENT, WHOLE_VECTOR_MAX};

/// The one-round cases come first, and keep next to nothing in the future across their waits.
#[inline]
pub async fn allreduce(x: &impl Exchange, reduction: &Reduction) {
    let vectors = reduction.vectors();
    if vectors.bytes() == 0 || x.size() == 1 {
        vectors.copy();
    } else if let Some(table) = table(x, vectors) {
        if table.suits_whole(x, vectors) {
            table.share_whole(vectors).await;
            table.reduce_whole(x, reduction.vectors(), x.size());
        } else {
            let split = Split::evenly(vectors.count, x.size());
            table.reduce_sliced(x, vectors, split, Recipient::All).await;
        }
    } else if x.size() == 2
        && vectors.bytes() <= PAIR_WHOLE_VECTOR_MAX.min(SEGMENT)
        && !vectors.in_place()
        && let Some(fold) = vectors.fold(Side::of(1 - x.rank(), x.rank()))
    {
        // The same messages as `by_doubling`, which the other rank may be in.
        let receiving = x.receive_folded(1 - x.rank(), &vectors.target(), fold);
        let sending = x.send(1 - x.rank(), &vectors.source());
        x.wait(sending).await;
        x.wait(receiving).await;
    } else {
        by_messages(x, reduction).await;
    }
}

async fn by_messages(x: &impl Exchange, reduction: &Reduction) {
    let (size, vectors) = (x.size(), reduction.vectors());
    let whole_max = if size == 2 {
        PAIR_WHOLE_VECTOR_MAX
    } else {
        WHOLE_VECTOR_MAX
    };
    if vectors.bytes() > whole_max && vectors.commutative() {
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
        let arrival = vectors.absorb_while_sending(x, peer, Side::of(peer, rank));
        send(x, peer, &vectors.source()).await;
        arrival.finish(x).await;
        vectors = vectors.continued();
    }
    if paired {
        send(x, rank - 1, &vectors.target()).await;
    }
}
