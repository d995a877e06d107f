//! Puts arriving messages together, and runs their handlers.

use std::collections::VecDeque;
use std::ops::Range;

use oxmpi_transport::{Flow, Peer, Sink};
use rustc_hash::FxHashMap;

use super::message::{CREDIT, Draft, EXIT, Head, LONG, REPLY, REQUEST, Waiting};
use super::{Error, Exit, MAX_ARGUMENTS, MAX_UNANSWERED, Result};
use crate::statistics::Statistics;

/// Requests that got no reply are answered together, this many at a time.
const CREDIT_AFTER: u32 = MAX_UNANSWERED as u32 / 4;

type Handler<S> = Box<dyn FnMut(&mut S, Message<'_>, Token<'_>) + Send>;

/// A table of up to 256 handlers, which share a state of type `S`.
pub struct Handlers<S>(Vec<Option<Handler<S>>>);

impl<S> Default for Handlers<S> {
    fn default() -> Self {
        Self((0..=u8::MAX).map(|_| None).collect())
    }
}

impl<S> Handlers<S> {
    /// Puts `handler` at `index`, in place of any that was there.
    #[must_use]
    pub fn with(
        mut self,
        index: u8,
        handler: impl FnMut(&mut S, Message<'_>, Token<'_>) + Send + 'static,
    ) -> Self {
        self.0[usize::from(index)] = Some(Box::new(handler));
        self
    }
}

/// What a handler is given.
pub struct Message<'a> {
    arguments: &'a [u32],
    lent: &'a [u8],
    place: Option<Range<usize>>,
    segment: &'a mut [u8],
}

impl Message<'_> {
    /// The arguments.
    pub fn arguments(&self) -> &[u32] {
        self.arguments
    }

    /// The payload. That of a long message is in the segment, and stays there.
    pub fn payload(&self) -> &[u8] {
        self.place
            .clone()
            .map_or(self.lent, |place| &self.segment[place])
    }

    /// Where in the segment the payload of a long message starts.
    pub fn offset(&self) -> Option<usize> {
        self.place.as_ref().map(|place| place.start)
    }

    /// This rank's segment.
    pub fn segment(&self) -> &[u8] {
        self.segment
    }

    /// This rank's segment, to change.
    pub fn segment_mut(&mut self) -> &mut [u8] {
        self.segment
    }
}

/// Says where a message came from, and lets the handler of a request reply once.
pub struct Token<'a> {
    source: usize,
    may_reply: &'a mut bool,
    post: &'a mut Outgoing,
}

impl Token<'_> {
    /// The rank that sent the message.
    pub fn source(&self) -> usize {
        self.source
    }

    /// Replies with arguments alone.
    pub fn reply_short(self, handler: u8, arguments: &[u32]) -> Result<()> {
        self.reply(Draft::short(handler, arguments))
    }

    /// Replies with a payload that `handler` borrows.
    pub fn reply_medium(self, handler: u8, arguments: &[u32], payload: &[u8]) -> Result<()> {
        self.reply(Draft::medium(handler, arguments, payload))
    }

    /// Replies with a payload that lands at `offset` in the source's segment.
    pub fn reply_long(
        self,
        handler: u8,
        arguments: &[u32],
        payload: &[u8],
        offset: usize,
    ) -> Result<()> {
        self.reply(Draft::long(handler, arguments, payload, offset))
    }

    fn reply(self, draft: Draft<'_>) -> Result<()> {
        if !*self.may_reply {
            let cause = format!("cannot reply to a reply from rank {}", self.source);
            return Err(Error::Invalid(cause));
        }
        draft.check(self.source, &self.post.segments)?;
        *self.may_reply = false;
        self.post.count_sent(self.source, draft.head(REPLY));
        self.post.queue(self.source, REPLY, draft);
        Ok(())
    }
}

/// The sending state that handlers use: credits, and the replies that are waiting to go.
pub struct Outgoing {
    /// By rank: the length of its segment.
    pub segments: Vec<usize>,
    /// The ranks that share this one's memory, in rising order.
    pub node_ranks: Vec<Peer>,
    /// By rank: our requests that it has not answered.
    pub unanswered: Vec<u32>,
    /// By rank: its requests that got no reply, and no credit yet.
    pub owed: Vec<u32>,
    /// Replies and credits, which a handler cannot send at once. No queue is empty.
    pub backlog: FxHashMap<Peer, VecDeque<Waiting>>,
    pub statistics: Statistics,
}

