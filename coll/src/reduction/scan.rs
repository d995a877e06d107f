use super::Vectors;
use super::in_area::area_reducer;
use super::order::as_in_scan;
use super::vectors::Side;
use crate::Exchange;
use crate::exchange::{receive, send, send_receive};
use crate::shape::doublings;
use crate::tuning::{SCAN_CHAIN_MIN, SEGMENT};

pub async fn scan(x: &impl Exchange, vectors: Vectors<'_>, exclusive: bool) {
    if vectors.bytes() == 0 {
        return;
    }
    let chained = vectors.bytes() >= SCAN_CHAIN_MIN.on(x) * x.size();
    // Between two ranks a scan is one message, and rank 0 need not wait.
    if x.size() > 2
        && !chained
        && let Some(area_reducer) = area_reducer(x, vectors)
        && area_reducer.suits_whole(x, vectors)
    {
        area_reducer.share_whole(vectors).await;
        let ranks = x.rank() + usize::from(!exclusive);
        return area_reducer.reduce_whole(x, vectors, ranks, as_in_scan);
    }
    let first = usize::from(exclusive);
    for mut segment in vectors.segments(SEGMENT.on(x)) {
        // An exclusive scan is an inclusive one over inputs that have moved up a rank.
        if exclusive {
            shift(x, segment).await;
            segment = segment.continued();
        }
        if x.rank() < first {
            continue;
        }
        if chained {
            by_chain(x, segment, first).await;
        } else {
            by_doubling(x, segment, first).await;
        }
    }
}

async fn shift(x: &impl Exchange, vectors: Vectors<'_>) {
    let rank = x.rank();
    match (rank > 0, rank + 1 < x.size()) {
        (false, false) => {}
        (false, true) => send(x, rank + 1, &vectors.source()).await,
        (true, false) => receive(x, rank - 1, &vectors.target()).await,
        (true, true) => {
            let spare = vectors.in_place().then(|| vectors.spare());
            let landing = spare.as_ref().map_or(vectors.output, |spare| spare.base);
            let (data, into) = (vectors.source(), vectors.buffer(landing));
            send_receive(x, rank + 1, &data, rank - 1, &into).await;
            vectors.reading(landing).copy();
        }
    }
}

/// An inclusive scan over the ranks from `first` on, in which each rank passes its result to the
/// next.
pub async fn by_chain(x: &impl Exchange, vectors: Vectors<'_>, first: usize) {
    let rank = x.rank();
    if rank > first {
        vectors.absorb(x, rank - 1, Side::Left).finish(x).await;
    } else {
        vectors.copy();
    }
    if rank + 1 < x.size() {
        send(x, rank + 1, &vectors.target()).await;
    }
}

/// As [`by_chain`], in a logarithmic number of rounds.
async fn by_doubling(x: &impl Exchange, mut vectors: Vectors<'_>, first: usize) {
    let (rank, size) = (x.rank(), x.size());
    for distance in doublings(size - first) {
        let arrival = (rank >= first + distance)
            .then(|| vectors.absorb_while_sending(x, rank - distance, Side::Left));
        if rank + distance < size {
            send(x, rank + distance, &vectors.source()).await;
        }
        if let Some(arrival) = arrival {
            arrival.finish(x).await;
            vectors = vectors.continued();
        }
    }
    vectors.copy();
}
