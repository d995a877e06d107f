use oxmpi_datatype::Buffer;

use super::bcast::down_tree;
use crate::board::board_for;
use crate::exchange::{receive, send, send_receive};
use crate::shape::{Tree, doublings, wrap};
use crate::{Board, Exchange};

#[inline]
pub async fn barrier(x: &impl Exchange) {
    if let Some(board) = board_for(x, 0) {
        board.meet().await;
    } else if x.crowded() && x.size() > 2 {
        up_and_down(x).await;
    } else {
        disseminate(x).await;
    }
}

async fn disseminate(x: &impl Exchange) {
    let (rank, size, nothing) = (x.rank(), x.size(), Buffer::empty());
    for distance in doublings(size) {
        let (to, from) = (
            wrap(rank + distance, size),
            wrap(rank + size - distance, size),
        );
        send_receive(x, to, &nothing, from, &nothing).await;
    }
}

async fn up_and_down(x: &impl Exchange) {
    let (tree, nothing) = (Tree::new(x, 0), Buffer::empty());
    for (child, _) in tree.children() {
        receive(x, child, &nothing).await;
    }
    if let Some(parent) = tree.parent() {
        send(x, parent, &nothing).await;
    }
    down_tree(x, tree, |_| Buffer::empty()).await;
}
