//! The pieces of a timeline, and how they merge when there are too many.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::layout::LANES;
use crate::{Lane, NOBODY, Slot, UNKNOWN};

/// One call, or several that followed each other on a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Span {
    /// When the first began.
    pub start: u64,
    /// When the last ended.
    pub end: u64,
    /// How many calls there were.
    pub count: u64,
    /// The time inside them.
    pub inside: u64,
    /// The margin by which `call` leads in a majority vote, weighted by time, among the merged
    /// calls.
    lead: u64,
    /// The bytes that they sent.
    pub bytes: u64,
    /// The longest that one of them waited for another rank.
    pub waited: u64,
    /// That rank, or [`NOBODY`].
    pub awaited: u32,
    /// The rank that all the bytes went to, or [`NOBODY`].
    pub to: u32,
    /// The call. Of several, it is the one that took over half their time, if any did.
    pub call: Slot,
    /// The communicator of that call.
    pub comm: Slot,
    /// Its lane.
    pub lane: Lane,
    padding: u16,
}

impl Span {
    /// One call, of which nothing more is known.
    #[inline]
    pub fn of_call(call: Slot, lane: Lane, start: u64, end: u64) -> Self {
        let inside = end.saturating_sub(start);
        Self {
            start,
            end,
            count: 1,
            inside,
            lead: inside,
            bytes: 0,
            waited: 0,
            awaited: NOBODY,
            to: NOBODY,
            call,
            comm: UNKNOWN,
            lane,
            padding: 0,
        }
    }

    /// Moves the end of one call.
    #[inline]
    pub fn end_at(&mut self, end: u64) {
        self.end = end;
        self.inside = end.saturating_sub(self.start);
        self.lead = self.inside;
    }

    /// Notes a wait, unless it has a longer one.
    #[inline]
    pub fn note_wait(&mut self, waited: u64, awaited: u32) {
        if waited > self.waited {
            (self.waited, self.awaited) = (waited, awaited);
        }
    }

    /// Notes bytes that were sent.
    #[inline]
    pub fn note_sent(&mut self, bytes: u64, to: u32) {
        if bytes > 0 {
            let is_sole_peer = self.bytes == 0 || self.to == to;
            self.to = if is_sole_peer { to } else { NOBODY };
            self.bytes += bytes;
        }
    }

    #[inline]
    fn absorb(&mut self, next: &Self) {
        self.end = next.end;
        self.count += next.count;
        self.inside += next.inside;
        self.note_sent(next.bytes, next.to);
        self.note_wait(next.waited, next.awaited);
        // The majority vote of Boyer and Moore, with time as the weight.
        if self.call == next.call {
            self.lead += next.lead;
            if self.comm != next.comm {
                self.comm = UNKNOWN;
            }
        } else {
            if next.lead > self.lead {
                (self.call, self.comm) = (next.call, next.comm);
            }
            self.lead = self.lead.abs_diff(next.lead);
        }
    }
}

/// Adds spans to a timeline, and keeps them few enough.
#[derive(Default)]
pub(crate) struct Appender {
    /// Neighbours merge if together they are no longer than this.
    grain: u64,
    /// Where each lane's last span is.
    last: [Option<u32>; LANES],
}

impl Appender {
    /// Adds `span` after the first `len` of `spans`, where there must be room.
    #[inline]
    pub fn append(&mut self, spans: &mut [Span], len: &mut usize, span: Span) {
        let last = &mut self.last[usize::from(span.lane)];
        match last.map(|at| &mut spans[at as usize]) {
            Some(last) if span.end.saturating_sub(last.start) <= self.grain => last.absorb(&span),
            _ => {
                (spans[*len], *last) = (span, Some(*len as u32));
                *len += 1;
            }
        }
    }

    /// Merges the first `len` of `spans` until there are no more than `most`, or one a lane.
    #[cold]
    pub fn coarsen(&mut self, spans: &mut [Span], len: &mut usize, most: usize) {
        const FIRST_GRAIN: u64 = 256;
        while *len > most.max(LANES) {
            (self.grain, self.last) =
                (self.grain.saturating_mul(2).max(FIRST_GRAIN), [None; LANES]);
            let mut kept = 0;
            for at in 0..*len {
                self.append(spans, &mut kept, spans[at]);
            }
            *len = kept;
        }
    }
}

/// Merges the spans of a [`Recording`](crate::Recording) until there are at most `most`.
pub fn coarsen(spans: &mut Vec<Span>, most: usize) {
    let mut len = spans.len();
    Appender::default().coarsen(spans, &mut len, most);
    spans.truncate(len);
    spans.shrink_to_fit();
}
