//! Finding the late rank of each collective, from the ranks' times of arrival.

use std::collections::{BTreeMap, HashMap};

use oxmpi_profile_record::{Recording, Sample, Span, UNKNOWN};

use crate::waits::{Reason, Waits};

/// Blames each wait in a collective on the last rank that arrived before the waiter left, and says
/// whether the sums are estimates. `ranks` are those of one world, with their times on one clock,
/// where they may be out of order by `slack`.
pub fn blame(ranks: &mut [(usize, Recording)], slack: u64, waits: &mut Waits) -> bool {
    // Ranks give one collective slightly different weights. With this margin, any collective that a
    // waiter uses is also in the late rank's sample.
    let threshold = 2.0 * (ranks.iter().map(|(_, it)| it.threshold)).fold(0.0, f64::max);
    let mut arrivals: HashMap<u64, Vec<(u64, usize)>> = HashMap::new();
    for (rank, recording) in &*ranks {
        for sample in &recording.samples {
            let all = arrivals.entry(sample.key).or_default();
            all.push((sample.entry, *rank));
        }
    }
    arrivals.values_mut().for_each(|all| all.sort_unstable());
    for (waiter, recording) in ranks {
        let mut sums: BTreeMap<_, f64> = BTreeMap::new();
        for sample in std::mem::take(&mut recording.samples) {
            let all = &arrivals[&sample.key];
            let (entry, late) = all[all.partition_point(|it| it.0 <= sample.exit + slack) - 1];
            let waited = entry.min(sample.exit) - sample.entry;
            if let Some(span) = span_of(&sample, &mut recording.spans) {
                span.note_wait(waited, late as u32);
            }
            if sample.priority() > threshold {
                let reason = Reason::Arrive {
                    call: sample.call,
                    communicator: Some(sample.comm).filter(|&comm| comm != UNKNOWN),
                };
                *sums.entry((late, reason)).or_default() += waited as f64 * sample.share(threshold);
            }
        }
        for ((late, reason), time) in sums {
            waits.add(*waiter, late, reason, time as u64);
        }
    }
    threshold > 0.0
}

fn span_of<'a>(sample: &Sample, spans: &'a mut [Span]) -> Option<&'a mut Span> {
    let after =
        spans.partition_point(|span| (span.lane, span.start) <= (sample.lane, sample.entry));
    (spans[..after].last_mut()).filter(|span| span.lane == sample.lane && sample.exit <= span.end)
}
