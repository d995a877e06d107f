//! The checks that every link must pass.

use fastrand::Rng;
use oxmpi_transport::{CUT_UNIT, Fault, Flow, Link, MAX_HEAD, Peer, Sent, Sink, UNCUT};

const BYTES_EACH_WAY: usize = 3 << 20;
const LONGEST_BODY: usize = 1 << 17;

/// Each pair carries one stream of bytes, which repeats with this prime period.
const PERIOD: usize = 65_521;

/// Where the frames from one rank to another have got to.
#[derive(Clone, Copy, Default)]
struct Position {
    frames: usize,
    bytes: usize,
    /// Whether the last body has had a part that can only be its last.
    is_ragged: bool,
    has_used_room: bool,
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
    room: Vec<u8>,
}

impl Checker {
    fn check_part(&mut self, from: Peer, part: &[u8]) -> Flow {
        let at = &mut self.received[from];
        let expected = at.body(&self.pattern, from, part.len());
        assert!(
            part == expected,
            "wrong body in frame {} from {from}",
            at.frames
        );
        at.bytes += part.len();
        at.is_ragged = !at.has_used_room && !part.len().is_multiple_of(CUT_UNIT);
        if at.frames.is_multiple_of(7) {
            Flow::Pause
        } else {
            Flow::Continue
        }
    }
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
        at.frames += 1;
        at.has_used_room = false;
        self.check_part(from, body)
    }

    fn extend(&mut self, from: Peer, part: &[u8]) -> Flow {
        assert!(
            !self.received[from].is_ragged,
            "a body was split inside a unit"
        );
        self.check_part(from, part)
    }

    fn room(&mut self, from: Peer) -> &mut [u8] {
        let Position { frames, bytes, .. } = self.received[from];
        &mut self.room[..[0, LONGEST_BODY, bytes % LONGEST_BODY][frames % 3]]
    }

    fn filled(&mut self, from: Peer, len: usize) -> Flow {
        self.received[from].has_used_room = true;
        let room = std::mem::take(&mut self.room);
        let flow = self.check_part(from, &room[..len]);
        self.room = room;
        flow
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
    run(links.len(), links.into_iter().map(Polled).enumerate(), seed);
}

/// A link under test.
pub(crate) trait Subject: Link<Checker> + Sized {
    const REACHES_ITSELF: bool;

    /// Passes the time until there may be a frame, or room.
    fn rest(&mut self);

    fn close(self) {}
}

struct Polled<L>(L);

impl<L: Link<Checker>> Link<Checker> for Polled<L> {
    fn try_send(&mut self, to: Peer, head: &[u8], body: &[u8]) -> Sent {
        self.0.try_send(to, head, body)
    }

    fn has_room(&mut self, to: Peer, len: usize) -> bool {
        self.0.has_room(to, len)
    }

    fn poll(&mut self, sink: &mut Checker) -> Result<bool, Fault> {
        self.0.poll(sink)
    }
}

impl<L: Link<Checker>> Subject for Polled<L> {
    const REACHES_ITSELF: bool = true;

    fn rest(&mut self) {
        std::thread::yield_now();
    }
}

/// `links` are those of the job's `ranks` that are in this process.
pub(crate) fn run(ranks: usize, links: impl Iterator<Item = (Peer, impl Subject)>, seed: u64) {
    let mut chance = Rng::with_seed(seed);
    let period: Vec<u8> = (0..PERIOD).map(|_| chance.u8(..)).collect();
    let pattern = period.repeat(2 + LONGEST_BODY / PERIOD);
    std::thread::scope(|scope| {
        for (me, link) in links {
            let checker = Checker {
                pattern: pattern.clone(),
                received: vec![Position::default(); ranks],
                has_waited: false,
                room: vec![0; LONGEST_BODY],
            };
            let chance = chance.fork();
            scope.spawn(move || exercise(link, me, checker, chance));
        }
    });
}

fn exercise<L: Subject>(mut link: L, me: Peer, mut checker: Checker, mut chance: Rng) {
    if !L::REACHES_ITSELF {
        checker.received[me].bytes = BYTES_EACH_WAY;
    }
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
        if link.poll(&mut checker).expect("the link failed") {
            continue;
        }
        let mut ends = sent.iter().enumerate();
        let can_send = ends.any(|(to, at)| at.bytes < BYTES_EACH_WAY && link.has_room(to, UNCUT));
        if !can_send && (unfinished(&sent) || unfinished(&checker.received)) {
            link.rest();
        } else {
            std::thread::yield_now();
        }
    }
    link.close();
}
