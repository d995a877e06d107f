//! The timeline in the JSON Trace Event Format, which Perfetto opens. A rank is a process there.

use std::io::{self, Write};

use oxmpi_profile_record::{NOBODY, Span, UNKNOWN};
use serde::Serialize;
use serde_json::json;

use crate::report::{FORMAT, Report, VERSION};

#[derive(Serialize)]
struct Slice<'a> {
    ph: &'static str,
    name: &'a str,
    pid: usize,
    tid: usize,
    ts: f64,
    dur: f64,
    args: Details,
}

#[derive(Serialize)]
struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inside_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    communicator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waited_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waited_for: Option<String>,
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1000.0
}

fn details(report: &Report, span: &Span) -> Details {
    let label = |rank: u32| (rank != NOBODY).then(|| report.ranks[rank as usize].label());
    Details {
        calls: (span.count > 1).then_some(span.count),
        inside_us: (span.count > 1).then(|| microseconds(span.inside)),
        communicator: (span.comm != UNKNOWN).then(|| report.comm_label(span.comm)),
        bytes: (span.bytes > 0).then_some(span.bytes),
        to: label(span.to),
        waited_us: (span.awaited != NOBODY).then(|| microseconds(span.waited)),
        waited_for: label(span.awaited),
    }
}

/// Writes the list of events, one a line.
struct Events<'a> {
    out: &'a mut dyn Write,
    separator: &'static str,
}

impl Events<'_> {
    fn add(&mut self, event: &impl Serialize) -> io::Result<()> {
        writeln!(self.out, "{}", std::mem::replace(&mut self.separator, ","))?;
        Ok(serde_json::to_writer(&mut *self.out, event)?)
    }
}

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let about = json!({ "format": FORMAT, "version": VERSION });
    write!(
        out,
        r#"{{"otherData":{about},"displayTimeUnit":"ns","traceEvents":["#
    )?;
    let mut events = Events { out, separator: "" };
    // Viewers treat id 0 specially, and take a process's id to be that of its first thread.
    let mut spare_tids = report.ranks.len() + 1..;
    for (pid, (rank, spans)) in (1..).zip(report.ranks.iter().zip(&report.timelines)) {
        let name = format!("rank {} on {}", rank.label(), report.hosts[rank.host].name);
        events.add(
            &json!({ "ph": "M", "name": "process_name", "pid": pid, "args": { "name": name } }),
        )?;
        events.add(&json!({ "ph": "M", "name": "process_sort_index", "pid": pid, "args": { "sort_index": pid } }))?;
        let tids = [pid].into_iter().chain(&mut spare_tids);
        for (lane, tid) in spans.chunk_by(|a, b| a.lane == b.lane).zip(tids) {
            let name = format!("thread {}", lane[0].lane);
            events.add(&json!({ "ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": { "name": name } }))?;
            for span in lane {
                let call = &report.calls[usize::from(span.call)].name;
                events.add(&Slice {
                    ph: "X",
                    name: &format!("{call}{}", if span.count > 1 { " (merged)" } else { "" }),
                    pid,
                    tid,
                    ts: microseconds(span.start),
                    dur: microseconds(span.end - span.start),
                    args: details(report, span),
                })?;
            }
        }
    }
    writeln!(events.out, "\n]}}")
}
