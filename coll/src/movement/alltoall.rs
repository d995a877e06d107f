use oxmpi_datatype::Buffer;

use super::allgather::others;
use super::pairwise;
use crate::area::{
    BODY, LENGTH, area_for, cell_size, note_start, published, read_length, room, write_length,
};
use crate::exchange::{deliver, send_receive};
use crate::scratch::Scratch;
use crate::shape::{doublings, pieces, wrap};
use crate::tuning::{AREA_ALLTOALL_MAX, BRUCK_MAX, BRUCK_RANKS, SWAP_SEGMENT};
use crate::{Blocks, Exchange, SharedArea};

#[inline]
pub async fn alltoall(x: &impl Exchange, send: Option<&Blocks>, receive: &Blocks) {
    let (rank, size, source) = (x.rank(), x.size(), send.unwrap_or(receive));
    if let Some(send) = send {
        deliver(x, rank, &send.get(rank), &receive.get(rank));
    }
    if let Blocks::Even { block, .. } = *source {
        if let Some(area) = area_for(x, block)
            && block <= AREA_ALLTOALL_MAX
            && block * (size - 1) <= room(area)
        {
            write_blocks(x, area, source, block);
            area.meet().await;
            return read_blocks(x, area, receive);
        }
        if suits_bruck(x, block) {
            return bruck(x, source, receive, block).await;
        }
    } else if size > 2
        && let (Some(send), Some(area)) = (send, x.area())
    {
        return uneven_in_area(x, area, send, receive).await;
    }
    direct_alltoall(x, send, receive).await;
}

/// Sends every block but this rank's own straight to its destination.
#[inline]
pub async fn direct_alltoall(x: &impl Exchange, send: Option<&Blocks>, receive: &Blocks) {
    match send {
        Some(send) => {
            let outgoing = |to| block_to_exchange(x, send, to);
            pairwise(x, 1, x.size(), outgoing, |from| {
                block_to_exchange(x, receive, from)
            })
            .await;
        }
        None => swap(x, receive).await,
    }
}

/// The block for `peer`, or `None` if no message is sent for it. Over a network, empty uneven
/// blocks are skipped: often nearly all are empty, and they are not worth a connection between
/// every two ranks.
#[inline(always)]
fn block_to_exchange(x: &impl Exchange, blocks: &Blocks, peer: usize) -> Option<Buffer> {
    let is_sparse = x.networked() && matches!(blocks, Blocks::Uneven(_));
    Some(blocks.get(peer)).filter(|block| !(is_sparse && block.is_empty()))
}

/// Writes the block length, then the blocks for the ranks after this one, around the circle.
#[inline]
fn write_blocks(x: &impl Exchange, area: &impl SharedArea, send: &Blocks, block: usize) {
    let Blocks::Even { all, .. } = send else {
        unreachable!("the caller found a block length")
    };
    let (rank, size) = (x.rank(), x.size());
    let (start, later) = (note_start(block * (size - 1)), block * (size - 1 - rank));
    if rank + 1 < size {
        area.fill(start, &all.slice(block * (rank + 1)..block * size));
    }
    if rank > 0 {
        area.fill(start + later, &all.slice(0..block * rank));
    }
    write_length(area, 0, block);
}

#[inline]
fn read_blocks(x: &impl Exchange, area: &impl SharedArea, receive: &Blocks) {
    let size = x.size();
    for (step, from) in others(x).enumerate() {
        let block = read_length(area, from, 0).min(room(area));
        let at = note_start(block * (size - 1)) + block * (size - 2 - step);
        deliver(
            x,
            from,
            &published(area, from, at.min(area.capacity()), block),
            &receive.get(from),
        );
    }
}

/// No rank knows all the lengths, so each has a cell for every peer. The cell holds the block's
/// length, and the block too if it is short; a long one follows as a message.
async fn uneven_in_area(
    x: &impl Exchange,
    area: &impl SharedArea,
    send: &Blocks,
    receive: &Blocks,
) {
    let cell = cell_size(area, x.size());
    let longest = AREA_ALLTOALL_MAX.min(cell - LENGTH);
    for to in others(x) {
        let (at, block) = (BODY + to * cell, send.get(to));
        write_length(area, at, block.len());
        if block.len() <= longest {
            area.fill(at + LENGTH, &block);
        }
    }
    area.meet().await;
    let at = BODY + x.rank() * cell;
    let incoming = |from| match (read_length(area, from, at), receive.get(from)) {
        (len, into) if len <= longest => {
            deliver(x, from, &published(area, from, at + LENGTH, len), &into);
            None
        }
        (_, into) => Some(into),
    };
    let outgoing = |to| Some(send.get(to)).filter(|block| block.len() > longest);
    pairwise(x, 1, x.size(), outgoing, incoming).await;
}

#[inline]
pub fn suits_bruck(x: &impl Exchange, block: usize) -> bool {
    block <= BRUCK_MAX.on(x) && x.size() >= BRUCK_RANKS.on(x) && !x.oversubscribed()
}

/// Bruck's algorithm: a block covers the distance to its destination in hops of powers of two, each
/// time packed with many others. Each is padded to `block` bytes. This rank's own is left out.
pub async fn bruck(x: &impl Exchange, send: &Blocks, receive: &Blocks, block: usize) {
    let (rank, size) = (x.rank(), x.size());
    let scratch = Scratch::new(2 * size * block);
    let blocks = |first: usize, count: usize| -> Buffer {
        scratch.slice(first * block..(first + count) * block)
    };
    // Block `d` of the scratch is the one that travels distance `d`. The outgoing and incoming
    // messages follow those blocks.
    let (outgoing, incoming) = (size, size + size / 2);
    for distance in 1..size {
        blocks(distance, 1).copy_from(&send.get(wrap(rank + distance, size)));
    }
    for hop in doublings(size) {
        let runs = (hop..size)
            .step_by(2 * hop)
            .map(|first| (first, hop.min(size - first)));
        let mut count = 0;
        for (first, len) in runs.clone() {
            blocks(outgoing + count, len).copy_from(&blocks(first, len));
            count += len;
        }
        let (to, from) = (wrap(rank + hop, size), wrap(rank + size - hop, size));
        let (data, into) = (blocks(outgoing, count), blocks(incoming, count));
        send_receive(x, to, &data, from, &into).await;
        for (index, (first, len)) in runs.enumerate() {
            blocks(first, len).copy_from(&blocks(incoming + index * hop, len));
        }
    }
    for distance in 1..size {
        let from = wrap(rank + size - distance, size);
        receive.get(from).copy_from(&blocks(distance, 1));
    }
}

/// In place: in round `r`, the ranks whose sum is `r` swap blocks.
async fn swap(x: &impl Exchange, blocks: &Blocks) {
    let (rank, size) = (x.rank(), x.size());
    let scratch = Scratch::new(SWAP_SEGMENT.on(x).min(blocks.longest()));
    for round in 0..size {
        let peer = wrap(round + size - rank, size);
        let Some(block) = block_to_exchange(x, blocks, peer).filter(|_| peer != rank) else {
            continue;
        };
        for piece in pieces(block.len(), SWAP_SEGMENT.on(x)) {
            let (saved, piece) = (scratch.slice(0..piece.len()), block.slice(piece));
            saved.copy_from(&piece);
            send_receive(x, peer, &saved, peer, &piece).await;
        }
    }
}
