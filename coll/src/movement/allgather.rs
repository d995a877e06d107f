use oxmpi_datatype::Buffer;
use smallvec::SmallVec;

use super::pairwise;
use crate::area::{area_for, read_note, room, write_note};
use crate::exchange::{Pending, deliver, wait_all};
use crate::scratch::Scratch;
use crate::shape::{Circle, Split, clip, pieces, starts, wrap};
use crate::tuning::{
    ALLGATHER_DIRECT_RANKS, ALLGATHER_PACKED_MAX, OVERSUBSCRIBED_ALLGATHER_DIRECT_RANKS,
};
use crate::{Blocks, Exchange, SharedArea};

#[inline]
pub async fn allgather(x: &impl Exchange, send: Option<&Buffer>, receive: &Blocks) {
    let (size, longest) = (x.size(), receive.longest());
    let place = receive.get(x.rank());
    // If this rank's block is shorter than its place in the receive buffer, the whole place is
    // sent.
    let own = send
        .filter(|send| send.len() == place.len())
        .unwrap_or(&place);
    if let Some(send) = send {
        deliver(x, x.rank(), send, &place);
    }
    if let Some(area) = area_for(x, longest) {
        if longest <= room(area) {
            write_note(area, own);
            area.meet().await;
            for from in others(x) {
                deliver(x, from, &read_note(area, from), &receive.get(from));
            }
        } else {
            in_area_in_pieces(x, area, &place, receive).await;
        }
        return;
    }
    let few = size
        <= if x.oversubscribed() {
            OVERSUBSCRIBED_ALLGATHER_DIRECT_RANKS
        } else {
            ALLGATHER_DIRECT_RANKS.on(x)
        };
    match receive {
        Blocks::Even { all, block } if !few => {
            circulant_allgather(x, all, Split::each(*block), None).await
        }
        Blocks::Uneven(blocks) if !few && total(blocks) <= ALLGATHER_PACKED_MAX.on(x) * size => {
            circulate_packed(x, blocks).await;
        }
        // Send from the receive buffer: the send buffer may alias another rank's block, which is
        // about to be overwritten.
        _ => pairwise(x, 1, size, |_| place.clone(), |from| receive.get(from)).await,
    }
}

fn total(blocks: &[Buffer]) -> usize {
    blocks.iter().map(Buffer::len).sum()
}

/// The other ranks, starting after this one, so that readers do not contend for the same cache
/// lines.
#[inline]
pub fn others(x: &impl Exchange) -> impl Iterator<Item = usize> {
    let (rank, size) = (x.rank(), x.size());
    (1..size).map(move |step| wrap(rank + step, size))
}

async fn in_area_in_pieces(
    x: &impl Exchange,
    area: &impl SharedArea,
    own: &Buffer,
    receive: &Blocks,
) {
    for piece in pieces(receive.longest(), room(area)) {
        let piece_of = |block: &Buffer| block.slice(clip(piece.start, room(area), block.len()));
        write_note(area, &piece_of(own));
        area.meet().await;
        for from in others(x) {
            let into = piece_of(&receive.get(from));
            deliver(x, from, &read_note(area, from), &into);
        }
    }
}

/// A circulant allgather: completes `all` on every rank, when each starts with its own part. A
/// `root` has every part already, and its buffer is not written.
pub async fn circulant_allgather(
    x: &impl Exchange,
    all: &Buffer,
    split: Split<'_>,
    root: Option<usize>,
) {
    let circle = Circle::new(x, root.unwrap_or(0));
    let mut pending = Pending::new();
    for round in circle.rounds() {
        let (from, to) = (circle.rank_at(round.ahead), circle.rank_at(round.behind));
        for parts in round.peer_parts {
            if !parts.is_empty() && root != Some(x.rank()) {
                pending.push(x.receive(from, &all.slice(split.span(parts))));
            }
        }
        for parts in round.own_parts {
            if !parts.is_empty() && root != Some(to) {
                pending.push(x.send(to, &all.slice(split.span(parts))));
            }
        }
        wait_all(x, &mut pending).await;
    }
}

async fn circulate_packed(x: &impl Exchange, blocks: &[Buffer]) {
    let starts: SmallVec<[usize; 33]> = starts(blocks.iter().map(Buffer::len)).collect();
    let (split, packed) = (Split::At(&starts), Scratch::new(total(blocks)));
    packed
        .slice(split.part(x.rank()))
        .copy_from(&blocks[x.rank()]);
    circulant_allgather(x, packed.all(), split, None).await;
    for from in others(x) {
        blocks[from].copy_from(&packed.slice(split.part(from)));
    }
}
