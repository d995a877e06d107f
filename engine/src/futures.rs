//! Having a Rust future woken when its request is done, or its message has arrived.

use std::task::Waker;

use oxmpi_ch3::Envelope;
use oxmpi_objects::state;
use oxmpi_process::Result;

use crate::background::futures::note_pending;
use crate::engine::HasEngine;
use crate::operation::Request;
use crate::request::Readiness;

pub use crate::background::futures::any_pending;

impl Request {
    /// Has `waker` woken once the request is not pending. One that was given before may be dropped.
    pub fn wake_when_done(self, waker: &Waker) -> Result<()> {
        let waker = waker.clone();
        let mut state = state::lock();
        let engine = state.engine()?;
        let spare = if self.readiness_in(engine)? == Readiness::Pending {
            self.report_end(engine, self)?;
            engine.followers.wakers.insert(self.0, waker)
        } else {
            let destination = self.destination(engine);
            engine.followers.add_unflushed(destination, waker)
        };
        drop(state);
        drop(spare);
        note_pending()
    }
}

/// Wakes a future when a message arrives, until this is dropped.
pub struct Arrival(u64);

impl Arrival {
    /// Has `waker` woken once a message that fits `pattern` has arrived.
    pub fn wake(pattern: Envelope, waker: &Waker) -> Result<Self> {
        let wish = (pattern, Some(waker.clone()));
        let mut state = state::lock();
        let followers = &mut state.engine()?.followers;
        followers.next_arrival += 1;
        followers.arrivals.insert(followers.next_arrival, wish);
        let arrival = Self(followers.next_arrival);
        drop(state);
        note_pending().map(|()| arrival)
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        let mut state = state::lock();
        let engine = state.running_engine();
        let wish = engine.and_then(|engine| engine.followers.arrivals.remove(&self.0));
        drop(state);
        drop(wish);
    }
}
