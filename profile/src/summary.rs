//! The summary for the terminal. It is no longer for a thousand ranks than for four.

use oxmpi_profile_record::Slot;

use crate::report::{Call, Ending, Rank, Report};
use crate::waits::{Reason, Wait};

const MOST_CALLS: usize = 8;
const MOST_WAITS: usize = 5;
/// The most characters of a user's text.
const WIDEST_COMMAND: usize = 60;
const WIDEST_NAME: usize = 32;

impl Report {
    /// Time by call, imbalance, and who waited for whom. It has no final line end.
    pub fn summary(&self) -> String {
        let ranks = Vec::from_iter(self.ranks.iter().filter(|rank| rank.has_record()));
        let recorded = ranks.iter().map(|rank| rank.recorded).sum();
        let count = ranks.len() as u64;
        let parts = [
            self.heading(),
            self.time_by_call(count, recorded),
            imbalance(ranks, recorded),
            self.waiting(recorded / count),
        ];
        parts.map(|lines| lines.join("\n")).join("\n\n")
    }

    fn heading(&self) -> Vec<String> {
        let mut command = plain(&self.programs[0].command.join(" "), WIDEST_COMMAND);
        if self.programs.len() > 1 {
            command += &format!(" and {} more", self.programs.len() - 1);
        }
        let mut lines = vec![format!(
            "profile of {command}: {} on {}, {}",
            several(self.ranks.len(), "rank"),
            several(self.hosts.len(), "host"),
            time(self.duration)
        )];
        for (ending, what) in [
            (Ending::CutShort, "ended without finalizing"),
            (Ending::NoRecord, "recorded nothing"),
        ] {
            let mut ranks = self.ranks.iter().filter(|rank| rank.ending == ending);
            if let Some(first) = ranks.next() {
                lines.push(match ranks.count() {
                    0 => format!("  Rank {} {what}.", first.label()),
                    more => format!("  {} ranks {what}.", more + 1),
                });
            }
        }
        lines
    }

    fn time_by_call(&self, ranks: u64, recorded: u64) -> Vec<String> {
        let mut calls = Vec::from_iter(&self.calls);
        calls.sort_by_key(|call| (u64::MAX - call.time, &call.name));
        let is_long = calls.len() > MOST_CALLS + 1;
        let rest = calls.split_off(if is_long { MOST_CALLS } else { calls.len() });
        let others = Call {
            name: format!("{} others", rest.len()),
            count: rest.iter().map(|call| call.count).sum(),
            time: rest.iter().map(|call| call.time).sum(),
            bytes: rest.iter().map(|call| call.bytes).sum(),
            longest: (0, 0),
        };
        calls.extend(Some(&others).filter(|_| !rest.is_empty()));
        let row = |call: &Call| {
            let (rank, longest) = call.longest;
            let cells = [
                call.name.clone(),
                call.count.to_string(),
                size(call.bytes),
                percent(call.time, recorded),
                time(call.time / ranks),
                time(longest),
                format!("rank {}", self.ranks[rank].label()),
            ];
            Vec::from_iter(cells.into_iter().take(if longest == 0 { 5 } else { 7 }))
        };
        let head = ["Call", "Count", "Sent", "Share", "Mean", "Most", "On"];
        let mut lines = table(&head, &[1, 2, 3, 4, 5], calls.into_iter().map(row));
        if self.ranks.len() > self.hosts.len() {
            lines.push(
                "  Sent leaves out what collectives exchange through shared memory within a host."
                    .into(),
            );
        }
        lines
    }

    fn waiting(&self, run: u64) -> Vec<String> {
        let notable = self.waits.iter().take_while(|wait| wait.time > run / 200);
        let (shown, rest) = self.waits.split_at(notable.take(MOST_WAITS).count());
        if shown.is_empty() {
            return vec!["  No rank was seen to wait long for another.".into()];
        }
        let row = |wait: &Wait| {
            let is_estimate =
                self.arrivals_are_sampled && matches!(wait.reason, Reason::Arrive { .. });
            vec![
                format!("rank {}", self.ranks[wait.rank].label()),
                format!("{}{}", if is_estimate { "~" } else { "" }, time(wait.time)),
                self.waiters(wait),
                self.reason(wait.reason),
            ]
        };
        let others = rest.iter().map(|wait| wait.time).sum::<u64>();
        let others = (others > run / 200).then(|| vec!["the rest".into(), time(others)]);
        let rows = shown.iter().map(row).chain(others);
        table(&["Waited for", "In all", "By", "To"], &[1], rows)
    }

