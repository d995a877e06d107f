//! [`Bulk`] for the awkward link, and the check of a network that has it.
#![expect(unsafe_code, reason = "bodies are lent by address")]

use std::sync::Mutex;
use std::time::{Duration, Instant};

use fastrand::Rng;
use oxmpi_transport::{BodyId, Bulk, Cookie, Flow, Network, Peer, Sink};

use crate::AwkwardLink;

/// One end of a body.
#[derive(Clone, Copy)]
struct End {
    rank: Peer,
    start: usize,
    len: usize,
    body_id: BodyId,
}

/// The bodies of a set of awkward links.
#[derive(Default)]
pub(crate) struct Bodies(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    /// By cookie: the sender's rank, and the receiver's end.
    expected: Vec<Option<(Peer, End)>>,
    supplied: Vec<[End; 2]>,
    moved: Vec<End>,
    copies: usize,
}

impl Bodies {
    /// Perhaps copies a body, and perhaps reports one to `me`, in no order. Says whether it did.
    pub fn advance(&self, me: Peer, chance: &mut Rng, sink: &mut impl Sink) -> bool {
        let mut ledger = self.0.lock().unwrap();
        if let Some(at) = chance.choice(0..ledger.supplied.len()) {
            let [from, to] = ledger.supplied.swap_remove(at);
            // SAFETY: both ends guaranteed their memory until their body ids come back.
            unsafe { std::ptr::copy(from.start as *const u8, to.start as *mut u8, from.len) };
            ledger.moved.extend([from, to]);
            ledger.copies += 1;
        }
        let mine = chance.choice(0..ledger.moved.len());
        let mine = mine.filter(|&at| ledger.moved[at].rank == me);
        // SAFETY: the body has been copied.
        mine.inspect(|&at| unsafe { sink.moved(ledger.moved.swap_remove(at).body_id) })
            .is_some()
    }
}

impl AwkwardLink {
    /// How many bodies have gone by [`Bulk`], among all the links.
    pub fn bodies_moved(&self) -> usize {
        self.bodies.0.lock().unwrap().copies
    }

    fn end(&self, start: *const u8, len: usize, body_id: BodyId) -> End {
        let (rank, start) = (self.me, start as usize);
        End {
            rank,
            start,
            len,
            body_id,
        }
    }
}

impl Bulk for AwkwardLink {
    unsafe fn expect(
        &mut self,
        from: Peer,
        into: *mut u8,
        len: usize,
        body_id: BodyId,
    ) -> Option<Cookie> {
        assert!(len > 0, "an empty body is expected");
        let is_willing = self.chance.u32(..8) > 0;
        let expected = &mut self.bodies.0.lock().unwrap().expected;
        is_willing.then(|| {
            expected.push(Some((from, self.end(into, len, body_id))));
            expected.len() as Cookie - 1
        })
    }

    unsafe fn supply(
        &mut self,
        to: Peer,
        cookie: Cookie,
        body: *const u8,
        len: usize,
        body_id: BodyId,
    ) {
        let mut ledger = self.bodies.0.lock().unwrap();
        let (from, theirs) = ledger.expected[cookie as usize]
            .take()
            .expect("it is expected");
        assert_eq!((from, theirs.rank, theirs.len), (self.me, to, len));
        ledger.supplied.push([self.end(body, len, body_id), theirs]);
    }
}

#[derive(Default)]
struct MovedBodies(Vec<BodyId>);

impl Sink for MovedBodies {
    fn deliver(&mut self, from: Peer, _: &[u8], _: &[u8]) -> Flow {
        self.extend(from, &[])
    }

    fn extend(&mut self, from: Peer, _: &[u8]) -> Flow {
        panic!("a frame came that {from} did not send")
    }

    unsafe fn moved(&mut self, body_id: BodyId) {
        self.0.push(body_id);
    }
}

/// Moves bodies of every size at once, from rank 0 to rank 1 and back, supplied in any order. The
/// sender makes no call until they have arrived.
pub(crate) fn conform_bulk(networks: &mut [Box<dyn Network>], seed: u64) {
    let mut chance = Rng::with_seed(seed);
    for (from, to) in [(0, 1), (1, 0)] {
        let mut bodies = Vec::new();
        for body_id in 0..22 {
            let mut body = vec![0; chance.usize(1 << body_id..2 << body_id)];
            chance.fill(&mut body);
            let (len, mut into) = (body.len(), vec![0xEE; body.len() + 1]);
            let bulk = networks[to].bulk().expect("every rank has it");
            // SAFETY: the vector is kept until every body id is back.
            let cookie = unsafe { bulk.expect(from, into.as_mut_ptr(), len, body_id) };
            bodies.push((body_id, cookie.expect("there is room"), body, into));
        }
        chance.shuffle(&mut bodies);
        let bulk = networks[from].bulk().expect("every rank has it");
        for (body_id, cookie, body, _) in &bodies {
            // SAFETY: as above.
            unsafe { bulk.supply(to, *cookie, body.as_ptr(), body.len(), *body_id) };
        }
        for rank in [to, from] {
            let (mut body_ids, since) = (MovedBodies::default(), Instant::now());
            while body_ids.0.len() < bodies.len() {
                if since.elapsed() > Duration::from_secs(60) {
                    // The link may still write to them.
                    std::mem::forget(bodies);
                    panic!("only these bodies moved at rank {rank}: {:?}", body_ids.0);
                }
                if !networks[rank].poll(&mut body_ids).expect("the link failed") {
                    std::thread::sleep(Duration::from_micros(50));
                }
            }
            body_ids.0.sort();
            assert!(body_ids.0.into_iter().eq(0..bodies.len() as BodyId));
        }
        for (body_id, _, body, into) in bodies {
            assert!(
                into.split_last() == Some((&0xEE, &body)),
                "body {body_id} is wrong"
            );
        }
    }
}
