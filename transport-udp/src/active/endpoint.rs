//! One rank's end of a job: sending requests, polling and waiting.

use std::time::{Duration, Instant};

use oxmpi_bootstrap::Bootstrap;
use oxmpi_transport::{Link, Peer, Sent};

use super::dispatch::{Dispatcher, Handlers};
use super::links::Links;
use super::message::{Draft, REQUEST};
use super::{Error, MAX_UNANSWERED, Options, Result};
use crate::statistics::Statistics;

/// A wait spins for the first of these, yields its core until the second, and then sleeps.
const PATIENCE: (Duration, Duration) = (Duration::from_micros(30), Duration::from_millis(2));

/// One rank's end of a job. Its handlers share a state of type `S`.
///
/// Messages from one rank to another are handled once each, in the order in which they were sent.
/// Handlers run only inside this type's methods, on the calling thread.
pub struct Endpoint<S> {
    /// A thread borrows it during a barrier, and keeps it if a link fails meanwhile.
    pub(super) launcher: Option<Box<dyn Bootstrap>>,
    /// How many of the launcher's barriers this rank has entered since it joined.
    pub(super) barriers: u32,
    pub(super) links: Links,
    pub(super) dispatcher: Dispatcher<S>,
    /// The rank to which a request has been partly sent. Nothing from the backlog may go to it
    /// until that is complete.
    interrupted: Option<Peer>,
    /// For the body of a request's first frame.
    scratch: Vec<u8>,
}

impl<S> Endpoint<S> {
    /// Joins the job. Every rank must call this.
    pub fn join(
        mut launcher: Box<dyn Bootstrap>,
        handlers: Handlers<S>,
        state: S,
        options: &Options,
    ) -> Result<Self> {
        let rank = launcher.rank();
        let (links, node_ranks, segments) = Links::connect(&mut *launcher, options)?;
        Ok(Self {
            launcher: Some(launcher),
            barriers: 0,
            links,
            dispatcher: Dispatcher::new(rank, segments, node_ranks, handlers, state),
            interrupted: None,
            scratch: Vec::new(),
        })
    }

    /// This process's place in the job, from 0.
    pub fn rank(&self) -> usize {
        self.dispatcher.me
    }

    /// How many ranks the job has.
    pub fn size(&self) -> usize {
        self.segment_lengths().len()
    }

    /// The length of each rank's segment.
    pub fn segment_lengths(&self) -> &[usize] {
        &self.dispatcher.post.segments
    }

    /// This rank's segment.
    pub fn segment(&self) -> &[u8] {
        &self.dispatcher.segment
    }

    /// This rank's segment, to change.
    pub fn segment_mut(&mut self) -> &mut [u8] {
        &mut self.dispatcher.segment
    }

    /// The handlers' state.
    pub fn state(&self) -> &S {
        &self.dispatcher.state
    }

    /// The handlers' state, to change.
    pub fn state_mut(&mut self) -> &mut S {
        &mut self.dispatcher.state
    }

    /// What this endpoint has done so far.
    pub fn statistics(&self) -> Statistics {
        let mut statistics = self.dispatcher.post.statistics;
        self.links.add_counts(&mut statistics);
        statistics
    }

    /// Has `handler` run on rank `to`, which may be this one. Like the other requests, it returns once
    /// the message is on its way, and polls if it must wait for room.
    pub fn request_short(&mut self, to: usize, handler: u8, arguments: &[u32]) -> Result<()> {
        self.request(to, Draft::short(handler, arguments))
    }

    /// Sends a request with a payload that `handler` borrows.
    pub fn request_medium(
        &mut self,
        to: usize,
        handler: u8,
        arguments: &[u32],
        payload: &[u8],
    ) -> Result<()> {
        self.request(to, Draft::medium(handler, arguments, payload))
    }

    /// Sends a request with a payload that lands at `offset` in the segment of rank `to`.
    pub fn request_long(
        &mut self,
        to: usize,
        handler: u8,
        arguments: &[u32],
        payload: &[u8],
        offset: usize,
    ) -> Result<()> {
        self.request(to, Draft::long(handler, arguments, payload, offset))
    }

    fn request(&mut self, to: usize, draft: Draft<'_>) -> Result<()> {
        draft.check(to, self.segment_lengths())?;
        self.check()?;
        self.send(to, REQUEST, draft)?;
        self.dispatcher.post.count_sent(to, draft.head(REQUEST));
        Ok(())
    }

