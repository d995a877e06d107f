//! The page: one HTML file that holds its style, its script and the data.

use std::io::{self, Write};

use oxmpi_profile_record::{NOBODY, Span, UNKNOWN};

use crate::report::{FORMAT, Report, VERSION};

const BODY: &str = include_str!("body.html");
const STYLE: &str = include_str!("style.css");
const SCRIPTS: [&str; 4] = [
    include_str!("common.js"),
    include_str!("tables.js"),
    include_str!("timeline.js"),
    include_str!("map.js"),
];

/// The page fetches nothing, whatever is in it.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    write!(
        out,
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"{FORMAT}\" content=\"{VERSION}\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>MPI profile</title>\n<style>\n{STYLE}</style>\n{BODY}"
    )?;
    // JSON has `<` only in strings. Without it, a user's text cannot end the element.
    let figures = serde_json::to_string(report)?.replace('<', "\\u003c");
    writeln!(
        out,
        r#"<script type="application/json" id="figures">{figures}</script>"#
    )?;
    write!(out, r#"<script type="application/json" id="spans">"#)?;
    write_lanes(report, out)?;
    let scripts = SCRIPTS.join("\n");
    writeln!(out, "</script>\n<script>\n{scripts}</script>\n</html>")
}

/// A list of `[rank, lane, numbers]`, with the numbers of each span as `timeline.js` reads them.
fn write_lanes(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut separator = "";
    write!(out, "[")?;
    for (rank, spans) in report.timelines.iter().enumerate() {
        for lane in spans.chunk_by(|a, b| a.lane == b.lane) {
            let ends = [0].into_iter().chain(lane.iter().map(|span| span.end));
            let numbers = Vec::from_iter(lane.iter().zip(ends).flat_map(numbers_of));
            writeln!(out, "{}", std::mem::replace(&mut separator, ","))?;
            serde_json::to_writer(&mut *out, &(rank, lane[0].lane, numbers))?;
        }
    }
    write!(out, "]")
}

/// Differences take fewer digits. A communicator or a rank has 1 added, and 0 stands for none.
fn numbers_of((span, last_end): (&Span, u64)) -> [i64; 10] {
    let length = (span.end - span.start) as i64;
    let number = |value: i64, none: i64| if value == none { 0 } else { value + 1 };
    let rank = |rank: u32| number(rank.into(), NOBODY.into());
    [
        span.start as i64 - last_end as i64,
        length,
        length - span.inside as i64,
        span.count as i64,
        span.call.into(),
        number(span.comm.into(), UNKNOWN.into()),
        span.bytes as i64,
        rank(span.to),
        span.waited as i64,
        rank(span.awaited),
    ]
}
