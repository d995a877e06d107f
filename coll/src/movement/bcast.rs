use oxmpi_datatype::Buffer;

use super::{circulant_allgather, down_tree};
use crate::area::{BODY, area_for, published, read_length, room, write_length};
use crate::exchange::{receive, send};
use crate::shape::{Split, Tree, clip};
use crate::tuning::{AREA_BCAST_MIN, BCAST_SCATTER_MIN, BCAST_SCATTER_RANKS};
use crate::{Exchange, SharedArea};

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
