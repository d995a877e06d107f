//! Turns a stream of bytes into frames.

use std::io::{self, ErrorKind, IoSliceMut, Read};

use oxmpi_transport::{CUT_UNIT, Deframer, Flow, MAX_HEAD, Peer, Sink};

use crate::wire::{self, GOODBYE, MARK};

/// The size of the buffer that all of a process's connections are read through.
pub const STAGING: usize = 64 << 10;

/// A read that finishes a long body also takes this much of what follows: enough to start the next.
const LOOKAHEAD: usize = MARK + MAX_HEAD + CUT_UNIT;

const DAMAGED: &str = "a damaged message arrived";

/// How a read ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// There were no bytes.
    Nothing,
    /// There may be more at once, and the sink has not asked for a pause.
    Again,
    /// Some bytes came.
    Enough,
    /// The peer has closed in good order.
    Goodbye,
}

#[derive(Default)]
pub struct Reader {
    /// Bytes that were too few to deliver.
    carry: Vec<u8>,
    deframer: Deframer,
    /// The length of the last read that returned data.
    pub last_len: usize,
}

fn some(read: io::Result<usize>) -> io::Result<Option<usize>> {
    match read {
        Ok(0) => Err(io::Error::new(
            ErrorKind::UnexpectedEof,
            "the other end closed it without calling MPI_Finalize, so that process has probably died",
        )),
        Ok(len) => Ok(Some(len)),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

impl Reader {
    /// Reads once from `stream`, and delivers what it can.
    pub fn read(
        &mut self,
        mut stream: impl Read,
        staging: &mut [u8],
        from: Peer,
        sink: &mut dyn Sink,
    ) -> io::Result<Outcome> {
        let (carried, missing) = (self.carry.len(), self.deframer.missing);
        let room = if missing > 0 {
            sink.room(from)
        } else {
            &mut []
        };
        let direct = room.len().min(missing);
        let mut flow = Flow::Continue;
        let (staged, is_full) = if direct > carried {
            let (start, rest) = room[..direct].split_at_mut(carried);
            let wanted = rest.len();
            let mut parts = [rest, &mut staging[..LOOKAHEAD]].map(IoSliceMut::new);
            let Some(len) = some(stream.read_vectored(&mut parts))? else {
                return Ok(Outcome::Nothing);
            };
            self.last_len = len;
            start.copy_from_slice(&self.carry);
            let landed = len.min(wanted);
            self.deframer.missing -= carried + landed;
            flow = sink.filled(from, carried + landed);
            (len - landed, len == wanted + LOOKAHEAD)
        } else {
            let Some(len) = some(stream.read(&mut staging[carried..]))? else {
                return Ok(Outcome::Nothing);
            };
            self.last_len = len;
            staging[..carried].copy_from_slice(&self.carry);
            (carried + len, carried + len == staging.len())
        };
        self.carry.clear();
        let mut bytes = &staging[..staged];
        let is_paused = match self.deframer.deliver(&mut bytes, wire::lengths, from, sink) {
            Ok(is_paused) => is_paused || flow == Flow::Pause,
            Err(GOODBYE) => return Ok(Outcome::Goodbye),
            Err(_) => return Err(io::Error::new(ErrorKind::InvalidData, DAMAGED)),
        };
        self.carry.extend_from_slice(bytes);
        Ok(if is_full && !is_paused {
            Outcome::Again
        } else {
            Outcome::Enough
        })
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use proptest::prelude::*;

    use super::*;

    /// Gives its bytes in random amounts, and then would block.
    struct Dribble<'a>(&'a [u8], Rng);

    impl Read for Dribble<'_> {
        fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
            self.read_vectored(&mut [IoSliceMut::new(into)])
        }

        fn read_vectored(&mut self, parts: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
            let len = self.0.len().min(1 << self.1.u32(0..14));
            let read = (&self.0[..len]).read_vectored(parts)?;
            self.0 = &self.0[read..];
            Some(read)
                .filter(|_| len > 0)
                .ok_or(ErrorKind::WouldBlock.into())
        }
    }

    #[derive(Default)]
    struct Frames(Vec<(Vec<u8>, Vec<u8>)>, Vec<u8>);

    impl Sink for Frames {
        fn deliver(&mut self, _: Peer, head: &[u8], body: &[u8]) -> Flow {
            self.0.push((head.into(), body.into()));
            self.1 = vec![0; [0, 100, 5000][self.0.len() % 3]];
            Flow::Continue
        }

        fn extend(&mut self, _: Peer, part: &[u8]) -> Flow {
            self.0.last_mut().unwrap().1.extend(part);
            Flow::Continue
        }

        fn room(&mut self, _: Peer) -> &mut [u8] {
            &mut self.1
        }

        fn filled(&mut self, from: Peer, len: usize) -> Flow {
            let part: Vec<_> = self.1.drain(..len).collect();
            self.extend(from, &part)
        }
    }

    fn read_all(bytes: &[u8], seed: u64, frames: &mut Frames) -> io::Result<Outcome> {
        let (mut reader, mut staging) = (Reader::default(), vec![0; STAGING]);
        let mut stream = Dribble(bytes, Rng::with_seed(seed));
        loop {
            if let end @ (Outcome::Nothing | Outcome::Goodbye) =
                reader.read(&mut stream, &mut staging, 0, frames)?
            {
                return Ok(end);
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn frames_come_back_however_the_stream_is_cut(seed: u64) {
            let mut chance = Rng::with_seed(seed);
            let mut random = |longest: usize| {
                let mut bytes = vec![0; chance.usize(..=longest)];
                chance.fill(&mut bytes);
                bytes
            };
            let sent: Vec<_> = (0..15).map(|bits| (random(MAX_HEAD), random(1 << bits))).collect();
            let framed = |(head, body): &(Vec<u8>, Vec<u8>)| [&wire::mark(head.len(), body.len())[..], head, body].concat();
            let stream: Vec<_> = sent.iter().flat_map(framed).chain(GOODBYE).collect();
            let mut frames = Frames::default();
            prop_assert_eq!(read_all(&stream, seed, &mut frames)?, Outcome::Goodbye);
            prop_assert!(frames.0 == sent);
        }

        #[test]
        fn random_bytes_give_only_bounded_frames(bytes in prop::collection::vec(prop_oneof![0..4u8, any::<u8>()], 0..2000), seed: u64) {
            let mut frames = Frames::default();
            if let Err(error) = read_all(&bytes, seed, &mut frames) {
                prop_assert_eq!(error.kind(), ErrorKind::InvalidData);
            }
            let taken: usize = frames.0.iter().map(|(head, body)| MARK + head.len() + body.len()).sum();
            prop_assert!(taken <= bytes.len() && frames.0.iter().all(|(head, _)| head.len() <= MAX_HEAD));
            drop(wire::Address::decode(&bytes));
        }
    }
}
