//! Collectives on two levels: among the ranks of each host, and among one leader from each.
//!
//! Each level runs the algorithms of one group, on a [`team::Team`].

mod allgather;
mod alltoall;
mod levels;
mod reduction;
mod room;
mod rooted;
mod team;

use oxmpi_datatype::Buffer;

pub use levels::Levels;
pub use reduction::reduce;
pub use room::bcast_across;
pub use rooted::{gather, may_relay, scatter};

use crate::shape::pieces;
use crate::{Collective, Exchange, Hosts, movement};

/// Does what [`run`](crate::run) does, for a group that is spread over `hosts`.
///
/// # Safety
/// As for `run`.
///
/// # Panics
/// As `run` does, and if `hosts` is for a group of another size.
#[allow(unsafe_code)]
pub async unsafe fn run_across(exchange: &impl Exchange, hosts: &Hosts, collective: &Collective) {
    let levels = &Levels::new(exchange, hosts);
    match collective {
        Collective::Barrier => barrier(levels).await,
        Collective::Bcast { data, root } => bcast_across(levels, data, root.rank()).await,
        Collective::Gather {
            send,
            receive,
            root,
        } => {
            gather(levels, send.as_ref(), receive, root.rank()).await;
        }
        Collective::Scatter {
            send,
            receive,
            root,
        } => {
            crate::room::scatter(levels, send, receive.as_ref(), root.rank()).await;
        }
        Collective::Allgather { send, receive } => {
            allgather::allgather(levels, send.as_ref(), receive).await;
        }
        Collective::Alltoall { send, receive } => {
            alltoall::alltoall(levels, send.as_ref(), receive).await;
        }
        Collective::Reduce { reduction, root } => {
            reduce(levels, reduction.vectors(), root.rank()).await;
        }
        Collective::Allreduce { reduction } => reduction::allreduce(levels, reduction).await,
        Collective::ReduceScatter { reduction, shares } => {
            reduction::reduce_scatter(levels, reduction.vectors(), shares.split()).await;
        }
        Collective::Scan {
            reduction,
            exclusive,
        } => {
            reduction::scan(levels, reduction.vectors(), *exclusive).await;
        }
        Collective::Sparse { sends, receives } => {
            movement::sparse(&levels.everyone, sends, receives).await;
        }
    }
}

pub async fn barrier(levels: &Levels<'_, impl Exchange>) {
    if levels.is_flat() {
        return movement::barrier(&levels.everyone).await;
    }
    movement::arrive(&levels.host).await;
    if let Some(leaders) = levels.leaders(0) {
        movement::barrier(&leaders).await;
    }
    movement::bcast(&levels.host, &Buffer::empty(), 0).await;
}

pub async fn bcast(levels: &Levels<'_, impl Exchange>, data: &Buffer, root: usize) {
    if levels.is_flat() {
        return movement::bcast(&levels.everyone, data, root).await;
    }
    for piece in pieces(data.len(), levels.stage()) {
        let piece = data.slice(piece);
        if let Some(leaders) = levels.leaders(root) {
            movement::bcast(&leaders, &piece, levels.hosts.host_of(root)).await;
        }
        movement::bcast(&levels.host, &piece, levels.leader(root)).await;
    }
}
