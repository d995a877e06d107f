//! The checks that every link must pass.

use fastrand::Rng;
use oxmpi_transport::{CUT_UNIT, Flow, Link, MAX_HEAD, Peer, Sent, Sink, UNCUT};

const BYTES_EACH_WAY: usize = 3 << 20;
const LONGEST_BODY: usize = 1 << 17;

/// Each pair carries one stream of bytes, which repeats with this prime period.
const PERIOD: usize = 65_521;

/// Where the frames from one rank to another have got to.
#[derive(Clone, Copy, Default)]
struct Position {
    frames: usize,
    bytes: usize,
}

impl Position {
    fn head(self, pattern: &[u8]) -> &[u8] {
        &pattern[self.frames % PERIOD..][..self.frames % (MAX_HEAD + 1)]
    }

    fn body(self, pattern: &[u8], from: Peer, len: usize) -> &[u8] {
        &pattern[(self.bytes + from) % PERIOD..][..len]
    }

    fn advance(&mut self, len: usize) {
        self.frames += 1;
        self.bytes += len;
    }
}

/// The sink that [`conform`] polls with.
pub struct Checker {
    pattern: Vec<u8>,
    received: Vec<Position>,
    has_waited: bool,
}

impl Sink for Checker {
    fn deliver(&mut self, from: Peer, head: &[u8], body: &[u8]) -> Flow {
        let at = &mut self.received[from];
        assert_eq!(
            head,
            at.head(&self.pattern),
            "frame {} from {from}",
            at.frames
        );
        let expected = at.body(&self.pattern, from, body.len());
        assert!(
            body == expected,
            "wrong body in frame {} from {from}",
            at.frames
        );
        at.advance(body.len());
        if at.frames.is_multiple_of(7) {
            Flow::Pause
        } else {
            Flow::Continue
        }
    }

    fn can_wait(&mut self, _head: &[u8]) -> bool {
        self.has_waited = !self.has_waited;
        self.has_waited
    }
}

/// Runs each link on a thread, with frames of every size between all pairs. `links[r]` is rank `r`.
///
/// # Panics
/// If a link breaks a rule. If it loses a frame, this does not return.
pub fn conform<L: Link<Checker>>(links: Vec<L>, seed: u64) {
    let mut chance = Rng::with_seed(seed);
    let period: Vec<u8> = (0..PERIOD).map(|_| chance.u8(..)).collect();
    let pattern = period.repeat(2 + LONGEST_BODY / PERIOD);
    let ranks = links.len();
    std::thread::scope(|scope| {
        for (me, link) in links.into_iter().enumerate() {
            let checker = Checker {
                pattern: pattern.clone(),
                received: vec![Position::default(); ranks],
                has_waited: false,
            };
            let chance = chance.fork();
            scope.spawn(move || exercise(link, me, checker, chance));
        }
    });
}

fn exercise(mut link: impl Link<Checker>, me: Peer, mut checker: Checker, mut chance: Rng) {
    let mut sent = checker.received.clone();
    let unfinished = |all: &[Position]| all.iter().any(|at| at.bytes < BYTES_EACH_WAY);
    while unfinished(&sent) || unfinished(&checker.received) {
        let to = chance.usize(..sent.len());
        let longest = LONGEST_BODY >> chance.u32(0..17);
        for _ in 0..chance.u32(1..100) {
            let at = &mut sent[to];
            let len = chance.usize(..=longest).min(BYTES_EACH_WAY - at.bytes);
            if at.bytes == BYTES_EACH_WAY || chance.bool() && !link.has_room(to, len) {
                break;
            }
            let pattern = &checker.pattern;
            let Sent::Took(took) = link.try_send(to, at.head(pattern), at.body(pattern, me, len))
            else {
                break;
            };
            let legal_cut =
                len > UNCUT && (1..len).contains(&took) && took.is_multiple_of(CUT_UNIT);
            assert!(took == len || legal_cut, "took {took} of {len} bytes");
            at.advance(took);
        }
        if !link.poll(&mut checker).expect("the link failed") {
            std::thread::yield_now();
        }
    }
}
