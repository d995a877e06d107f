use oxmpi_datatype::Buffer;

use super::Levels;
use super::levels::Lineup;
use crate::exchange::deliver;
use crate::movement::{self, bcast, circulate, gather};
use crate::scratch::Scratch;
use crate::shape::Split;
use crate::{Blocks, Exchange};

/// Each block crosses into each host once.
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
            return complete(levels, all, &levels.lineup(|_| *block), true).await;
        }
        Blocks::Even { all, .. } => all.len(),
        Blocks::Uneven(blocks) => blocks.iter().map(Buffer::len).sum(),
    };
    // Every block gives the same fraction of itself to a stage, so that all hosts send at once.
    let stages = total.div_ceil(levels.stage());
    for stage in 0..stages {
        let piece = |rank: usize| {
            let block = receive.get(rank);
            block.slice(Split::evenly(block.len(), stages).part(stage))
        };
        let lineup = levels.lineup(|rank| piece(rank).len());
        let packed = Scratch::new(lineup.total());
        let position = levels.hosts.position_of(everyone.rank());
        (packed.slice(lineup.at(position))).copy_from(&piece(everyone.rank()));
        complete(
            levels,
            packed.all(),
            &lineup,
            matches!(receive, Blocks::Even { .. }),
        )
        .await;
        for (position, rank) in levels.hosts.ranks().enumerate() {
            piece(rank).copy_from(&packed.slice(lineup.at(position)));
        }
    }
}

/// Fills `all` on every rank, when each starts with its own part of the lineup.
async fn complete(levels: &Levels<'_, impl Exchange>, all: &Buffer, lineup: &Lineup, even: bool) {
    let (host, positions) = (&levels.host, levels.positions());
    let (part, by_host) = (
        |position| all.slice(lineup.at(position)),
        Split::At(&lineup.by_host),
    );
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
        circulate(&leaders, all, by_host, None).await;
    } else {
        gather(host, Some(&own), &Blocks::absent(even), 0).await;
    }
    bcast(host, all, 0).await;
}
