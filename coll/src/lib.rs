#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod across;
mod area;
mod between;
mod blocks;
mod collective;
mod exchange;
mod halving;
mod hosts;
mod movement;
mod reduction;
mod room;
mod scratch;
mod shape;
#[cfg(test)]
mod tests;
mod tuning;

pub use across::run_across;
pub use between::run_between;
pub use blocks::Blocks;
pub use collective::{Collective, Root, Shares};
pub use exchange::{Exchange, NoArea, SharedArea};
pub use hosts::{Hosts, needs_groups};
pub use oxmpi_datatype as datatype;
pub use reduction::{Operator, Reduction, UserFunction};
pub use tuning::USUAL_CORE_CACHE;

/// Whether a gather among this many ranks, `spread` over hosts or not, may relay blocks through
/// other ranks. If so, every rank must take part, and even blocks must all be sent with the same
/// length.
pub fn may_relay_gather(ranks: usize, spread: bool, oversubscribed: bool, even: bool) -> bool {
    match (spread, even) {
        (true, true) => across::may_relay(ranks),
        (true, false) => ranks >= tuning::UNEVEN_RELAY_RANKS,
        (false, _) => even && movement::may_relay(ranks, oversubscribed),
    }
}

/// Returns its argument. It exists so that an `async` block can take `#[inline(always)]`, which on
/// an `async fn` does not reach the code that is polled.
#[inline(always)]
pub fn inlined<F: Future>(block: F) -> F {
    block
}

/// Performs this rank's part of a collective within one group, on one host.
///
/// # Safety
/// Transfers in flight may point into memory that the future owns, so it must not be dropped until it
/// is ready or the exchange has ended them all. The collective's blocks and shares must fit its buffers.
///
/// # Panics
/// If a root is not a [`Root::Rank`], or blocks or shares are fewer than the ranks.
#[inline(always)]
#[allow(unsafe_code)]
pub unsafe fn run(exchange: &impl Exchange, collective: &Collective) -> impl Future<Output = ()> {
    inlined(
        #[inline(always)]
        async move {
            match collective {
                Collective::Barrier => movement::barrier(exchange).await,
                Collective::Bcast { data, root } => room::bcast(exchange, data, root.rank()).await,
                Collective::Gather {
                    send,
                    receive,
                    root,
                } => {
                    movement::gather(exchange, send.as_ref(), receive, root.rank()).await;
                }
                Collective::Scatter {
                    send,
                    receive,
                    root,
                } => {
                    room::scatter(exchange, send, receive.as_ref(), root.rank()).await;
                }
                Collective::Allgather { send, receive } => {
                    movement::allgather(exchange, send.as_ref(), receive).await;
                }
                Collective::Alltoall { send, receive } => {
                    movement::alltoall(exchange, send.as_ref(), receive).await;
                }
                Collective::Reduce { reduction, root } => {
                    reduction::reduce(exchange, reduction.vectors(), root.rank()).await;
                }
                Collective::Allreduce { reduction } => {
                    reduction::allreduce(exchange, reduction).await;
                }
                Collective::ReduceScatter { reduction, shares } => {
                    reduction::reduce_scatter(exchange, reduction.vectors(), shares.split()).await;
                }
                Collective::Scan {
                    reduction,
                    exclusive,
                } => {
                    reduction::scan(exchange, reduction.vectors(), *exclusive).await;
                }
                Collective::Sparse { sends, receives } => {
                    movement::sparse(exchange, sends, receives).await
                }
            }
        },
    )
}
