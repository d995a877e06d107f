//! One rank's end of the segment.

use std::sync::Arc;

use oxmpi_sys::{copy, memcheck};
use oxmpi_transport::{Fault, Flow, Link, MAX_HEAD, Peer, Sent, Sink};

use crate::atomic::Ordering;
use crate::inbox;
use crate::pool::{Loan, Pool};
use crate::record::{self, Kind, MAX_INLINE, Record};
use crate::ring::{Consumer, Producer};
use crate::segment::{CHUNK, LINE, PAIR_RINGS, Ring, Segment};

/// Longer bodies go in a chunk, when one is free.
const INLINE_UP_TO: usize = 768;
/// A sender asks for a pair ring after this many records.
const BUSY_AFTER: u32 = 16;
/// How far ahead of its position a producer asks for lines, at most.
const PREFETCH_LINES: u64 = 8;
/// How far ahead both ends of a stream of short records do. Further, they take lines from each other.
const STREAM_LINES: u64 = 4;
/// A consumer takes this many such records for a stream.
const STREAM_AFTER: u32 = 2;
/// The longest record that a consumer waits for on all its lines.
const WATCHED_LINES: u64 = 8;
/// One poll takes at most this many records from a ring, so that no peer starves the others.
const RECORDS_PER_POLL: usize = 64;

/// How records reach one peer.
enum Route {
    Inbox { records: u32 },
    Pair { ring: usize, producer: Producer },
}

/// A pair ring of ours that a peer writes to.
struct Incoming {
    from: Peer,
    ring: usize,
    consumer: Consumer,
    /// How many lines of the next record to watch.
    watched: u64,
    /// How many records of one line have come in a row, since we last sent one.
    run: u32,
    /// The link's count of records sent, when the last one came in here.
    sent_then: u32,
}

/// One rank's link to every rank of its host, itself included.
pub struct ShmLink {
    segment: Arc<Segment>,
    me: Peer,
    routes: Vec<Route>,
    pool: Pool,
    inbox: Consumer,
    incoming: Vec<Incoming>,
    /// Which of `incoming` the next poll starts with.
    turn: usize,
    /// Records sent, wrapping.
    sent: u32,
    is_under_valgrind: bool,
}

impl ShmLink {
    pub(crate) fn new(segment: Arc<Segment>, me: Peer) -> Self {
        Self {
            routes: (0..segment.ranks())
                .map(|_| Route::Inbox { records: 0 })
                .collect(),
            segment,
            me,
            pool: Pool::new(me),
            inbox: Consumer::default(),
            incoming: Vec::with_capacity(PAIR_RINGS),
            turn: 0,
            sent: 0,
            is_under_valgrind: memcheck::is_running(),
        }
    }

    /// The shared memory, for its doorbells and seats.
    pub fn segment(&self) -> &Arc<Segment> {
        &self.segment
    }

    /// Writes one record, if there is room. `body` is asked for only then, and gives `len` bytes.
    #[inline(always)]
    fn push<B: AsRef<[u8]>>(
        &mut self,
        to: Peer,
        (kind, head, len): (Kind, &[u8], usize),
        body: impl FnOnce(&Segment, &mut Pool) -> B,
    ) -> bool {
        let segment = &*self.segment;
        let share = segment.share(to);
        let lines = record::lines(head.len(), len);
        let route = &mut self.routes[to];
        let (ring, position) = match route {
            Route::Pair { ring, producer } => {
                let ring = &share.rings[*ring % PAIR_RINGS];
                (ring, producer.reserve(ring, lines))
            }
            Route::Inbox { .. } => (&share.inbox, inbox::claim(&share.inbox, lines)),
        };
        let Some(position) = position else {
            return false;
        };
        let body = body(segment, &mut self.pool);
        // SAFETY: these lines were just reserved or claimed.
        unsafe { record::write(ring.record(position), kind, head, &body.as_ref()[..len]) };
        if self.is_under_valgrind {
            memcheck::mark_defined(ring.record(position), lines as usize * LINE);
        }
        match route {
            Route::Pair { producer, .. } => {
                producer.publish(ring, lines);
                let ahead = lines.clamp(STREAM_LINES, PREFETCH_LINES);
                for line in 0..lines.min(ahead) {
                    copy::prepare_write(ring.record(position + lines + ahead - line));
                }
            }
            Route::Inbox { records } => {
                inbox::publish(ring, position, self.me);
                *records = records.wrapping_add(1);
                if records.is_multiple_of(BUSY_AFTER) {
                    Self::ask_for_pair_ring(segment, self.me, to, route);
                }
            }
        }
        self.sent = self.sent.wrapping_add(1);
        share.doorbell.0.ring();
        true
    }

