//! One rank's end of the segment.

mod leasing;

use std::sync::Arc;

use oxmpi_copy as copy;
use oxmpi_sys::memcheck;
use oxmpi_transport::{Fault, Fill, Flow, Link, MAX_HEAD, Peer, Sent, Sink};

use crate::atomic::Ordering;
use crate::forecast::{Prefetcher, SendHistory};
use crate::lease::InboxUse;
use crate::pool::{Loan, Pool};
use crate::record::{self, Kind, MAX_INLINE, Record};
use crate::ring::{Consumer, Producer};
use crate::segment::{CHUNK, LINE, Mailbox, PAIR_RINGS, Ring, Segment};
use crate::{coherence, inbox};

/// Longer bodies go in a chunk, when one is free.
pub(crate) const INLINE_UP_TO: usize = 768;
/// One poll takes at most this many records from a ring, so that no peer starves the others.
const RECORDS_PER_POLL: usize = 64;

const _: () = assert!(record::fits_one_line(MAX_HEAD, size_of::<Loan>()));

/// How records reach one peer.
enum Route {
    Inbox(InboxUse),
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
    lease: leasing::Lease,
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
    /// How many of them have been recalled.
    recalled: usize,
    /// The inbox's position at the last review of them.
    reviewed_at: u64,
    history: SendHistory,
    is_under_valgrind: bool,
}

impl ShmLink {
    pub(crate) fn new(segment: Arc<Segment>, me: Peer) -> Self {
        // SAFETY: the link keeps the segment alive, and gives out only its `Arc`.
        let kept = unsafe { segment.kept() };
        Self {
            routes: (0..segment.ranks())
                .map(|rank| (kept.mailbox(rank), Route::Inbox(InboxUse::default())))
                .collect(),
            own: kept.mailbox(me),
            segment: kept,
            counted: segment,
            me,
            pool: Pool::new(me, kept.chunks_per_rank()),
            inbox: Consumer::default(),
            incoming: Vec::with_capacity(PAIR_RINGS),
            turn: 0,
            recalled: 0,
            reviewed_at: 0,
            history: SendHistory::default(),
            is_under_valgrind: memcheck::is_running(),
        }
    }

    /// Says that a send is likely to follow within some tens of nanoseconds.
    #[inline(always)]
    pub fn expect_send(&self) {
        self.history.prepare_next();
    }

    /// Says where this rank runs. Ranks that are on one NUMA node must give the same number.
    pub fn set_numa_node(&self, node: u32) {
        self.own.numa_node.store(node, Ordering::Relaxed);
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
            Route::Inbox(_) => (&mailbox.inbox, inbox::claim(&mailbox.inbox, lines), None),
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
        } else if let Route::Inbox(recent) = route {
            inbox::publish(ring, position, self.me);
            // Longer bodies are here only for want of a chunk, and would make any sender look busy.
            if len <= INLINE_UP_TO && recent.is_busy_after(position, lines) {
                leasing::take_pair_ring(segment, self.me, to, route);
            }
        }
        mailbox.doorbell.ring();
        true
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
        } else if self.pool.has_chunk(self.segment) {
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
            coherence::note_write(start, len);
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
            if self.recalled > 0 && self.has_earlier_records_from(from) {
                break;
            }
            // SAFETY: `sender` saw it published, and it is released below.
            let record = unsafe { Record::read(ring.record(self.inbox.position())) };
            let mut flow = Flow::Continue;
            match record.kind {
                Kind::Move => self.add_pair_ring(from, record.body),
                Kind::Recall => self.leave_pair_ring(from),
                _ => flow = deliver(segment, &mut self.pool, from, record, sink),
            }
            if inbox::release(ring, &mut self.inbox, record.lines()) {
                (0..segment.ranks()).for_each(|rank| segment.doorbell(rank).ring());
            }
            if flow == Flow::Pause {
                break;
            }
        }
        self.review_pair_rings();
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
    coherence::note_read(start, body.len());
    // The sender is usually ahead, so prefetch the next record during the copy.
    copy::prepare_read(head.as_ptr().wrapping_add(LINE));
    let flow = sink.deliver(from, head, body);
    let (lender, own) = (segment.mailbox(from), segment.mailbox(pool.owner()));
    match lender.numa_node.load(Ordering::Relaxed) == own.numa_node.load(Ordering::Relaxed) {
        true => pool.repay(from, loan, segment),
        false => pool.give_back(from, loan, segment),
    }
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
            (mailbox, Route::Inbox(_)) => inbox::vacancy(&mailbox.inbox, lines),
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

    /// Checks that each sender's frames count up from 0.
    #[derive(Default)]
    struct InOrder(std::collections::BTreeMap<Peer, u32>);

    impl Sink for InOrder {
        fn deliver(&mut self, from: Peer, head: &[u8], _: &[u8]) -> Flow {
            let next = self.0.entry(from).or_default();
            assert_eq!(head, next.to_ne_bytes(), "from {from}");
            *next += 1;
            // Pauses leave records in a ring while later ones reach the inbox.
            [Flow::Continue, Flow::Pause][usize::from(next.is_multiple_of(3))]
        }
        fn extend(&mut self, _: Peer, _: &[u8]) -> Flow {
            unreachable!("bodies come whole")
        }
    }

    #[test]
    fn pair_rings_follow_the_busy_senders_and_keep_the_order() {
        const RANKS: usize = 2 * PAIR_RINGS + 1;
        let (mut links, mut chance) = (
            ShmLink::in_process(RANKS).unwrap(),
            fastrand::Rng::with_seed(1),
        );
        let (mut sent, mut seen) = ([0u32; RANKS], InOrder::default());
        for phase in 0..6 {
            let first = 1 + phase % 2 * PAIR_RINGS;
            let busy = first..first + PAIR_RINGS;
            for _ in 0..20_000 {
                let from = if chance.u8(..20) > 0 {
                    chance.usize(busy.clone())
                } else {
                    chance.usize(1..RANKS)
                };
                let (head, body) = (sent[from].to_ne_bytes(), &[0; 200][..chance.usize(..200)]);
                for _ in 0..2 {
                    links[chance.usize(1..RANKS)].poll(&mut Discard).unwrap();
                }
                if Link::<Discard>::try_send(&mut links[from], 0, &head, body) != Sent::Busy {
                    sent[from] += 1;
                }
                if chance.bool() {
                    links[0].poll(&mut seen).unwrap();
                }
            }
            while links[0].poll(&mut seen).unwrap() {}
            let with_rings = links[0]
                .incoming
                .iter()
                .filter(|it| busy.contains(&it.from));
            assert!(with_rings.count() >= 26, "in phase {phase}");
        }
        assert!(seen.0.values().eq(&sent[1..]));
    }

    #[test]
    fn a_chunk_stays_in_its_numa_node() {
        let mut links = ShmLink::in_process(2).unwrap();
        links[1].set_numa_node(1);
        for turn in 0..100 {
            let (from, to) = (turn % 2, 1 - turn % 2);
            let sent = Link::<Discard>::try_send(&mut links[from], to, &[], &[0; 3000]);
            assert_eq!(sent, Sent::Took(3000));
            links[to].poll(&mut Discard).unwrap();
            assert!(!links[to].pool.has_warm(1));
        }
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
