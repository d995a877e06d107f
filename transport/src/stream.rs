//! Frames in a stream of bytes. Each is a prefix with its two lengths, its head, and its body.

use crate::{CUT_UNIT, Flow, Peer, Sink, UNCUT};

/// Finds the frames in one peer's stream, however that is cut up.
#[derive(Default)]
pub struct Deframer {
    /// How much of the last frame's body has not been delivered.
    pub missing: usize,
}

impl Deframer {
    /// Gives `sink` all that it can of `bytes`, and says if that asked for a pause. What is left in
    /// `bytes` was too little to deliver, and must start the bytes of the next call.
    ///
    /// `lengths` reads those of the head and the body from a prefix. The error is a prefix that it
    /// has refused.
    #[inline]
    pub fn deliver<const PREFIX: usize>(
        &mut self,
        bytes: &mut &[u8],
        lengths: impl Fn([u8; PREFIX]) -> Option<(usize, usize)>,
        from: Peer,
        sink: &mut dyn Sink,
    ) -> Result<bool, [u8; PREFIX]> {
        let mut is_paused = false;
        while bytes.len() >= self.missing.min(CUT_UNIT) {
            let flow = if self.missing > 0 {
                sink.extend(from, self.part(bytes))
            } else {
                let Some((&prefix, rest)) = bytes.split_first_chunk() else {
                    break;
                };
                let (head, body) = lengths(prefix).ok_or(prefix)?;
                if rest.len() < head + if body <= UNCUT { body } else { 0 } {
                    break;
                }
                (*bytes, self.missing) = (&rest[head..], body);
                sink.deliver(from, &rest[..head], self.part(bytes))
            };
            is_paused |= flow == Flow::Pause;
        }
        Ok(is_paused)
    }

    /// Takes as much of the missing body as may be delivered.
    #[inline]
    fn part<'a>(&mut self, bytes: &mut &'a [u8]) -> &'a [u8] {
        let len = if bytes.len() < self.missing {
            bytes.len() / CUT_UNIT * CUT_UNIT
        } else {
            self.missing
        };
        self.missing -= len;
        bytes.split_off(..len).unwrap_or_default()
    }
}
