//! Collectives between the two groups of an intercommunicator (MPI 5.0, 6.2.2).

use oxmpi_datatype::Buffer;

use crate::across::{self, Levels, barrier, bcast, bcast_across, reduce};
use crate::exchange::{self, send_receive};
use crate::movement::{Pace, collect, distribute, pairwise, sparse};
use crate::reduction::{Vectors, scatter_shares};
use crate::scratch::Scratch;
use crate::tuning::{RELAY_MAX, ROOTED_TREE_RANKS};
use crate::{Blocks, Collective, Exchange, Hosts, Root};

/// The rank that communicates with the other group on behalf of its own.
const LEADER: usize = 0;

/// Performs this rank's part of a collective between two groups.
///
/// `local` reaches this rank's own group, which is on `hosts`. `remote` reaches the other: its size
/// is that group's, its rank is this rank's in its own, and its shared area is never used.
///
/// # Safety
/// As for [`run`](crate::run).
///
/// # Panics
/// On a scan or a form in place, which MPI does not define between groups.
#[allow(unsafe_code)]
pub async unsafe fn run_between<X: Exchange>(
    local: &X,
    hosts: &Hosts,
    remote: &X,
    collective: &Collective,
) {
    let circle = local.size().max(remote.size());
    let leads = local.rank() == LEADER;
    let local = &Levels::new(local, hosts);
    match collective {
        Collective::Barrier => {
            let nothing = Buffer::empty();
            barrier(local).await;
            if leads {
                send_receive(remote, LEADER, &nothing, LEADER, &nothing).await;
            }
            bcast(local, &nothing, LEADER, Pace::InStep).await;
        }
        Collective::Bcast { data, root } => match *root {
            Root::Here => exchange::send(remote, LEADER, data).await,
            Root::Beside => {}
            Root::Rank(root) => {
                let mut len = data.len();
                if leads {
                    let arrived = remote.wait_for_length(remote.receive(root, data)).await;
                    if arrived == 0 && len > 0 {
                        remote.misfit(root, arrived, len);
                    }
                    len = len.min(arrived);
                }
                bcast_across(local, &data.slice(0..len), LEADER).await;
            }
        },
        Collective::Gather {
            send,
            receive,
            root,
        } => match *root {
            Root::Here => match relayed(receive, remote.size()) {
                Some(all) => exchange::receive(remote, LEADER, all).await,
                None => collect(remote, None, |from| receive.get(from)).await,
            },
            Root::Beside => {}
            Root::Rank(root) => match parcel_for(local, receive, given(send)) {
                Some(parcel) => {
                    let blocks = parcel.blocks(given(send).len());
                    across::gather(local, send.as_ref(), &blocks, LEADER).await;
                    if leads {
                        exchange::send(remote, root, parcel.all()).await;
                    }
                }
                None => exchange::send(remote, root, given(send)).await,
            },
        },
        Collective::Scatter {
            send,
            receive,
            root,
        } => match *root {
            Root::Here => match relayed(send, remote.size()) {
                Some(all) => exchange::send(remote, LEADER, all).await,
                None => distribute(remote, None, |to| send.get(to)).await,
            },
            Root::Beside => {}
            Root::Rank(root) => match parcel_for(local, send, given(receive)) {
                Some(parcel) => {
                    if leads {
                        exchange::receive(remote, root, parcel.all()).await;
                    }
                    let blocks = parcel.blocks(given(receive).len());
                    across::scatter(local, &blocks, receive.as_ref(), LEADER).await;
                }
                None => exchange::receive(remote, root, given(receive)).await,
            },
        },
        Collective::Allgather {
            send: Some(send),
            receive: Blocks::Even { all, block },
        } if suits_relay(circle, send.len().max(*block)) => {
            let parcel = leaders_parcel(local, send.len());
            across::gather(local, Some(send), &parcel.blocks(send.len()), LEADER).await;
            if leads {
                send_receive(remote, LEADER, parcel.all(), LEADER, all).await;
            }
            bcast(local, all, LEADER, Pace::Free).await;
        }
        Collective::Allgather { send, receive } => {
            let outgoing = |_| given(send).clone();
            pairwise(remote, 0, circle, outgoing, |from| receive.get(from)).await;
        }
        Collective::Alltoall { send, receive } => {
            let outgoing = |to| given(send).get(to);
            pairwise(remote, 0, circle, outgoing, |from| receive.get(from)).await;
        }
        Collective::Reduce { reduction, root } => {
            let vectors = reduction.vectors();
            match *root {
                Root::Here => exchange::receive(remote, LEADER, &vectors.target()).await,
                Root::Beside => {}
                Root::Rank(root) => reduce_across(local, remote, vectors, Some(root)).await,
            }
        }
        Collective::Allreduce { reduction } => {
            let vectors = reduction.vectors();
            reduce_across(local, remote, vectors, None).await;
            bcast(local, &vectors.target(), LEADER, Pace::Free).await;
        }
        Collective::ReduceScatter { reduction, shares } => {
            let vectors = reduction.vectors();
            let spare = leads.then(|| vectors.spare());
            let total = spare.as_ref().map_or(vectors.output, |spare| spare.base);
            reduce_across(local, remote, vectors.writing(total), None).await;
            scatter_shares(&local.everyone, vectors.reading(total), shares.split()).await;
        }
        Collective::Sparse { sends, receives } => sparse(remote, sends, receives).await,
        Collective::Scan { .. } => panic!("there is no scan between groups"),
    }
}

fn given<T>(data: &Option<T>) -> &T {
    data.as_ref().expect("nothing is in place between groups")
}

/// Whether blocks are small and many enough to go through their group's leader.
fn suits_relay(ranks: usize, block: usize) -> bool {
    ranks >= ROOTED_TREE_RANKS && block <= RELAY_MAX
}

/// At a root, all its blocks, if they go through the other group's leader.
fn relayed(blocks: &Blocks, ranks: usize) -> Option<&Buffer> {
    match blocks {
        Blocks::Even { all, block } if suits_relay(ranks, *block) => Some(all),
        _ => None,
    }
}

/// A buffer that has room, on the group's leader, for a block from each member.
fn leaders_parcel(local: &Levels<'_, impl Exchange>, block: usize) -> Scratch {
    match local.everyone.rank() {
        LEADER => Scratch::new(local.everyone.size() * block),
        _ => Scratch::new(0),
    }
}

/// Such a parcel for blocks as long as `own`, if [`relayed`] tells the root to expect one.
fn parcel_for(
    local: &Levels<'_, impl Exchange>,
    at_root: &Blocks,
    own: &Buffer,
) -> Option<Scratch> {
    let even = matches!(at_root, Blocks::Even { .. });
    (even && suits_relay(local.everyone.size(), own.len()))
        .then(|| leaders_parcel(local, own.len()))
}

/// Reduces this group's inputs for a root in the other group. With no root, the two leaders
/// exchange their results, each receiving into its output.
async fn reduce_across<X: Exchange>(
    local: &Levels<'_, X>,
    remote: &X,
    vectors: Vectors<'_>,
    root: Option<usize>,
) {
    let spare = (local.everyone.rank() == LEADER).then(|| vectors.spare());
    let ours = spare
        .as_ref()
        .map_or(vectors, |spare| vectors.writing(spare.base));
    reduce(local, ours, LEADER, Pace::Free).await;
    if spare.is_some() {
        match root {
            Some(root) => exchange::send(remote, root, &ours.target()).await,
            None => send_receive(remote, LEADER, &ours.target(), LEADER, &vectors.target()).await,
        }
    }
}
