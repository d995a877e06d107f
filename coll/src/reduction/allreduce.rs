use super::in_area::{Recipient, area_reducer};
use super::reduce::up_tree;
use super::reduce_scatter::{has_long_slices, reduce_directly, reduce_slices, sliced_segments};
use super::vectors::Side;
use super::{Reduction, Vectors};
use crate::Exchange;
use crate::exchange::{receive, send, send_receive};
use crate::halving::{Parts, by_halves};
use crate::movement::{bcast, circulant_allgather};
use crate::shape::{Circle, Split, doublings};
use crate::tuning::{PAIR_WHOLE_VECTOR_MAX, SEGMENT, WHOLE_VECTOR_MAX};

/// The cases that take one round come first, and keep almost no state in the future across their
/// waits.
#[inline]
pub async fn allreduce(x: &impl Exchange, reduction: &Reduction) {
    let vectors = reduction.vectors();
    if vectors.bytes() == 0 || x.size() == 1 {
        vectors.copy();
    } else if let Some(area_reducer) = area_reducer(x, vectors) {
        if area_reducer.suits_whole(x, vectors) {
            area_reducer.share_whole(vectors).await;
            area_reducer.reduce_whole(x, reduction.vectors(), x.size(), by_halves);
        } else {
            let split = Split::evenly(vectors.count, x.size());
            area_reducer
                .reduce_sliced(x, vectors, split, Recipient::All)
                .await;
        }
    } else if x.size() == 2
        && vectors.bytes() <= PAIR_WHOLE_VECTOR_MAX.on(x).min(SEGMENT.on(x))
        && !vectors.in_place()
        && let Some(reduction) = vectors.reduce_on_receive(Side::of(1 - x.rank(), x.rank()))
    {
        // These are the same messages as in `by_doubling`, which the other rank may have chosen.
        let receiving = x.receive_reducing(1 - x.rank(), &vectors.target(), reduction);
        let sending = x.send(1 - x.rank(), &vectors.source());
        x.wait(sending).await;
        x.wait(receiving).await;
    } else {
        allreduce_by_messages(x, reduction.vectors()).await;
    }
}

/// An allreduce of some bytes among two or more ranks.
pub async fn allreduce_by_messages(x: &impl Exchange, vectors: Vectors<'_>) {
    let size = x.size();
    let whole_max = if size == 2 {
        PAIR_WHOLE_VECTOR_MAX
    } else {
        WHOLE_VECTOR_MAX
    };
    let long = vectors.bytes() > whole_max.on(x);
    // Halving takes two more steps with whole vectors, unless the ranks are a power of two.
    let is_direct = !x.networked() && !size.is_power_of_two() && has_long_slices(x, vectors);
    if long && (is_direct || vectors.commutative() && (x.networked() || size == 2)) {
        by_slices(x, vectors, is_direct).await;
    } else if long && size > 3 {
        for segment in sliced_segments(x, vectors) {
            by_doubling::<true>(x, segment, None).await;
        }
    } else if x.oversubscribed() && size > 2 {
        up_tree(x, vectors, 0).await;
        bcast(x, &vectors.target(), 0).await;
    } else {
        for segment in vectors.segments(SEGMENT.on(x)) {
            by_doubling::<false>(x, segment, None).await;
        }
    }
}

async fn by_slices(x: &impl Exchange, vectors: Vectors<'_>, is_direct: bool) {
    for segment in sliced_segments(x, vectors) {
        let split = Split::evenly(segment.count, x.size());
        if is_direct {
            let own = segment.part(split.part(x.rank()));
            reduce_directly(x, segment, split, own.output).await;
        } else {
            reduce_slices(x, segment, split, Circle::new(x, 0)).await;
        }
        let bytes = Split::in_units(segment.count, x.size(), segment.part(0..1).bytes());
        circulant_allgather(x, &segment.target(), bytes, None).await;
    }
}

/// Recursive doubling. Both partners compute the same expression, in rank order.
///
/// With `HALVING`, each partner reduces only half of what is left in each round, and they exchange
/// the results on the way back. With a `root`, the results then go only towards it.
#[inline]
pub async fn by_doubling<const HALVING: bool>(
    x: &impl Exchange,
    mut vectors: Vectors<'_>,
    root: Option<usize>,
) {
    let (rank, players) = (x.rank(), 1 << x.size().ilog2());
    // Some ranks pair up, and the second of each pair acts for both, so that the number of
    // "players" is a power of two.
    let parts = Parts::new(0..x.size(), players);
    let player = parts.index_of(rank);
    let own = parts.get(player);
    let paired = own.len() == 2;
    let first_gets_result = paired && root.is_none_or(|root| root == own.start);
    if paired && rank == own.start {
        send(x, rank + 1, &vectors.source()).await;
        if first_gets_result {
            receive(x, rank + 1, &vectors.target()).await;
        }
        return;
    }
    if paired {
        vectors.absorb(x, rank - 1, Side::Left).finish(x).await;
        vectors = vectors.continued();
    }
    let partner = |bit: usize| parts.get(player ^ bit).end - 1;
    for bit in doublings(players) {
        let (peer, mut given) = (partner(bit), vectors);
        let arrival = if HALVING {
            given = half(vectors, player ^ bit, bit);
            half(vectors, player, bit).absorb(x, peer, Side::of(peer, rank))
        } else {
            vectors.absorb_while_sending(x, peer, Side::of(peer, rank))
        };
        send(x, peer, &given.source()).await;
        arrival.finish(x).await;
        vectors = vectors.continued();
    }
    if HALVING {
        for bit in doublings(players).rev() {
            let [kept, given] = [player, player ^ bit].map(|of| half(vectors, of, bit).target());
            match root.map(|root| (player ^ parts.index_of(root)) & bit) {
                None => send_receive(x, partner(bit), &kept, partner(bit), &given).await,
                Some(0) => receive(x, partner(bit), &given).await,
                Some(_) => return send(x, partner(bit), &kept).await,
            }
        }
    }
    if first_gets_result {
        send(x, rank - 1, &vectors.target()).await;
    }
}

/// What `player` keeps of the vectors after the round for `last_bit`.
fn half(vectors: Vectors<'_>, player: usize, last_bit: usize) -> Vectors<'_> {
    doublings(2 * last_bit).fold(vectors, |kept, bit| {
        kept.part(Split::evenly(kept.count, 2).part(usize::from(player & bit != 0)))
    })
}