    /// The peer reads the new ring only after the record that announces it, which keeps the order.
    #[cold]
    fn ask_for_pair_ring(segment: &Segment, me: Peer, to: Peer, route: &mut Route) {
        let share = segment.share(to);
        let granted = &share.rings_granted.0;
        if granted.load(Ordering::Relaxed) as usize >= PAIR_RINGS {
            return;
        }
        let Some(position) = inbox::claim(&share.inbox, 1) else {
            return;
        };
        let ring = (granted.fetch_add(1, Ordering::Relaxed) as usize).min(PAIR_RINGS);
        // SAFETY: this line was just claimed.
        unsafe { record::write(share.inbox.record(position), Kind::Move, &[], &[ring as u8]) };
        inbox::publish(&share.inbox, position, me);
        if ring < PAIR_RINGS {
            let producer = Producer::default();
            *route = Route::Pair { ring, producer };
        }
    }

    #[inline(always)]
    fn send_inline(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        if self.push(to, (Kind::Inline, head, body.len()), |_, _| body) {
            Sent::Took(body.len())
        } else {
            Sent::Busy
        }
    }

    /// How a long body would travel now. Chunks held by other peers must not hold this one up.
    fn carrier(&mut self, to: Peer, len: usize) -> Option<Kind> {
        if self.pool.has_chunk(&self.segment.share(self.me).tickets.0) {
            Some(Kind::Loaned)
        } else {
            (len <= MAX_INLINE || !self.pool.is_owed_by(to)).then_some(Kind::Inline)
        }
    }

    #[inline(never)]
    fn send_long(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        match self.carrier(to, body.len()) {
            None => return Sent::Busy,
            Some(Kind::Loaned) => {}
            Some(_) => return self.send_inline(to, head, &body[..body.len().min(MAX_INLINE)]),
        }
        let (len, is_under_valgrind) = (body.len().min(CHUNK), self.is_under_valgrind);
        let fill = |segment: &Segment, pool: &mut Pool| -> [u8; size_of::<Loan>()] {
            let (chunk, ticket) = pool.lend(to, len);
            let offset = body.as_ptr().addr() % LINE;
            let start = segment.chunk(chunk).wrapping_add(offset);
            // SAFETY: we own the chunk until the record is published, and it has a line to spare.
            unsafe { copy::bytes(body.as_ptr(), start, len) };
            if is_under_valgrind {
                memcheck::mark_defined(start, len);
            }
            bytemuck::cast(Loan {
                chunk,
                len: len as u16,
                offset: offset as u8,
                ticket,
            })
        };
        if self.push(to, (Kind::Loaned, head, size_of::<Loan>()), fill) {
            Sent::Took(len)
        } else {
            Sent::Busy
        }
    }

    #[inline(never)]
    fn poll_inbox(&mut self, sink: &mut impl Sink) {
        let segment = &*self.segment;
        let ring = &segment.share(self.me).inbox;
        for _ in 0..RECORDS_PER_POLL {
            let Some(from) = inbox::sender(ring, &self.inbox) else {
                break;
            };
            // SAFETY: `sender` saw it published, and it is released below.
            let record = unsafe { Record::read(ring.record(self.inbox.position())) };
            let mut flow = Flow::Continue;
            if record.kind != Kind::Move {
                flow = deliver(segment, &mut self.pool, from, &record, sink);
            } else if usize::from(record.body[0]) < PAIR_RINGS {
                self.incoming.push(Incoming {
                    from,
                    ring: record.body[0].into(),
                    consumer: Consumer::default(),
                    watched: 1,
                    run: 0,
                    sent_then: 0,
                });
            }
            if inbox::release(ring, &mut self.inbox, record.lines()) {
                (0..segment.ranks()).for_each(|rank| segment.doorbell(rank).ring());
            }
            if flow == Flow::Pause {
                break;
            }
        }
    }
}

#[inline(always)]
fn deliver(
    segment: &Segment,
    pool: &mut Pool,
    from: Peer,
    record: &Record<'_>,
    sink: &mut impl Sink,
) -> Flow {
    if record.kind == Kind::Inline {
        sink.deliver(from, record.head, record.body)
    } else {
        deliver_loaned(segment, pool, from, record, sink)
    }
}

#[inline(never)]
fn deliver_loaned(
    segment: &Segment,
    pool: &mut Pool,
    from: Peer,
    record: &Record<'_>,
    sink: &mut impl Sink,
) -> Flow {
    let loan = record.loan();
    let start = segment.chunk(loan.chunk).wrapping_add(loan.offset.into());
    // SAFETY: the sender filled these bytes before it published the record, and the chunk is now ours.
    let body = unsafe { std::slice::from_raw_parts(start, loan.len.into()) };
    // The sender is usually ahead, so the next record can travel during the copy.
    copy::prepare_read(record.head.as_ptr().wrapping_add(LINE));
    let flow = sink.deliver(from, record.head, body);
    let lender = segment.share(from);
    pool.repay(
        loan,
        &segment.share(pool.owner()).tickets.0,
        &lender.tickets.0,
    );
    lender.doorbell.0.ring();
    flow
}

