//! One rank's end of the segment.

use std::sync::Arc;

use oxmpi_copy as copy;
use oxmpi_sys::memcheck;
use oxmpi_transport::{Fault, Fill, Flow, Link, MAX_HEAD, Peer, Sent, Sink};

use crate::atomic::Ordering;
use crate::forecast::{Prefetcher, SendHistory};
use crate::inbox;
use crate::pool::{Loan, Pool};
use crate::record::{self, Kind, MAX_INLINE, Record};
use crate::ring::{Consumer, Producer};
use crate::segment::{CHUNK, LINE, Mailbox, PAIR_RINGS, Ring, Segment};

/// Longer bodies go in a chunk, when one is free.
pub(crate) const INLINE_UP_TO: usize = 768;
/// After sending this many records through a peer's inbox, a sender asks for a pair ring.
const BUSY_AFTER: u32 = 16;
/// One poll takes at most this many records from a ring, so that no peer starves the others.
const RECORDS_PER_POLL: usize = 64;

const _: () = assert!(record::fits_one_line(MAX_HEAD, size_of::<Loan>()));

/// How records reach one peer.
enum Route {
    Inbox {
        records: u32,
    },
    Pair {
        ring: &'static Ring,
        producer: Producer,
    },
}

/// A pair ring of ours that a peer writes to.
struct Incoming {
    from: Peer,
    ring: &'static Ring,
    consumer: Consumer,
    forecast: Prefetcher,
}

/// One rank's link to every rank of its host, itself included.
pub struct ShmLink {
    /// Keeps every `'static` reference in here valid.
    counted: Arc<Segment>,
    segment: &'static Segment,
    me: Peer,
    own: &'static Mailbox,
    routes: Vec<(&'static Mailbox, Route)>,
    pool: Pool,
    inbox: Consumer,
    incoming: Vec<Incoming>,
    /// Which of `incoming` the next poll starts with.
    turn: usize,
    history: SendHistory,
    is_under_valgrind: bool,
}

impl ShmLink {
    pub(crate) fn new(segment: Arc<Segment>, me: Peer) -> Self {
        // SAFETY: the link keeps the segment alive, and gives out only its `Arc`.
        let kept = unsafe { segment.kept() };
        Self {
            routes: (0..segment.ranks())
                .map(|rank| (kept.mailbox(rank), Route::Inbox { records: 0 }))
                .collect(),
            own: kept.mailbox(me),
            segment: kept,
            counted: segment,
            me,
            pool: Pool::new(me),
            inbox: Consumer::default(),
            incoming: Vec::with_capacity(PAIR_RINGS),
            turn: 0,
            history: SendHistory::default(),
            is_under_valgrind: memcheck::is_running(),
        }
    }

    /// Says that a send is likely to follow within some tens of nanoseconds.
    #[inline(always)]
    pub fn expect_send(&self) {
        self.history.prepare_next();
    }

    /// The shared memory, for its doorbells and slot pairs.
    pub fn segment(&self) -> &Arc<Segment> {
        &self.counted
    }

