//! Collectives between the two groups of an intercommunicator (MPI 5.0, 6.2.2).

use oxmpi_datatype::Buffer;

use crate::exchange::{self, send_receive};
use crate::movement::{barrier, bcast, collect, distribute, pairwise, sparse};
use crate::reduction::{Vectors, reduce, scatter_shares};
use crate::{Collective, Exchange, Root};

/// The rank that speaks for its group.
const LEADER: usize = 0;

/// Performs this rank's part of a collective between two groups.
///
/// `local` reaches this rank's own group. `remote` reaches the other: its size is that group's,
/// its rank is this rank's in its own, and its board is never used.
///
/// # Panics
/// On a scan or a form in place, which MPI does not define between groups.
pub async fn run_between<X: Exchange>(local: &X, remote: &X, collective: &Collective) {
    let circle = local.size().max(remote.size());
    let leads = local.rank() == LEADER;
    match collective {
        Collective::Barrier => {
            let nothing = Buffer::empty();
            barrier(local).await;
            if leads {
                send_receive(remote, LEADER, &nothing, LEADER, &nothing).await;
            }
            bcast(local, &nothing, LEADER).await;
        }
        Collective::Bcast { data, root } => match *root {
            Root::Here => exchange::send(remote, LEADER, data).await,
            Root::Beside => {}
            Root::Rank(root) => {
                if leads {
                    exchange::receive(remote, root, data).await;
                }
                bcast(local, data, LEADER).await;
            }
        },
        Collective::Gather {
            send,
            receive,
            root,
        } => match *root {
            Root::Here => collect(remote, None, |from| receive.get(from)).await,
            Root::Beside => {}
            Root::Rank(root) => exchange::send(remote, root, given(send)).await,
        },
        Collective::Scatter {
            send,
            receive,
            root,
        } => match *root {
            Root::Here => distribute(remote, None, |to| send.get(to)).await,
            Root::Beside => {}
            Root::Rank(root) => exchange::receive(remote, root, given(receive)).await,
        },
        Collective::Allgather { send, receive } => {
            pairwise(
                remote,
                0,
                circle,
                |_| given(send).clone(),
                |from| receive.get(from),
            )
            .await;
        }
        Collective::Alltoall { send, receive } => {
            pairwise(
                remote,
                0,
                circle,
                |to| given(send).get(to),
                |from| receive.get(from),
            )
            .await;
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
            bcast(local, &vectors.target(), LEADER).await;
        }
        Collective::ReduceScatter { reduction, shares } => {
            let vectors = reduction.vectors();
            let spare = leads.then(|| vectors.spare());
            let total = spare.as_ref().map_or(vectors.output, |spare| spare.base);
            reduce_across(local, remote, vectors.writing(total), None).await;
            scatter_shares(local, vectors.reading(total), shares.split()).await;
        }
        Collective::Sparse { sends, receives } => sparse(remote, sends, receives).await,
        Collective::Scan { .. } => panic!("there is no scan between groups"),
    }
}

fn given<T>(data: &Option<T>) -> &T {
    data.as_ref().expect("nothing is in place between groups")
}

/// Reduces this group's inputs for a remote root. With none, the leaders trade their results,
/// each into its output.
async fn reduce_across<X: Exchange>(
    local: &X,
    remote: &X,
    vectors: Vectors<'_>,
    root: Option<usize>,
) {
    let spare = (local.rank() == LEADER).then(|| vectors.spare());
    let ours = spare
        .as_ref()
        .map_or(vectors, |spare| vectors.writing(spare.base));
    reduce(local, ours, LEADER).await;
    if spare.is_some() {
        match root {
            Some(root) => exchange::send(remote, root, &ours.target()).await,
            None => send_receive(remote, LEADER, &ours.target(), LEADER, &vectors.target()).await,
        }
    }
}