impl Outgoing {
    fn queue(&mut self, to: Peer, kind: u8, draft: Draft<'_>) {
        let (queue, mut body) = (self.backlog.entry(to).or_default(), Vec::new());
        let rest = draft.start(&mut body);
        let sent = 0;
        let mut push = |head, body| queue.push_back(Waiting { head, body, sent });
        push(Some(draft.head(kind)), body);
        if !rest.is_empty() {
            push(None, rest.into());
        }
    }

    pub fn count_sent(&mut self, to: Peer, head: Head) {
        self.statistics.sent_within_host += u64::from(self.node_ranks.binary_search(&to).is_ok());
        let (counters, bytes) = head.counters(&mut self.statistics);
        counters.bytes_sent += bytes;
        counters.requests_sent += u64::from(head.kind == REQUEST);
        counters.replies_sent += u64::from(head.kind == REPLY);
    }

    fn count_received(&mut self, head: Head) {
        let (counters, bytes) = head.counters(&mut self.statistics);
        counters.bytes_received += bytes;
        counters.requests_received += u64::from(head.kind == REQUEST);
        counters.replies_received += u64::from(head.kind == REPLY);
    }

    /// Notes a request that got no reply, and gives credit once `enough` have.
    fn owe(&mut self, to: Peer, enough: u32) {
        self.owed[to] += 1;
        if self.owed[to] >= enough {
            let count = std::mem::take(&mut self.owed[to]);
            self.queue(to, CREDIT, Draft::short(0, &[count]));
        }
    }
}

/// A message whose payload is still arriving.
struct Partial {
    head: Head,
    arguments: [u32; MAX_ARGUMENTS],
    filled: usize,
    /// For a medium payload.
    buffer: Vec<u8>,
}

pub struct Dispatcher<S> {
    pub state: S,
    pub segment: Box<[u8]>,
    pub post: Outgoing,
    /// The request to end the job from the lowest rank that has made one, and how many barriers
    /// came before it.
    pub exit: Option<(Exit, u32)>,
    /// The first message that was dropped, of those not yet reported.
    pub first_error: Option<Error>,
    pub me: usize,
    handlers: Handlers<S>,
    partials: FxHashMap<Peer, Partial>,
}

impl<S> Dispatcher<S> {
    pub fn new(
        me: usize,
        segments: Vec<usize>,
        node_ranks: Vec<Peer>,
        handlers: Handlers<S>,
        state: S,
    ) -> Self {
        Self {
            state,
            segment: vec![0; segments[me]].into(),
            post: Outgoing {
                node_ranks,
                unanswered: vec![0; segments.len()],
                owed: vec![0; segments.len()],
                segments,
                backlog: FxHashMap::default(),
                statistics: Statistics {
                    endpoints: 1,
                    ..Statistics::default()
                },
            },
            exit: None,
            first_error: None,
            me,
            handlers,
            partials: FxHashMap::default(),
        }
    }

    /// Takes a message's first frame, unless it is malformed.
    fn begin(&mut self, from: Peer, head: &[u8], body: &[u8]) -> Option<()> {
        let head: Head = bytemuck::try_pod_read_unaligned(head).ok()?;
        head.is_sound(self.segment.len()).then_some(())?;
        let (given, payload) = body.split_at_checked(head.argument_bytes())?;
        let mut arguments = [0; MAX_ARGUMENTS];
        bytemuck::cast_slice_mut(&mut arguments)[..given.len()].copy_from_slice(given);
        if head.category != LONG && payload.len() as u64 == head.len {
            self.dispatch(from, head, &arguments, payload);
            return Some(());
        }
        let partial = Partial {
            head,
            arguments,
            filled: 0,
            buffer: Vec::new(),
        };
        self.partials.insert(from, partial);
        self.fill(from, payload)
    }