    /// Writes a record of `lines` lines, if there is room. Only then is `body` called, and it must
    /// give `len` bytes.
    #[inline(always)]
    fn push<B: AsRef<[u8]>>(
        &mut self,
        to: Peer,
        (kind, head, len): (Kind, &[u8], usize),
        lines: u64,
        body: impl FnOnce(&Segment, &mut Pool) -> B,
    ) -> bool {
        let segment = self.segment;
        let &mut (mailbox, ref mut route) = &mut self.routes[to];
        let (ring, position, producer) = match route {
            Route::Pair { ring, producer } => {
                (*ring, producer.reserve(*ring, lines), Some(producer))
            }
            Route::Inbox { .. } => (&mailbox.inbox, inbox::claim(&mailbox.inbox, lines), None),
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
        if let Some(producer) = producer {
            producer.publish(ring, lines);
            self.history.note_sent(ring, position + lines, lines);
        } else if let Route::Inbox { records } = route {
            inbox::publish(ring, position, self.me);
            *records = records.wrapping_add(1);
            if records.is_multiple_of(BUSY_AFTER) {
                Self::ask_for_pair_ring(segment, self.me, to, route);
            }
        }
        mailbox.doorbell.ring();
        true
    }

    /// The peer reads the new ring only after the record that announces it, which keeps the order.
    #[cold]
    fn ask_for_pair_ring(segment: &'static Segment, me: Peer, to: Peer, route: &mut Route) {
        let mailbox = segment.mailbox(to);
        let granted = &mailbox.rings_granted;
        if granted.load(Ordering::Relaxed) as usize >= PAIR_RINGS {
            return;
        }
        let Some(position) = inbox::claim(&mailbox.inbox, 1) else {
            return;
        };
        let ring = (granted.fetch_add(1, Ordering::Relaxed) as usize).min(PAIR_RINGS);
        // SAFETY: this line was just claimed.
        unsafe {
            record::write(
                mailbox.inbox.record(position),
                Kind::Move,
                &[],
                &[ring as u8],
            )
        };
        inbox::publish(&mailbox.inbox, position, me);
        if let Some(ring) = segment.rings(to).get(ring) {
            let producer = Producer::default();
            *route = Route::Pair { ring, producer };
        }
    }

    #[inline(always)]
    fn send_inline(&mut self, to: Peer, head: &[u8], body: &[u8], lines: u64) -> Sent {
        if self.push(to, (Kind::Inline, head, body.len()), lines, |_, _| body) {
            Sent::Took(body.len())
        } else {
            Sent::Busy
        }
    }

    /// Whether a body would now travel inline or in a chunk, or must wait. It waits only for a
    /// chunk that `to` itself will return, so that other peers cannot hold it up.
    #[inline(always)]
    fn carrier(&mut self, to: Peer, len: usize) -> Option<Kind> {
        if len <= INLINE_UP_TO {
            Some(Kind::Inline)
        } else if self.pool.has_chunk(&self.own.return_words) {
            Some(Kind::Loaned)
        } else {
            (len <= MAX_INLINE || !self.pool.is_owed_by(to)).then_some(Kind::Inline)
        }
    }

    #[inline(never)]
    fn send_any(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        match self.carrier(to, body.len()) {
            None => return Sent::Busy,
            Some(Kind::Loaned) => {}
            Some(_) => {
                let body = &body[..body.len().min(MAX_INLINE)];
                return self.send_inline(to, head, body, record::lines(head.len(), body.len()));
            }
        }
        let (len, offset) = (body.len().min(CHUNK), body.as_ptr().addr() % LINE);
        // SAFETY: both have `len` bytes.
        let fill = |into: &mut [u8]| unsafe { copy::bytes(body.as_ptr(), into.as_mut_ptr(), len) };
        if self.send_loaned(to, head, (offset, len), fill) {
            Sent::Took(len)
        } else {
            Sent::Busy
        }
    }

    /// Sends a body in a chunk, of which one must be free. The body starts at `offset` in the
    /// chunk's first line.
    #[inline(always)]
    fn send_loaned(
        &mut self,
        to: Peer,
        head: &[u8],
        (offset, len): (usize, usize),
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        assert!(head.len() <= MAX_HEAD && offset < LINE && len <= CHUNK);
        let is_under_valgrind = self.is_under_valgrind;
        let lend = |segment: &Segment, pool: &mut Pool| -> [u8; size_of::<Loan>()] {
            let (chunk, return_word) = pool.lend(to, len);
            let start = segment.chunk(chunk).wrapping_add(offset);
            // SAFETY: we own the chunk until the record is published, and it has a line to spare.
            fill(unsafe { std::slice::from_raw_parts_mut(start, len) });
            if is_under_valgrind {
                memcheck::mark_defined(start, len);
            }
            bytemuck::cast(Loan {
                chunk,
                len: len as u16,
                offset: offset as u8,
                return_word,
            })
        };
        self.push(to, (Kind::Loaned, head, size_of::<Loan>()), 1, lend)
    }

    #[inline(never)]
    fn poll_inbox(&mut self, sink: &mut impl Sink) {
        let segment = self.segment;
        let ring = &self.own.inbox;
        for _ in 0..RECORDS_PER_POLL {
            let Some(from) = inbox::sender(ring, &self.inbox) else {
                break;
            };
            // SAFETY: `sender` saw it published, and it is released below.
            let record = unsafe { Record::read(ring.record(self.inbox.position())) };
            let mut flow = Flow::Continue;
            if record.kind != Kind::Move {
                flow = deliver(segment, &mut self.pool, from, record, sink);
            } else if let Some(ring) = segment.rings(self.me).get(usize::from(record.body[0])) {
                self.incoming.push(Incoming {
                    from,
                    ring,
                    consumer: Consumer::default(),
                    forecast: Prefetcher::default(),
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
    record: Record<'_>,
    sink: &mut impl Sink,
) -> Flow {
    if record.kind == Kind::Inline {
        sink.deliver(from, record.head, record.body)
    } else {
        deliver_loaned(segment, pool, from, record.head, record.body, sink)
    }
}

#[inline(never)]
fn deliver_loaned(
    segment: &Segment,
    pool: &mut Pool,
    from: Peer,
    head: &[u8],
    loan: &[u8],
    sink: &mut impl Sink,
) -> Flow {
    let loan: Loan = bytemuck::pod_read_unaligned(loan);
    let start = segment.chunk(loan.chunk).wrapping_add(loan.offset.into());
    // SAFETY: the sender filled these bytes before it published the record, and the chunk is now ours.
    let body = unsafe { std::slice::from_raw_parts(start, loan.len.into()) };
    // The sender is usually ahead, so prefetch the next record during the copy.
    copy::prepare_read(head.as_ptr().wrapping_add(LINE));
    let flow = sink.deliver(from, head, body);
    let lender = segment.mailbox(from);
    pool.repay(
        loan,
        &segment.mailbox(pool.owner()).return_words,
        &lender.return_words,
    );
    lender.doorbell.ring();
    flow
}

impl<S: Sink> Link<S> for ShmLink {
    #[inline(always)]
    fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        assert!(head.len() <= MAX_HEAD);
        // The first two arms are inlined, so the compiler leaves out what their records do not
        // need.
        match self.routes[to].1 {
            Route::Pair { .. } if record::fits_one_line(head.len(), body.len()) => {
                self.send_inline(to, head, body, 1)
            }
            Route::Pair { .. } if body.len() <= INLINE_UP_TO => {
                self.send_inline(to, head, body, record::lines(head.len(), body.len()))
            }
            _ => self.send_any(to, head, body),
        }
    }

    /// Packs straight into a chunk only if that is in this core's cache. Lines that another core
    /// holds are far slower to fill by plain stores than by a string move.
    #[inline(never)]
    fn try_fill(&mut self, to: Peer, head: &[u8], len: usize, fill: Fill<'_>) -> bool {
        len > INLINE_UP_TO && self.pool.has_warm(len) && self.send_loaned(to, head, (0, len), fill)
    }

    #[inline(always)]
    fn uncut(&self, _: Peer) -> usize {
        MAX_INLINE
    }

    fn has_room(&mut self, to: Peer, len: usize) -> bool {
        let lines = match self.carrier(to, len) {
            None => return false,
            Some(Kind::Loaned) => 1,
            Some(_) => record::lines(MAX_HEAD, len.min(MAX_INLINE)),
        };
        match &mut self.routes[to] {
            (_, Route::Pair { ring, producer }) => producer.reserve(*ring, lines),
            (mailbox, Route::Inbox { .. }) => inbox::vacancy(&mailbox.inbox, lines),
        }
        .is_some()
    }

    #[inline(always)]
    fn poll(&mut self, sink: &mut S) -> Result<bool, Fault> {
        let mut any = inbox::sender(&self.own.inbox, &self.inbox).is_some();
        // The pair rings are polled even after a pause, or a busy inbox would starve them.
        if any {
            self.poll_inbox(sink);
        }
        let count = self.incoming.len();
        for _ in 0..count {
            let incoming = &mut self.incoming[self.turn];
            self.turn = if self.turn + 1 == count {
                0
            } else {
                self.turn + 1
            };
            let (from, ring) = (incoming.from, incoming.ring);
            for _ in 0..RECORDS_PER_POLL {
                let position = incoming.consumer.position();
                incoming.forecast.watch(ring, position);
                if !incoming.consumer.is_ready(ring) {
                    break;
                }
                // SAFETY: `is_ready` saw it published, and it is released below.
                let record = unsafe { Record::read(ring.record(position)) };
                if record.kind == Kind::Loaned && sink.can_wait(record.head) {
                    break;
                }
                any = true;
                incoming
                    .forecast
                    .note(&record, (ring, position), &self.history);
                let flow = deliver(self.segment, &mut self.pool, from, record, sink);
                if incoming.consumer.release(ring, record.lines()) {
                    self.segment.doorbell(from).ring();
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
    fn a_body_is_filled_in_place_only_in_a_chunk_just_read() {
        struct Last(Vec<u8>);
        impl Sink for Last {
            fn deliver(&mut self, _: Peer, _: &[u8], body: &[u8]) -> Flow {
                self.0 = body.into();
                Flow::Continue
            }
            fn extend(&mut self, _: Peer, _: &[u8]) -> Flow {
                unreachable!("bodies come whole")
            }
        }
        let (mut link, mut last) = (ShmLink::in_process(1).unwrap().remove(0), Last(Vec::new()));
        let fill = |link: &mut _, len| Link::<Last>::try_fill(link, 0, &[], len, &|it| it.fill(7));
        assert!(!fill(&mut link, 3000));
        assert_eq!(
            Link::<Last>::try_send(&mut link, 0, &[], &[1; 3000]),
            Sent::Took(3000)
        );
        link.poll(&mut last).unwrap();
        assert!(!fill(&mut link, 3001) && fill(&mut link, 2000));
        link.poll(&mut last).unwrap();
        assert_eq!(last.0, [7; 2000]);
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
