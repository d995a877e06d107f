//! Collectives on two levels: among the ranks of each host, and among one leader from each.
//! A host with many ranks repeats that within itself, among its groups.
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

use crate::movement::{self, Pace};
use crate::shape::pieces;
use crate::tuning::{GROUP_BCAST_PIECE, NETWORK_RADIX_MAX};
use crate::{Collective, Exchange, Hosts};

/// Does what [`run`](crate::run) does, for a group that is spread over `hosts`, or divided into groups.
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
            reduce(levels, reduction.vectors(), root.rank(), Pace::Free).await;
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
    arrive_within_host(levels).await;
    if let Some(leaders) = levels.leaders(0) {
        movement::barrier(&leaders).await;
    }
    bcast_within_host(levels, &Buffer::empty(), 0, Pace::InStep).await;
}

/// Completes on the host's first rank once all its ranks have begun.
async fn arrive_within_host(levels: &Levels<'_, impl Exchange>) {
    let Some(groups) = levels.groups() else {
        return movement::arrive(&levels.host).await;
    };
    movement::arrive(&groups.host).await;
    if let Some(leaders) = groups.leaders(0) {
        movement::arrive(&leaders).await;
    }
}

pub async fn bcast(levels: &Levels<'_, impl Exchange>, data: &Buffer, root: usize, pace: Pace) {
    if levels.is_flat() {
        return movement::bcast_at(&levels.everyone, data, root, pace).await;
    }
    let stage = match levels.spans_hosts() {
        true => levels.stage(),
        false => GROUP_BCAST_PIECE,
    };
    for piece in pieces(data.len(), stage) {
        let (piece, root_host) = (data.slice(piece), levels.hosts.host_of(root));
        match levels.leaders(root) {
            Some(leaders) if leaders.networked() || data.len() <= NETWORK_RADIX_MAX => {
                movement::bcast(&leaders, &piece, root_host).await;
            }
            Some(leaders) => movement::bcast_by_halves(&leaders, &piece, root_host).await,
            None => {}
        }
        bcast_within_host(levels, &piece, levels.leader(root), pace).await;
    }
}

/// A broadcast from one of this host's ranks to the others.
async fn bcast_within_host(
    levels: &Levels<'_, impl Exchange>,
    data: &Buffer,
    root: usize,
    pace: Pace,
) {
    match levels.groups() {
        Some(groups) => Box::pin(bcast(&groups, data, root, pace)).await,
        None => movement::bcast_at(&levels.host, data, root, pace).await,
    }
}
