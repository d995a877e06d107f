//! What `oxmpi check` prints.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::measure::{Figures, Host, LARGE, SMALL, median};

/// With more links than this, the table shows only the worst. Eight hosts have this many pairs.
const MAX_ROWS: usize = 28;
/// How many of the worst links are shown for each figure.
const WORST: usize = 5;

#[derive(Serialize)]
struct Link {
    from: String,
    to: String,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
pub struct Report {
    format: u32,
    hosts: Vec<String>,
    ranks: usize,
    within_hosts: Vec<Link>,
    between_hosts: Vec<Link>,
}

impl Report {
    pub fn new(hosts: Vec<Host>) -> Self {
        let mut report = Self {
            format: 1,
            hosts: hosts.iter().map(|host| host.name.clone()).collect(),
            ranks: hosts.iter().map(|host| host.ranks).sum(),
            within_hosts: Vec::new(),
            between_hosts: Vec::new(),
        };
        for (number, mut host) in hosts.into_iter().enumerate() {
            host.links.sort_by_key(|&(other, _)| other);
            for (other, figures) in host.links {
                let (from, to) = (host.name.clone(), report.hosts[other].clone());
                match other == number {
                    true => &mut report.within_hosts,
                    false => &mut report.between_hosts,
                }
                .push(Link { from, to, figures });
            }
        }
        report
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let lengths = self.hosts.iter().map(String::len);
        let width = lengths.fold("median".len(), usize::max);
        let tables = [
            ("Within hosts", &self.within_hosts),
            ("Between hosts", &self.between_hosts),
        ];
        for (title, links) in tables.into_iter().filter(|(_, links)| !links.is_empty()) {
            let latency = format!("latency ({SMALL} B)");
            let bandwidth = format!("bandwidth ({} MiB)", LARGE >> 20);
            let span = 2 * width + 4;
            writeln!(out, "{title:span$}  by      {latency:>14}  {bandwidth:>18}")?;
            let mut row = |from: &str, to: &str, figures: &Figures| {
                let (latency, bandwidth) = (figures.latency_us, figures.bandwidth_mb_s);
                write!(out, "  {from:width$}  {to:width$}  {:6}", figures.transport)?;
                writeln!(out, "  {latency:>11.2} us  {bandwidth:>13.0} MB/s")
            };
            let shown = shown(links);
            for link in &shown {
                row(&link.from, &link.to, &link.figures)?;
            }
            if shown.len() < links.len() {
                let middle = |figure: fn(&Link) -> f64| median(links.iter().map(figure).collect());
                let figures = Figures {
                    transport: String::new(),
                    latency_us: middle(|link| link.figures.latency_us),
                    bandwidth_mb_s: middle(|link| link.figures.bandwidth_mb_s),
                };
                row("median", "", &figures)?;
                writeln!(
                    out,
                    "  These are the slowest of {} links; --json gives them all.",
                    links.len()
                )?;
            }
        }
        let (ranks, hosts) = (self.ranks, self.hosts.len());
        writeln!(
            out,
            "ok: {ranks} rank(s) on {hosts} host(s) started, and their data arrived intact"
        )
    }
}

fn shown(links: &[Link]) -> Vec<&Link> {
    let mut all = Vec::from_iter(links);
    if all.len() > MAX_ROWS {
        all.sort_by(|a, b| b.figures.latency_us.total_cmp(&a.figures.latency_us));
        let bandwidth = |link: &Link| link.figures.bandwidth_mb_s;
        all[WORST..].sort_by(|a, b| bandwidth(a).total_cmp(&bandwidth(b)));
        all.truncate(2 * WORST);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A ring of hosts, in which the link from 7 has a high latency and that from 20 a low bandwidth.
    fn ring(count: usize) -> String {
        let host = |number: usize| {
            let figures = Figures {
                transport: "tcp".into(),
                latency_us: if number == 7 { 900.0 } else { 20.0 },
                bandwidth_mb_s: if number == 20 { 12.0 } else { 1100.0 },
            };
            let links = vec![((number + 1) % count, figures)];
            Host {
                name: format!("node{number}"),
                ranks: 2,
                links,
            }
        };
        Report::new((0..count).map(host).collect()).to_string()
    }

    #[test]
    fn a_small_cluster_is_listed_whole() {
        insta::assert_snapshot!(ring(3));
    }

    #[test]
    fn a_large_cluster_shows_its_worst_links() {
        insta::assert_snapshot!(ring(500));
    }
}