    fn waiters(&self, wait: &Wait) -> String {
        let label = |&(rank, _): &(usize, u64)| self.ranks[rank].label();
        let mut named = wait.longest.clone();
        named.sort_unstable();
        match wait.waiters {
            1 => format!("rank {}", label(&named[0])),
            all if all == named.len() => format!(
                "ranks {}",
                Vec::from_iter(named.iter().map(label)).join(", ")
            ),
            all => format!("rank {} and {} more", label(&wait.longest[0]), all - 1),
        }
    }

    fn reason(&self, reason: Reason) -> String {
        match reason {
            Reason::Send => "send".into(),
            Reason::Receive => "receive".into(),
            Reason::Relay => "do its part of a collective".into(),
            Reason::Serve => "answer a one-sided access".into(),
            Reason::Arrive { call, communicator } => {
                let mut text = format!("reach {}", self.calls[usize::from(call)].name);
                if let Some(slot) = communicator {
                    text += &format!(" on {}", plain(&self.comm_label(slot), WIDEST_NAME));
                }
                text
            }
        }
    }

    pub(crate) fn comm_label(&self, slot: Slot) -> String {
        let comm = &self.communicators[usize::from(slot)];
        match &*comm.name {
            "" => format!("a communicator of {}", several(comm.size as usize, "rank")),
            name => name.into(),
        }
    }
}

fn imbalance(mut ranks: Vec<&Rank>, recorded: u64) -> Vec<String> {
    let total: u64 = ranks.iter().map(|rank| rank.outside()).sum();
    let mean = total / ranks.len() as u64;
    let mut lines = vec![format!(
        "  Outside MPI: {} of the time, {} a rank on average.",
        percent(total, recorded),
        time(mean)
    )];
    ranks.sort_by_key(|rank| rank.outside());
    if let [least, .., most] = ranks[..] {
        lines.push(format!(
            "  Imbalance: rank {} was outside for {}, {} above the mean; rank {} for {}.",
            most.label(),
            time(most.outside()),
            percent(most.outside() - mean, mean),
            least.label(),
            time(least.outside()),
        ));
    }
    lines
}

/// Lines up cells. The columns in `numbers` are aligned to the right.
fn table(head: &[&str], numbers: &[usize], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let head = Vec::from_iter(head.iter().map(|&title| title.to_owned()));
    let rows = Vec::from_iter([head].into_iter().chain(rows));
    let cell = |(column, text): (usize, &String)| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        let width = cells.map(|cell| cell.chars().count()).max().unwrap_or(0);
        match numbers.contains(&column) {
            true => format!("  {text:>width$}"),
            false => format!("  {text:<width$}"),
        }
    };
    let line = |row: &Vec<String>| String::from_iter(row.iter().enumerate().map(cell));
    rows.iter().map(|row| line(row).trim_end().into()).collect()
}

/// A user's text, with nothing in it that a terminal would obey, and cut to `widest` characters.
pub fn plain(text: &str, widest: usize) -> String {
    let shown = |it: char| match it {
        '"' | '\'' | '\\' => it.to_string(),
        _ => it.escape_debug().to_string(),
    };
    let start = String::from_iter(text.chars().take(widest).map(shown));
    start + text.chars().nth(widest).map_or("", |_| "...")
}

fn several(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

fn time(nanoseconds: u64) -> String {
    scaled(nanoseconds, &["ns", "us", "ms", "s"])
}

fn size(bytes: u64) -> String {
    match bytes {
        0 => "-".into(),
        _ => scaled(bytes, &["B", "kB", "MB", "GB", "TB", "PB"]),
    }
}

/// Three digits, in the best of `units`, of which each is a thousand of the one before.
fn scaled(value: u64, units: &[&str]) -> String {
    let (mut value, mut unit) = (value as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}
