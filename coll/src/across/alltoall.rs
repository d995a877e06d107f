use oxmpi_datatype::Buffer;

use super::Levels;
use crate::exchange::deliver;
use crate::movement::{self, bruck, direct_alltoall, gather, scatter, suits_bruck};
use crate::scratch::Scratch;
use crate::tuning::ALLTOALL_RELAY_MAX;
use crate::{Blocks, Exchange};

pub async fn alltoall(levels: &Levels<'_, impl Exchange>, send: Option<&Blocks>, receive: &Blocks) {
    let (everyone, source) = (&levels.everyone, send.unwrap_or(receive));
    if levels.is_flat() || !levels.spans_hosts() {
        return movement::alltoall(everyone, send, receive).await;
    }
    match *source {
        Blocks::Even { block: 0, .. } => {}
        Blocks::Even { block, .. } if block * levels.hosts.most_ranks() <= ALLTOALL_RELAY_MAX => {
            relay(levels, source, receive, block).await;
        }
        _ => {
            if let Some(send) = send {
                let rank = everyone.rank();
                deliver(everyone, rank, &send.get(rank), &receive.get(rank));
            }
            direct_alltoall(everyone, send, receive).await;
        }
    }
}

/// An all-to-all in which everything that one host has for another goes as one message, from leader
/// to leader.
async fn relay(levels: &Levels<'_, impl Exchange>, send: &Blocks, receive: &Blocks, block: usize) {
    let (hosts, host) = (levels.hosts, &levels.host);
    let row = Scratch::new(levels.everyone.size() * block);
    let cell = |position: usize| row.slice(position * block..(position + 1) * block);
    for (position, rank) in hosts.ranks().enumerate() {
        cell(position).copy_from(&send.get(rank));
    }
    if let Some(leaders) = levels.leaders(0) {
        trade(levels, &leaders, row.all(), block).await;
    } else {
        gather(host, Some(row.all()), &Blocks::absent(true), 0).await;
        scatter(host, &Blocks::absent(true), Some(row.all()), 0).await;
    }
    for (position, rank) in hosts.ranks().enumerate() {
        deliver(&levels.everyone, rank, &cell(position), &receive.get(rank));
    }
}

/// The leader's part of `relay`. A `row` starts with a block for each position, and ends with a
/// block from each.
async fn trade(
    levels: &Levels<'_, impl Exchange>,
    leaders: &impl Exchange,
    row: &Buffer,
    block: usize,
) {
    let (hosts, host) = (levels.hosts, &levels.host);
    let (node_size, size) = (host.size(), levels.everyone.size());
    let [first, second] = [(); 2].map(|()| Scratch::new(node_size * row.len()));
    let rows = |all: Buffer| Blocks::Even {
        all,
        block: row.len(),
    };
    // The parcel to or from a host lists the blocks by source, and then by destination.
    let parcels = |scratch: &Scratch| {
        let parcel = |ends: &[usize]| {
            scratch.slice(ends[0] * node_size * block..ends[1] * node_size * block)
        };
        Blocks::Uneven(hosts.starts().windows(2).map(parcel).collect())
    };
    let (outgoing, incoming) = (parcels(&second), parcels(&first));

    gather(host, Some(row), &rows(first.all().clone()), 0).await;
    for other in 0..hosts.count() {
        let (parcel, positions) = (outgoing.get(other), hosts.positions_on(other));
        let len = positions.len() * block;
        for source in 0..node_size {
            let at = (source * size + positions.start) * block;
            (parcel.slice(source * len..(source + 1) * len)).copy_from(&first.slice(at..at + len));
        }
    }

    incoming
        .get(levels.here)
        .copy_from(&outgoing.get(levels.here));
    let longest = hosts.most_ranks().pow(2) * block;
    if suits_bruck(leaders, longest) {
        bruck(leaders, &outgoing, &incoming, longest).await;
    } else {
        direct_alltoall(leaders, Some(&outgoing), &incoming).await;
    }
    let columns = rows(first.by_columns(size, node_size, block));
    scatter(host, &columns, Some(row), 0).await;
}
