//! Cutting a rank's output at line ends.

use std::io::{PipeReader, Read};

use crate::link::{CHUNK, now};

/// A line longer than this is passed on in pieces.
const MAX_LINE: usize = 4 << 20;

/// The most that Linux lets an ordinary process keep in a pipe.
const MAX_PIPE: usize = 1 << 20;

#[derive(Default)]
pub struct Lines {
    pipe: Option<PipeReader>,
    unfinished: Vec<u8>,
    /// Whether the last [`Self::read`] got bytes, so that another might too.
    pub may_have_more: bool,
}

impl Lines {
    pub fn new(pipe: PipeReader) -> Self {
        Self {
            pipe: Some(pipe),
            ..Self::default()
        }
    }

    pub fn is_open(&self) -> bool {
        self.pipe.is_some()
    }

    pub fn take_pipe(&mut self) -> Option<PipeReader> {
        self.pipe.take()
    }

    pub fn has_unfinished(&self) -> bool {
        !self.unfinished.is_empty()
    }

    /// Reads once, and returns whole lines. At the end of the output it returns all that is left.
    pub fn read(&mut self, buffer: &mut [u8]) -> Vec<u8> {
        let fresh = self.fill(buffer);
        self.may_have_more = fresh > 0;
        let old = self.unfinished.len() - fresh;
        match buffer[..fresh].iter().rposition(|&byte| byte == b'\n') {
            Some(last) => {
                let rest = self.unfinished.split_off(old + last + 1);
                std::mem::replace(&mut self.unfinished, rest)
            }
            None if self.is_open() && self.unfinished.len() < MAX_LINE => Vec::new(),
            None => self.take_unfinished(),
        }
    }

    /// Everything that has been written so far.
    pub fn drain(&mut self, buffer: &mut [u8]) -> Vec<u8> {
        for _ in 0..=MAX_PIPE / CHUNK {
            if self.fill(buffer) == 0 {
                break;
            }
        }
        self.take_unfinished()
    }

    pub fn take_unfinished(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unfinished)
    }

    fn fill(&mut self, buffer: &mut [u8]) -> usize {
        match self.pipe.as_mut().map(|pipe| now(pipe.read(buffer))) {
            Some(Ok(None)) => 0,
            Some(Ok(Some(count @ 1..))) => {
                self.unfinished.extend(&buffer[..count]);
                count
            }
            _ => {
                self.pipe = None;
                0
            }
        }
    }
}