impl<S: Sink> Link<S> for ShmLink {
    #[inline(always)]
    fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        assert!(head.len() <= MAX_HEAD);
        if body.len() <= INLINE_UP_TO {
            self.send_inline(to, head, body)
        } else {
            self.send_long(to, head, body)
        }
    }

    fn has_room(&mut self, to: Peer, len: usize) -> bool {
        let carrier = if len <= INLINE_UP_TO {
            Some(Kind::Inline)
        } else {
            self.carrier(to, len)
        };
        let lines = match carrier {
            None => return false,
            Some(Kind::Loaned) => 1,
            Some(_) => record::lines(MAX_HEAD, len.min(MAX_INLINE)),
        };
        let share = self.segment.share(to);
        match &mut self.routes[to] {
            Route::Pair { ring, producer } => producer.reserve(&share.rings[*ring], lines),
            Route::Inbox { .. } => inbox::vacancy(&share.inbox, lines),
        }
        .is_some()
    }

    #[inline(always)]
    fn poll(&mut self, sink: &mut S) -> Result<bool, Fault> {
        let mut any = inbox::sender(&self.segment.share(self.me).inbox, &self.inbox).is_some();
        // The pair rings are polled even after a pause, or a busy inbox would starve them.
        if any {
            self.poll_inbox(sink);
        }
        let segment = &*self.segment;
        let rings = &segment.share(self.me).rings;
        let count = self.incoming.len();
        for _ in 0..count {
            let Incoming {
                from,
                ring,
                consumer,
                watched,
                run,
                sent_then,
            } = &mut self.incoming[self.turn];
            self.turn = if self.turn + 1 == count {
                0
            } else {
                self.turn + 1
            };
            let ring: &Ring = &rings[*ring % PAIR_RINGS];
            for _ in 0..RECORDS_PER_POLL {
                for line in 1..*watched {
                    copy::prepare_read(ring.record(consumer.position() + line));
                }
                if !consumer.is_ready(ring) {
                    break;
                }
                // SAFETY: `is_ready` saw it published, and it is released below.
                let record = unsafe { Record::read(ring.record(consumer.position())) };
                if record.kind == Kind::Loaned && sink.can_wait(record.head) {
                    break;
                }
                any = true;
                // In a dialogue, the next record is likely as long as this one, and watching all its
                // lines fetches them together. In a stream that would only take them from the sender.
                let is_dialogue = std::mem::replace(sent_then, self.sent) != self.sent;
                *watched = Some(record.lines())
                    .filter(|&lines| is_dialogue && lines <= WATCHED_LINES)
                    .unwrap_or(1);
                let is_stream = !is_dialogue && record.kind == Kind::Inline && record.lines() == 1;
                *run = if is_stream { run.saturating_add(1) } else { 0 };
                if *run >= STREAM_AFTER {
                    // Each record says where the next starts, so their misses would come one by one.
                    let first = if *run == STREAM_AFTER {
                        2
                    } else {
                        STREAM_LINES
                    };
                    for line in first..=STREAM_LINES {
                        copy::prepare_read(ring.record(consumer.position() + line));
                    }
                }
                let flow = deliver(segment, &mut self.pool, *from, &record, sink);
                if consumer.release(ring, record.lines()) {
                    segment.doorbell(*from).ring();
                }
                if flow == Flow::Pause {
                    return Ok(true);
                }
            }
        }
        Ok(any)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use oxmpi_transport::Discard;
    use oxmpi_transport_testkit::conform;

    use super::*;

    #[test]
    fn conforms_alone_and_in_pairs() {
        for (seed, ranks) in [1, 2, 2, 3].into_iter().enumerate() {
            conform(ShmLink::in_process(ranks).unwrap(), seed as u64);
        }
    }

    #[test]
    fn conforms_with_more_peers_than_pair_rings() {
        conform(ShmLink::in_process(PAIR_RINGS + 2).unwrap(), 7);
    }

    #[test]
    fn a_peer_that_holds_every_chunk_does_not_block_the_others() {
        let mut links = ShmLink::in_process(3).unwrap();
        let body = vec![0; CHUNK];
        let mut send = |to| Link::<Discard>::try_send(&mut links[0], to, &[], &body);
        while send(1) != Sent::Busy {}
        assert_eq!(send(2), Sent::Took(MAX_INLINE));
    }
}
