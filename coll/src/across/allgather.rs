use oxmpi_datatype::Buffer;

use super::levels::Offsets;
use super::{Levels, bcast_within_host};
use crate::exchange::deliver;
use crate::movement::{self, Pace, circulant_allgather, gather};
use crate::scratch::Scratch;
use crate::shape::Split;
use crate::{Blocks, Exchange};

/// An allgather on two levels, in which each block enters each host once.
pub async fn allgather(
    levels: &Levels<'_, impl Exchange>,
    send: Option<&Buffer>,
    receive: &Blocks,
) {
    let everyone = &levels.everyone;
    if levels.is_flat() {
        return movement::allgather(everyone, send, receive).await;
    }
    let own = receive.get(everyone.rank());
    if let Some(send) = send {
        deliver(everyone, everyone.rank(), send, &own);
    }
    let total = match receive {
        Blocks::Even { all, block } if levels.hosts.in_rank_order() => {
            return complete(levels, all, &levels.offsets(|_| *block), true).await;
        }
        Blocks::Even { all, .. } => all.len(),
        Blocks::Uneven(blocks) => blocks.iter().map(Buffer::len).sum(),
    };
    // Each stage takes the same fraction of every block, so that all hosts send at once.
    let stages = total.div_ceil(levels.stage());
    for stage in 0..stages {
        let piece = |rank: usize| {
            let block = receive.get(rank);
            block.slice(Split::evenly(block.len(), stages).part(stage))
        };
        let offsets = levels.offsets(|rank| piece(rank).len());
        let packed = Scratch::new(offsets.total());
        let position = levels.hosts.position_of(everyone.rank());
        (packed.slice(offsets.at(position))).copy_from(&piece(everyone.rank()));
        let is_even = matches!(receive, Blocks::Even { .. });
        complete(levels, packed.all(), &offsets, is_even).await;
        for (position, rank) in levels.hosts.ranks().enumerate() {
            piece(rank).copy_from(&packed.slice(offsets.at(position)));
        }
    }
}

/// Completes `all` on every rank. Each rank starts with only its own part, where `offsets` places
/// it.
async fn complete(levels: &Levels<'_, impl Exchange>, all: &Buffer, offsets: &Offsets, even: bool) {
    let (host, positions) = (&levels.host, levels.positions());
    let part = |position| all.slice(offsets.at(position));
    let by_host = Split::At(&offsets.by_host);
    let own = part(positions.start + host.rank());
    if let Some(leaders) = levels.leaders(0) {
        let parts = if even {
            Blocks::Even {
                all: all.slice(by_host.part(levels.here)),
                block: own.len(),
            }
        } else {
            Blocks::Uneven(positions.map(part).collect())
        };
        gather(host, None, &parts, 0).await;
        circulant_allgather(&leaders, all, by_host, None).await;
    } else {
        gather(host, Some(&own), &Blocks::absent(even), 0).await;
    }
    bcast_within_host(levels, all, 0, Pace::InStep).await;
}
