use oxmpi_datatype::Buffer;

use super::{down_tree, toward_root};
use crate::area::area_for;
use crate::exchange::send_receive;
use crate::shape::{Tree, doublings, wrap};
use crate::{Exchange, SharedArea};

#[inline]
pub async fn barrier(x: &impl Exchange) {
    if let Some(area) = area_for(x, 0) {
        area.meet().await;
    } else if x.oversubscribed() && x.size() > 2 {
        arrive(x).await;
        down_tree(x, Tree::new(x, 0), |_| Buffer::empty()).await;
    } else {
        disseminate(x).await;
    }
}

async fn disseminate(x: &impl Exchange) {
    let (rank, size, nothing) = (x.rank(), x.size(), Buffer::empty());
    for distance in doublings(size) {
        // With partners, only the last round crosses between the halves of the ranks.
        let (to, from) = match size.is_power_of_two() {
            true => (rank ^ distance, rank ^ distance),
            false => (
                wrap(rank + distance, size),
                wrap(rank + size - distance, size),
            ),
        };
        send_receive(x, to, &nothing, from, &nothing).await;
    }
}

/// Half of a barrier: it completes on rank 0 once every rank has begun. The others need not wait.
pub async fn arrive(x: &impl Exchange) {
    match area_for(x, 0) {
        Some(area) => area.meet().await,
        None => toward_root(x, Tree::new(x, 0), |_| Buffer::empty()).await,
    }
}