    /// Sends a message that will be answered, by a reply or by credit.
    pub(super) fn send(&mut self, to: Peer, kind: u8, draft: Draft<'_>) -> Result<()> {
        let head = draft.head(kind);
        self.scratch.clear();
        let mut rest = draft.start(&mut self.scratch);
        self.serve_until(|this| {
            let (post, head) = (&this.dispatcher.post, bytemuck::bytes_of(&head));
            (post.unanswered[to] as usize) < MAX_UNANSWERED
                && !post.backlog.contains_key(&to)
                && try_send::<S>(&mut this.links, to, head, &this.scratch).is_some()
        })?;
        self.dispatcher.post.unanswered[to] += 1;
        self.interrupted = Some(to);
        self.serve_until(|this| {
            while !rest.is_empty()
                && let Some(len) = try_send::<S>(&mut this.links, to, &[], rest)
            {
                rest = &rest[len..];
            }
            rest.is_empty()
        })?;
        self.interrupted = None;
        self.send_backlog();
        Ok(())
    }

    /// Runs the handlers of some of the messages that have come, and says if anything had.
    ///
    /// Ranks of this host are served through shared memory. In a job that has no others there is no
    /// socket to look at, and control messages, such as [`Self::exit`]'s, come the same way.
    pub fn poll(&mut self) -> Result<bool> {
        if let Some(networks) = self.links.switch.networks() {
            networks.hurry();
        }
        let any = self.serve()?;
        self.check().map(|()| any)
    }

    /// Polls until the handlers' state satisfies `is_done`. A long wait sleeps.
    pub fn wait_until(&mut self, mut is_done: impl FnMut(&S) -> bool) -> Result<()> {
        self.serve_until(|Self { dispatcher, .. }| {
            dispatcher.exit.is_some()
                || dispatcher.first_error.is_some()
                || is_done(&dispatcher.state)
        })?;
        self.check()
    }

    /// Returns the error, if any, that the messages so far have caused.
    pub(super) fn check(&mut self) -> Result<()> {
        let exit = self.dispatcher.exit.map(|(exit, _)| Error::Exit(exit));
        let error = self.dispatcher.first_error.take().or(exit);
        error.map_or(Ok(()), Err)
    }

    fn serve(&mut self) -> Result<bool> {
        let any = self.links.switch.poll(&mut self.dispatcher)?;
        self.send_backlog();
        Ok(any)
    }

    fn send_backlog(&mut self) {
        let (backlog, links) = (&mut self.dispatcher.post.backlog, &mut self.links);
        if backlog.is_empty() {
            return;
        }
        backlog.retain(|&to, queue| {
            while let Some(frame) = queue.front_mut().filter(|_| self.interrupted != Some(to)) {
                let head = frame.head.as_ref().map_or(&[][..], bytemuck::bytes_of);
                let Some(len) = try_send::<S>(links, to, head, &frame.body[frame.sent..]) else {
                    break;
                };
                frame.sent += len;
                if frame.sent == frame.body.len() {
                    queue.pop_front();
                }
            }
            !queue.is_empty()
        });
        if let Some(networks) = links.switch.networks() {
            networks.flush();
        }
    }

    /// Serves the links until `is_done`. Only their failure ends the wait early.
    pub(super) fn serve_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) -> Result<()> {
        let mut idle_since = None;
        while !is_done(self) {
            if self.serve()? {
                idle_since = None;
                continue;
            }
            let idle = idle_since.get_or_insert_with(Instant::now).elapsed();
            if idle < PATIENCE.0 {
                std::hint::spin_loop();
            } else if idle < PATIENCE.1 {
                std::thread::yield_now();
            } else {
                let bell = self.links.bell.clone();
                let armed = bell.doorbell().arm();
                if !self.serve()? {
                    if is_done(self) {
                        break;
                    }
                    self.links.sleep(armed)?;
                }
            }
        }
        Ok(())
    }
}

/// How much of `body` went out in a frame, if one did.
fn try_send<S>(links: &mut Links, to: Peer, head: &[u8], body: &[u8]) -> Option<usize> {
    match Link::<Dispatcher<S>>::try_send(&mut links.switch, to, head, body) {
        Sent::Took(len) => Some(len),
        Sent::Busy => None,
    }
}
