#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod across;
mod between;
mod board;
mod collective;
mod exchange;
mod hosts;
mod movement;
mod reduction;
mod scratch;
mod shape;
#[cfg(test)]
mod tests;
mod tuning;

pub use across::run_across;
pub use between::run_between;
pub use collective::{Blocks, Collective, Root, Shares};
pub use exchange::{Board, Exchange, NoBoard};
pub use hosts::Hosts;
pub use reduction::{Operator, Reduction, UserFunction};
pub use tuning::USUAL_CORE_CACHE;

/// Gives an `async` block a place for `#[inline(always)]`. On an `async fn`, that attribute does not
/// reach the code that is polled.
#[inline(always)]
pub fn inlined<F: Future>(block: F) -> F {
    block
}

/// Performs this rank's part of a collective within one group, on one host.
///
/// Poll the future to its end: transfers in flight may point into memory that it owns.
///
/// # Panics
/// If a root is not a [`Root::Rank`], or blocks or shares are fewer than the ranks.
#[inline(always)]
pub fn run(exchange: &impl Exchange, collective: &Collective) -> impl Future<Output = ()> {
    inlined(
        #[inline(always)]
        async move {
            match collective {
                Collective::Barrier => movement::barrier(exchange).await,
                Collective::Bcast { data, root } => {
                    movement::bcast(exchange, data, root.rank()).await
                }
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
                    movement::scatter(exchange, send, receive.as_ref(), root.rank()).await;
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
