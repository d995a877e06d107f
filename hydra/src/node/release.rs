//! The end of a successful job: what the ranks left running goes on without the node.

use std::time::{Duration, Instant};

use super::Node;
use crate::relay::{self, Role};

/// How long after a successful job the node itself passes on what the ranks' children print.
pub const RELEASE_DELAY: Duration = Duration::from_secs(5);

impl Node {
    /// Releases the ranks' children once the job has succeeded, the proxies below have done the
    /// same, and either the ranks' pipes have closed or the delay has passed.
    pub(super) fn release_if_due(&mut self, now: Instant) {
        let (is_quiet, is_last) = (self.ranks.len() == 0, self.branches.are_closed());
        let is_due = |at: &mut Instant| is_last && (is_quiet || *at <= now);
        if self.release_at.take_if(is_due).is_none() {
            return;
        }
        for key in self.ranks.keys() {
            self.drain_output(key);
        }
        let (pipes, below) = (
            self.ranks.release().into_iter(),
            self.branches.relays.drain(..),
        );
        let pipes = pipes.map(|(stream, pipe)| (Role::Pipe(stream), pipe.into()));
        let below = below.map(|socket| (Role::Below, socket.into()));
        let mut descriptors: Vec<_> = pipes.chain(below).collect();
        if descriptors.is_empty() {
            return;
        }
        for (_, descriptor) in &descriptors {
            // The relay keeps a copy open, so closing ours would not remove it from the poller.
            let _ = self.poller.forget(descriptor);
        }
        if let Some(socket) = self.parent.take() {
            descriptors.push((Role::Above, socket.into()));
        }
        match relay::start(descriptors) {
            Ok(relay) => self.relay = Some(relay),
            Err(error) => self.note(format!(
                "warning: the processes that ranks left running on {} will get SIGPIPE if they print, \
                 since no process could be started to read their output: {error:#}",
                self.details.name
            )),
        }
    }
}
