//! Reductions. Each host combines its ranks' operands first, so one vector leaves it.

use super::{Levels, bcast_within_host};
use crate::movement::{Pace, scatter};
use crate::reduction::{self, Side, Vectors, allreduce_by_messages};
use crate::shape::Split;
use crate::{Blocks, Exchange, Reduction};

/// Whether to reduce on two levels: both must have work to do, and the operation must allow that
/// order.
fn suits_levels(levels: &Levels<'_, impl Exchange>, vectors: Vectors<'_>) -> bool {
    !levels.is_flat()
        && !levels.is_reproducible()
        && vectors.bytes() > 0
        && (vectors.commutative() || levels.hosts.in_rank_order())
}

/// Combines this host's inputs. On its leader, the vectors returned have the total as their input.
async fn within_host<'a>(
    levels: &Levels<'_, impl Exchange>,
    vectors: Vectors<'a>,
    root: usize,
    pace: Pace,
) -> Vectors<'a> {
    if levels.host.size() == 1 {
        return vectors;
    }
    match levels.groups() {
        Some(groups) => Box::pin(reduce(&groups, vectors, levels.leader(root), pace)).await,
        None => reduction::reduce_at(&levels.host, vectors, levels.leader(root), pace).await,
    }
    vectors.continued()
}

pub async fn reduce(
    levels: &Levels<'_, impl Exchange>,
    vectors: Vectors<'_>,
    root: usize,
    pace: Pace,
) {
    if !suits_levels(levels, vectors) {
        return reduction::reduce(&levels.reducers(), vectors, root).await;
    }
    let leaders = levels.leaders(root);
    for stage in vectors.segments(levels.stage()) {
        let spare = (leaders.is_some() && levels.everyone.rank() != root).then(|| stage.spare());
        let stage = (spare.as_ref()).map_or(stage, |spare| stage.writing(spare.base));
        let total = within_host(levels, stage, root, pace).await;
        if let Some(leaders) = &leaders {
            reduction::reduce(leaders, total, levels.hosts.host_of(root)).await;
        }
    }
}

pub async fn allreduce(levels: &Levels<'_, impl Exchange>, reduction: &Reduction) {
    let vectors = reduction.vectors();
    if !suits_levels(levels, vectors) {
        return reduction::allreduce(&levels.reducers(), reduction).await;
    }
    for stage in vectors.segments(levels.stage()) {
        let total = within_host(levels, stage, 0, Pace::InStep).await;
        if let Some(leaders) = levels.leaders(0) {
            allreduce_by_messages(&leaders, total).await;
        }
        bcast_within_host(levels, &stage.target(), 0, Pace::InStep).await;
    }
}

pub async fn reduce_scatter(
    levels: &Levels<'_, impl Exchange>,
    vectors: Vectors<'_>,
    split: Split<'_>,
) {
    if !suits_levels(levels, vectors) {
        return reduction::reduce_scatter(&levels.reducers(), vectors, split).await;
    }
    let (host, rank) = (&levels.host, levels.everyone.rank());
    let share = vectors.part(0..split.part(rank).len());
    // Each stage takes the same fraction of every share, so that all hosts receive at once.
    let stages = vectors.bytes().div_ceil(levels.stage());
    // In place, an early stage's result would overwrite a later one's operands.
    let kept = (vectors.in_place() && stages > 1).then(|| share.spare());
    let result = kept.as_ref().map_or(share.output, |kept| kept.base);
    for stage in 0..stages {
        let piece = |rank: usize| Split::evenly(split.part(rank).len(), stages).part(stage);
        let offsets = levels.offsets(|rank| piece(rank).len());
        let spare = vectors.part(0..offsets.total()).spare();
        let mut work = vectors.part(0..offsets.total()).writing(spare.base);
        if stages > 1 || !levels.hosts.in_rank_order() {
            for (position, owner) in levels.hosts.ranks().enumerate() {
                let operand = vectors.part(split.part(owner)).part(piece(owner));
                operand
                    .writing(work.part(offsets.at(position)).output)
                    .copy();
            }
            work = work.continued();
        }
        let total = within_host(levels, work, 0, Pace::InStep).await;
        let mut pieces = Vec::new();
        if let Some(leaders) = levels.leaders(0) {
            reduction::reduce_scatter(&leaders, total, Split::At(&offsets.by_host)).await;
            let first = offsets.by_host[levels.here];
            let parts = levels.positions().map(|position| offsets.at(position));
            pieces
                .extend(parts.map(|part| work.part(part.start - first..part.end - first).target()));
        }
        let own = share.writing(result).part(piece(rank)).target();
        scatter(host, &Blocks::Uneven(pieces), Some(&own), 0).await;
    }
    share.reading(result).copy();
}

/// Each host scans its own ranks, and combines that with the total of the hosts before it.
pub async fn scan(levels: &Levels<'_, impl Exchange>, vectors: Vectors<'_>, exclusive: bool) {
    // Groups would change the order of a scan, and they depend on oversubscription.
    if !suits_levels(levels, vectors) || !levels.hosts.in_rank_order() || !levels.spans_hosts() {
        return reduction::scan(&levels.reducers(), vectors, exclusive).await;
    }
    let host = &levels.host;
    for stage in vectors.segments(levels.stage()) {
        let carry = stage.spare();
        let total = within_host(levels, stage.writing(carry.base), 0, Pace::Free).await;
        if let Some(leaders) = levels.leaders(0) {
            reduction::scan(&leaders, total, true).await;
        }
        reduction::scan(host, stage, exclusive).await;
        if levels.here == 0 {
            continue;
        }
        bcast_within_host(levels, &stage.buffer(carry.base), 0, Pace::Free).await;
        if exclusive && host.rank() == 0 {
            stage.reading(carry.base).copy();
        } else {
            stage.continued().combine(carry.base, Side::Left);
        }
    }
}
