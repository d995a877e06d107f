//! Counts the transfers to one target that are under way.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Poll, Waker};

use oxmpi_runtime::Result;
use oxmpi_runtime::request::service;
use parking_lot::Mutex;

/// Transfers are numbered as they start, and may end in any order. A *mark* is a count of started
/// transfers. A wait for a mark is therefore not prolonged by what other threads start later.
#[derive(Default)]
pub(crate) struct Ledger {
    started: AtomicU64,
    /// Every transfer with a lower number has ended.
    settled: AtomicU64,
    rest: Mutex<Rest>,
}

#[derive(Default)]
struct Rest {
    ended_early: BTreeSet<u64>,
    /// In the order of their marks.
    waiting: VecDeque<(u64, Waker)>,
}

impl Ledger {
    /// The number of a new transfer.
    pub fn start(&self) -> u64 {
        self.started.fetch_add(1, Ordering::Relaxed)
    }

    /// The mark that covers every transfer so far.
    #[inline]
    pub fn mark(&self) -> u64 {
        self.started.load(Ordering::Relaxed)
    }

    /// The highest mark that has been reached.
    #[inline]
    pub fn settled(&self) -> u64 {
        self.settled.load(Ordering::Acquire)
    }

    /// Notes the end of a transfer, from the service that awaited it.
    pub fn end(&self, number: u64) {
        let mut rest = self.rest.lock();
        let mut settled = self.settled();
        if number != settled {
            rest.ended_early.insert(number);
            return;
        }
        settled += 1;
        while rest.ended_early.remove(&settled) {
            settled += 1;
        }
        self.settled.store(settled, Ordering::Release);
        while let Some((_, waker)) = rest.waiting.pop_front_if(|(mark, _)| *mark <= settled) {
            waker.wake();
        }
        drop(rest);
        service::wake_own_threads();
    }

    #[inline]
    pub fn wait(&self, mark: u64) -> Result<()> {
        if self.settled() >= mark {
            return Ok(());
        }
        service::wait_until(|| self.settled() >= mark)
    }

    /// As [`Self::wait`], inside a service.
    pub async fn reach(&self, mark: u64) {
        std::future::poll_fn(|context| {
            let waiting = &mut self.rest.lock().waiting;
            if self.settled() >= mark {
                return Poll::Ready(());
            }
            let place = waiting.partition_point(|(other, _)| *other <= mark);
            waiting.insert(place, (mark, context.waker().clone()));
            Poll::Pending
        })
        .await;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::wire::tests::seeded())]

        #[test]
        fn the_settled_mark_stops_at_the_first_transfer_that_has_not_ended(
            order in Just(Vec::from_iter(0..20_u64)).prop_shuffle(),
        ) {
            let ledger = Ledger::default();
            prop_assert!((0..20).all(|number| ledger.start() == number));
            for (done, &number) in order.iter().enumerate() {
                ledger.end(number);
                let first = order[done + 1..].iter().min().copied();
                prop_assert_eq!(ledger.settled(), first.unwrap_or(ledger.mark()));
            }
        }
    }
}