    /// Takes more of a payload, unless that is more than was announced.
    fn fill(&mut self, from: Peer, part: &[u8]) -> Option<()> {
        let Some(partial) = self.partials.get_mut(&from) else {
            return part.is_empty().then_some(());
        };
        let (head, start) = (partial.head, partial.filled);
        partial.filled = Some(start + part.len()).filter(|&filled| filled as u64 <= head.len)?;
        if head.category == LONG {
            self.segment[head.offset as usize + start..][..part.len()].copy_from_slice(part);
        } else {
            partial.buffer.reserve_exact(head.len as usize - start);
            partial.buffer.extend_from_slice(part);
        }
        if partial.filled as u64 == head.len {
            let whole = self.partials.remove(&from)?;
            self.dispatch(from, head, &whole.arguments, &whole.buffer);
        }
        Some(())
    }

    fn dispatch(&mut self, from: Peer, head: Head, arguments: &[u32; MAX_ARGUMENTS], lent: &[u8]) {
        let answered = match head.kind {
            REPLY => 1,
            CREDIT => arguments[0],
            _ => 0,
        };
        self.post.unanswered[from] = self.post.unanswered[from].saturating_sub(answered);
        if head.kind == EXIT {
            let status = arguments[0].cast_signed();
            self.note_exit(Exit { rank: from, status }, arguments[1]);
        }
        match head.kind {
            REQUEST | REPLY => self.handle(from, head, &arguments[..head.arguments.into()], lent),
            CREDIT => {}
            _ => self.post.owe(from, 1),
        }
    }

    pub fn note_exit(&mut self, exit: Exit, barriers: u32) {
        self.exit = self.exit.into_iter().chain([(exit, barriers)]).min();
    }

    fn handle(&mut self, from: Peer, head: Head, arguments: &[u32], lent: &[u8]) {
        self.post.count_received(head);
        let mut may_reply = head.kind == REQUEST;
        if let Some(handler) = &mut self.handlers.0[usize::from(head.handler)] {
            let place = (head.category == LONG)
                .then(|| head.offset as usize..(head.offset + head.len) as usize);
            let message = Message {
                arguments,
                lent,
                place,
                segment: &mut self.segment,
            };
            let token = Token {
                source: from,
                may_reply: &mut may_reply,
                post: &mut self.post,
            };
            handler(&mut self.state, message, token);
        } else {
            self.first_error.get_or_insert(Error::NoHandler {
                from,
                to: self.me,
                index: head.handler,
            });
        }
        if may_reply {
            self.post.owe(from, CREDIT_AFTER);
        }
    }
}

impl<S> Sink for Dispatcher<S> {
    fn deliver(&mut self, from: Peer, head: &[u8], body: &[u8]) -> Flow {
        let outcome = if head.is_empty() {
            self.fill(from, body)
        } else {
            self.begin(from, head, body)
        };
        if outcome.is_none() {
            let cause = format!("rank {from} sent rank {} a malformed message", self.me);
            self.first_error = Some(Error::Failed(cause.into()));
        }
        Flow::Continue
    }

    fn extend(&mut self, from: Peer, part: &[u8]) -> Flow {
        self.deliver(from, &[], part)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_frame_gets_past_the_lengths_that_were_announced(
            frames in vec((any::<bool>(), 0..6u8, 0..4u8, 0..18u8, prop_oneof![0..40u64, any::<u64>()], prop_oneof![0..120u64, Just(u64::MAX)], 0..90usize), 1..30),
        ) {
            let handlers = Handlers::default().with(0, |(), message, _| {
                assert!(message.arguments().len() <= MAX_ARGUMENTS);
                assert!(message.offset().unwrap_or(0) + message.payload().len() <= 100);
            });
            let mut dispatcher = Dispatcher::new(0, vec![100, 0], vec![0], handlers, ());
            for (has_head, kind, category, arguments, len, offset, body) in frames {
                let head = Head { len, offset, kind, category, handler: 0, arguments };
                dispatcher.deliver(1, if has_head { bytemuck::bytes_of(&head) } else { &[] }, &vec![1; body]);
                let is_refused = dispatcher.first_error.take().is_some();
                prop_assert!(is_refused || !has_head || head.is_sound(100));
            }
        }
    }
}
