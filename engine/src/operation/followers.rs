//! The futures and buffers that wait for requests, when no call does.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

use oxmpi_ch3::Envelope;
use oxmpi_objects::group::Process;
use rustc_hash::FxHashMap;

/// The processes that a request's messages go to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Destination {
    Nobody,
    One(Process),
    /// The peer of the batch with this code, until that batch has left.
    Batch(u32),
    Any,
}

/// What is to happen when requests are done, by their indexes. An entry may outlast its request,
/// until the token is seen; that costs one needless wake-up.
#[derive(Default)]
pub(crate) struct Followers {
    pub(crate) wakers: FxHashMap<u32, Waker>,
    /// The futures that wait for a message with no receive. A waker is taken once its message is there.
    pub(crate) arrivals: BTreeMap<u64, (Envelope, Option<Waker>)>,
    pub(crate) next_arrival: u64,
    /// The futures of sends that are over, and have yet to leave this process. Several such requests
    /// may have one index.
    pub(crate) unflushed: Vec<(Destination, Waker)>,
    /// The wakers that the progress thread is to call next.
    pub(crate) due: Vec<Waker>,
    pub(crate) kept_values: FxHashMap<u32, Box<dyn Send>>,
}

impl Followers {
    pub(crate) fn has_futures(&self) -> bool {
        !(self.wakers.is_empty()
            && self.arrivals.is_empty()
            && self.unflushed.is_empty()
            && self.due.is_empty())
    }

    /// Gives `waker` back if one like it waits for this destination already.
    pub(crate) fn add_unflushed(
        &mut self,
        destination: Destination,
        waker: Waker,
    ) -> Option<Waker> {
        let is_same = |it: &(Destination, Waker)| it.0 == destination && it.1.will_wake(&waker);
        if self.unflushed.iter().any(is_same) {
            return Some(waker);
        }
        self.unflushed.push((destination, waker));
        None
    }
}

impl Drop for Followers {
    /// The futures that are still pending must learn that MPI has ended.
    fn drop(&mut self) {
        let pending = self.wakers.drain().map(|(_, waker)| waker);
        let arrivals = self.arrivals.values_mut().filter_map(|it| it.1.take());
        pending
            .chain(arrivals)
            .chain(self.unflushed.drain(..).map(|(_, waker)| waker))
            .chain(self.due.drain(..))
            .for_each(wake);
    }
}

pub(crate) fn wake(waker: Waker) {
    // The panic hook has reported the panic, and the other futures still need waking.
    let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
}
