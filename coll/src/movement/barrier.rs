use oxmpi_datatype::Buffer;

use super::{down_tree, toward_root};
use crate::board::board_for;
use crate::exchange::send_receive;
use crate::shape::{Tree, doublings, wrap};
use crate::{Board, Exchange};

#[inline]
pub async fn barrier(x: &impl Exchange) {
    if let Some(board) = board_for(x, 0) {
        board.meet().await;
    } else if x.crowded() && x.size() > 2 {
        arrive(x).await;
        down_tree(x, Tree::new(x, 0), |_| Buffer::empty()).await;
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

/// Ends on rank 0 once every rank has begun. The others need not wait.
pub async fn arrive(x: &impl Exchange) {
    match board_for(x, 0) {
        Some(board) => board.meet().await,
        None => toward_root(x, Tree::new(x, 0), |_| Buffer::empty()).await,
    }
}
