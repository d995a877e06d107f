//! Reading the record of a rank that has ended.
//!
//! It may have been killed in the middle of a change, so nothing here trusts a length or an order.

use serde::{Deserialize, Serialize};

use crate::layout::LANES;
use crate::{Lane, Peer, Record, Sample, Slot, Span};

/// What a rank spent on one call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallTotal {
    /// Such as `MPI_Send`.
    pub name: String,
    /// How often it was made.
    pub count: u64,
    /// The time inside it.
    pub time: u64,
    /// The bytes that were sent or accessed meanwhile.
    pub bytes: u64,
}

/// The communicators of one name and size.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Communicator {
    pub name: String,
    pub size: u64,
}

/// What a rank recorded. Times are nanoseconds on its host's clock.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recording {
    /// When its first call began.
    pub began: u64,
    /// When its last call ended.
    pub ended: u64,
    /// For how much of that time it was recording.
    pub recorded: u64,
    /// For how much of that some thread was in a call.
    pub inside: u64,
    /// Whether it ended without finalizing.
    pub was_cut_short: bool,
    /// By slot.
    pub calls: Vec<CallTotal>,
    /// By slot.
    pub comms: Vec<Communicator>,
    /// The ranks that it dealt with. The job's size stands for all processes of other jobs.
    pub peers: Vec<(u32, Peer)>,
    /// In order of lane, and then of time.
    pub spans: Vec<Span>,
    /// Every collective whose priority is above `threshold`.
    pub samples: Vec<Sample>,
    /// Zero if no collective was left out.
    pub threshold: f64,
}

fn used<T>(table: &[T], len: usize) -> &[T] {
    &table[..len.min(table.len())]
}

impl Recording {
    /// Reads a record, if it was ever begun. A rank that did not finalize ran until `cut_short`.
    pub fn read(record: &Record, cut_short: Option<u64>) -> Option<Self> {
        let head = Some(*record.head).filter(|head| head.began != 0)?;
        let ended = cut_short.unwrap_or(0).max(head.latest);
        let recorded = head.recorded.read(ended);
        let calls = used(record.calls, head.calls).iter().map(|row| CallTotal {
            name: row.name.text(),
            count: row.count,
            time: row.time,
            bytes: row.bytes,
        });
        let comms = used(record.comms, head.comms)
            .iter()
            .map(|row| Communicator {
                name: row.name.text(),
                size: row.size,
            });
        let peers = (0..).zip(record.peers.iter().copied());
        let mut recording = Self {
            began: head.began,
            ended,
            recorded,
            inside: head.inside.read(ended).min(recorded),
            was_cut_short: cut_short.is_some(),
            calls: calls.collect(),
            comms: comms.collect(),
            peers: peers.filter(|(_, peer)| *peer != Peer::default()).collect(),
            spans: used(record.spans, head.spans).to_vec(),
            samples: used(record.samples, head.samples).to_vec(),
            threshold: head.threshold,
        };
        for (lane, open) in head.open.iter().enumerate() {
            if open.start != 0 {
                let span = Span::of_call(open.call as Slot, lane as Lane, open.start, ended);
                recording.end_call(span);
            }
        }
        recording.put_in_order();
        Some(recording)
    }

    fn end_call(&mut self, span: Span) {
        if let Some(total) = self.calls.get_mut(usize::from(span.call)) {
            total.count += 1;
            total.time += span.inside;
            self.spans.push(span);
        }
    }

    /// Sorts the spans and samples, and drops what a change that was cut short left behind.
    fn put_in_order(&mut self) {
        let is_call = |call: Slot| usize::from(call) < self.calls.len();
        let is_sound = |span: &Span| {
            is_call(span.call) && usize::from(span.lane) < LANES && span.start <= span.end
        };
        self.spans.retain(is_sound);
        self.spans.sort_by_key(|span| (span.lane, span.start));
        (self.spans).dedup_by(|next, last| next.lane == last.lane && next.start < last.end);
        (self.samples).retain(|sample| is_call(sample.call) && sample.entry <= sample.exit);
        self.samples
            .sort_by_key(|sample| (sample.entry, sample.key));
        self.samples.dedup();
    }
}
