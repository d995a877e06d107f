use oxmpi_datatype::Buffer;

use super::{circulate, down_tree};
use crate::board::{BODY, board_for, published, read_length, room, write_length};
use crate::exchange::{receive, send};
use crate::shape::{Split, Tree, clip};
use crate::tuning::{BCAST_SCATTER_MIN, BCAST_SCATTER_RANKS, BOARD_BCAST_MIN};
use crate::{Board, Exchange};

#[inline]
pub async fn bcast(x: &impl Exchange, data: &Buffer, root: usize) {
    let len = data.len();
    if x.size() == 2 {
        if x.rank() == root {
            send(x, 1 - root, data).await;
        } else {
            receive(x, root, data).await;
        }
    } else if len >= BOARD_BCAST_MIN
        && let Some(board) = board_for(x, len)
    {
        on_board(x, board, data, root).await;
    } else if len >= BCAST_SCATTER_MIN && x.size() >= BCAST_SCATTER_RANKS && !x.crowded() {
        let (tree, split) = (Tree::new(x, root), Split::evenly(len, x.size()));
        down_tree(x, tree, |places| data.slice(split.span(places))).await;
        circulate(x, data, split, Some(root)).await;
    } else {
        down_tree(x, Tree::carrying(x, root, len), |_| data.clone()).await;
    }
}

/// The root writes each piece while the others read the one before.
async fn on_board(x: &impl Exchange, board: &impl Board, data: &Buffer, root: usize) {
    let (mut at, mut total) = (0, data.len());
    while at < total {
        let piece = data.slice(clip(at, room(board), data.len()));
        if x.rank() == root {
            board.fill(BODY, &piece);
            write_length(board, 0, total);
        }
        board.meet().await;
        if x.rank() != root {
            total = read_length(board, root, 0);
            let fits = piece.len().min(total.saturating_sub(at));
            piece.copy_from(&published(board, root, BODY, fits));
        }
        at += room(board);
    }
    if total > data.len() {
        x.misfit(root, total, data.len());
    }
}
