//! Frames in a stream of bytes. Each is a prefix with its two lengths, its head, and its body.

use oxmpi_transport::{CUT_UNIT, Deframer, MAX_HEAD, Peer, Sink, UNCUT};

pub const PREFIX: usize = 4;

/// The longest body of a frame.
pub const MAX_BODY: usize = 1 << 20;

pub fn prefix(head: usize, body: usize) -> [u8; PREFIX] {
    ((body as u32) << 8 | head as u32).to_le_bytes()
}

/// A prefix had a length that no sender writes.
#[derive(Debug, PartialEq, Eq)]
pub struct Damaged;

/// The lengths of a frame's head and body, if they are within bounds.
fn lengths(prefix: [u8; PREFIX]) -> Option<(usize, usize)> {
    let word = u32::from_le_bytes(prefix) as usize;
    Some((word & 0xff, word >> 8)).filter(|&(head, body)| head <= MAX_HEAD && body <= MAX_BODY)
}

/// Turns the data of one peer's datagrams into frames.
#[derive(Default)]
pub struct Reader {
    deframer: Deframer,
    /// Bytes that were too few to give to the sink.
    carry: Vec<u8>,
    /// Nothing after a bad prefix can be trusted.
    is_damaged: bool,
}

impl Reader {
    /// Gives `sink` all that it can of `bytes`, and says if that asked for a pause.
    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        from: Peer,
        sink: &mut dyn Sink,
    ) -> Result<bool, Damaged> {
        if self.is_damaged {
            return Err(Damaged);
        }
        // This many more bytes always let the carried ones be delivered.
        let enough = match self.deframer.missing {
            0 => PREFIX + MAX_HEAD + UNCUT,
            _ => CUT_UNIT,
        };
        let mut deliver = |bytes: &mut &[u8]| {
            let outcome = self.deframer.deliver(bytes, lengths, from, sink);
            self.is_damaged = outcome.is_err();
            outcome.map_err(|_| Damaged)
        };
        let mut is_paused = false;
        if !self.carry.is_empty() {
            let copied = bytes.len().min(enough);
            self.carry.extend_from_slice(&bytes[..copied]);
            let mut left = &self.carry[..];
            is_paused = deliver(&mut left)?;
            let Some(used) = copied.checked_sub(left.len()) else {
                // All of `bytes` was too little, and is now carried too.
                return Ok(false);
            };
            bytes = &bytes[used..];
            self.carry.clear();
        }
        is_paused |= deliver(&mut bytes)?;
        self.carry.extend_from_slice(bytes);
        Ok(is_paused)
    }
}

#[cfg(test)]
mod tests {
    use oxmpi_transport::Flow;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// Each frame's head, and the parts of its body.
    #[derive(Default)]
    struct Keep(Vec<(Vec<u8>, Vec<Vec<u8>>)>);

    impl Sink for Keep {
        fn deliver(&mut self, _: Peer, head: &[u8], body: &[u8]) -> Flow {
            self.0.push((head.into(), vec![body.into()]));
            Flow::Continue
        }

        fn extend(&mut self, _: Peer, part: &[u8]) -> Flow {
            self.0.last_mut().unwrap().1.push(part.into());
            Flow::Continue
        }
    }

    fn feed(mut stream: &[u8], cuts: &[usize]) -> Result<Keep, Damaged> {
        let (mut reader, mut kept) = (Reader::default(), Keep::default());
        for &cut in cuts.iter().cycle() {
            let Some(piece) = stream
                .split_off(..cut.min(stream.len()))
                .filter(|it| !it.is_empty())
            else {
                break;
            };
            reader.feed(piece, 0, &mut kept)?;
            assert!(reader.carry.len() < PREFIX + MAX_HEAD + UNCUT);
        }
        Ok(kept)
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(100))]

        #[test]
        fn frames_come_out_whole_however_the_stream_is_cut(
            sizes in vec((0..=MAX_HEAD, prop_oneof![0..3usize, UNCUT - 1..UNCUT + 2, 0..5000usize]), 1..8),
            cuts in vec(prop_oneof![1..70usize, 1..3000usize], 1..6),
        ) {
            let mut chance = fastrand::Rng::with_seed(1);
            let mut random = |len| (0..len).map(|_| chance.u8(..)).collect::<Vec<_>>();
            let frames: Vec<_> = sizes.iter().map(|&(head, body)| (random(head), random(body))).collect();
            let encode = |(head, body): &(Vec<u8>, Vec<u8>)| [&prefix(head.len(), body.len())[..], head, body].concat();
            let kept = feed(&frames.iter().flat_map(encode).collect::<Vec<_>>(), &cuts).unwrap();
            prop_assert_eq!(kept.0.len(), frames.len());
            for ((head, parts), frame) in kept.0.into_iter().zip(frames) {
                prop_assert!(parts.len() == 1 || frame.1.len() > UNCUT);
                prop_assert!(parts.iter().rev().skip(1).all(|part| part.len().is_multiple_of(CUT_UNIT)));
                prop_assert_eq!((head, parts.concat()), frame);
            }
        }

        #[test]
        fn any_bytes_give_bounded_frames_or_a_refusal(
            stream in vec(prop_oneof![8 => Just(0), 4 => 0..40u8, 1 => any::<u8>()], 0..2000),
            cuts in vec(1..200usize, 1..6),
        ) {
            let heads = |kept: Keep| kept.0.into_iter().map(|(head, _)| head).collect::<Vec<_>>();
            let whole = feed(&stream, &[usize::MAX]).map(heads);
            prop_assert!(whole.iter().flatten().all(|head| head.len() <= MAX_HEAD));
            prop_assert_eq!(feed(&stream, &cuts).map(heads), whole);
        }
    }

    #[test]
    fn lengths_past_the_limits_are_refused() {
        assert!(feed(&prefix(MAX_HEAD + 1, 0), &[1]).is_err());
        assert!(feed(&prefix(0, MAX_BODY + 1), &[4]).is_err());
    }
}
