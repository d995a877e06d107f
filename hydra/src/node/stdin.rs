//! The pipe to the first rank's stdin.

use std::io::{self, PipeReader, PipeWriter};

use crate::link::{self, Backlog};
use crate::os::set_nonblocking;
use crate::poller::{Poller, Source};

/// Holds one piece of input at a time: the root reads the next when this one has been taken.
#[derive(Default)]
pub struct StdinPipe {
    pipe: Option<PipeWriter>,
    backlog: Backlog,
}

impl StdinPipe {
    /// Returns the rank's end.
    pub fn open(&mut self, poller: &mut Poller) -> io::Result<PipeReader> {
        let (reader, writer) = io::pipe()?;
        set_nonblocking(&writer)?;
        poller.watch(&writer, Source::Stdin)?;
        self.pipe = Some(writer);
        Ok(reader)
    }

    /// Adds input. No bytes means its end.
    pub fn push(&mut self, bytes: &[u8]) {
        self.backlog.extend(bytes);
        self.pipe.take_if(|_| bytes.is_empty());
    }

    /// Writes what fits, and tells whether the rank can be sent more.
    pub fn flush(&mut self) -> bool {
        let Some(pipe) = self.pipe.as_ref().filter(|_| !self.backlog.is_empty()) else {
            return false;
        };
        link::flush(&mut self.backlog, pipe).unwrap_or_else(|_| {
            // The rank has closed its stdin.
            self.pipe = None;
            false
        })
    }
}
