use oxmpi_datatype::Buffer;

use super::{circulant_allgather, down_tree};
use crate::area::{BODY, area_for, published, read_length, room, write_length};
use crate::exchange::{Pending, receive, send, wait_all};
use crate::shape::{Split, Tree, clip, doublings};
use crate::tuning::{AREA_BCAST_MIN, BCAST_SCATTER_MIN, BCAST_SCATTER_RANKS};
use crate::{Exchange, SharedArea};

/// Whether one part of a collective may make its ranks wait for each other.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// With short data, a rank that only gives should not wait.
    Free,
    /// The collective makes them all wait anyway, so a round in the shared area costs no more.
    InStep,
}

/// A broadcast that is one part of a collective.
pub async fn bcast_at(x: &impl Exchange, data: &Buffer, root: usize, pace: Pace) {
    let is_in_step = pace == Pace::InStep && x.size() > 2;
    match is_in_step.then(|| x.area()).flatten() {
        Some(area) if data.is_empty() => area.meet().await,
        Some(area) => in_area(x, area, data, root).await,
        None => bcast(x, data, root).await,
    }
}

/// Among a power of two of ranks, the data enters each half, quarter and so on of them once. Those
/// are likely to be sockets and NUMA nodes.
pub async fn bcast_by_halves(x: &impl Exchange, data: &Buffer, root: usize) {
    let (rank, mut reach) = (x.rank(), x.size());
    if rank != root {
        reach = 1 << (rank ^ root).trailing_zeros();
        receive(x, rank ^ reach, data).await;
    }
    let mut pending = Pending::new();
    pending.extend(doublings(reach).rev().map(|bit| x.send(rank ^ bit, data)));
    wait_all(x, &mut pending).await;
}

#[inline]
pub async fn bcast(x: &impl Exchange, data: &Buffer, root: usize) {
    let len = data.len();
    if x.size() == 2 {
        if x.rank() == root {
            send(x, 1 - root, data).await;
        } else {
            receive(x, root, data).await;
        }
    } else if len >= AREA_BCAST_MIN
        && let Some(area) = area_for(x, len)
    {
        in_area(x, area, data, root).await;
    } else if len >= BCAST_SCATTER_MIN && x.size() >= BCAST_SCATTER_RANKS && !x.oversubscribed() {
        let (tree, split) = (Tree::new(x, root), Split::evenly(len, x.size()));
        down_tree(x, tree, |places| data.slice(split.span(places))).await;
        circulant_allgather(x, data, split, Some(root)).await;
    } else {
        down_tree(x, Tree::carrying(x, root, len), |_| data.clone()).await;
    }
}

/// The root writes each piece while the others read the one before.
async fn in_area(x: &impl Exchange, area: &impl SharedArea, data: &Buffer, root: usize) {
    let (mut at, mut total) = (0, data.len());
    while at < total {
        let piece = data.slice(clip(at, room(area), data.len()));
        if x.rank() == root {
            area.fill(BODY, &piece);
            write_length(area, 0, total);
        }
        area.meet().await;
        if x.rank() != root {
            total = read_length(area, root, 0);
            let fits = piece.len().min(total.saturating_sub(at));
            piece.copy_from(&published(area, root, BODY, fits));
        }
        at += room(area);
    }
    if total > data.len() {
        x.misfit(root, total, data.len());
    }
}
