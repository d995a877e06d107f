//! What `compare.py --json` writes, and the tables made from it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexMap;

/// The suite that gives the plots against size. It is no part of the means.
pub const CURVE: &str = "curve";

/// Each library's key, and its name.
pub const LIBRARIES: [(&str, &str); 5] = [
    ("mpich", "MPICH"),
    ("mvapich", "MVAPICH"),
    ("ompi", "Open MPI"),
    ("impi", "Intel MPI"),
    ("ours", "oxmpi"),
];

/// One case's figure for each library. The key "hop" holds the latency between the cores.
pub type Case = BTreeMap<String, f64>;

/// By suite and case.
#[derive(Default)]
pub struct Figures(pub IndexMap<String, IndexMap<String, Case>>);

/// The best peer's figure over ours. It is 0 if we failed the case.
pub fn ratio(case: &Case) -> f64 {
    let peers = (case.iter()).filter(|(who, _)| !["ours", "hop"].contains(&who.as_str()));
    let best = peers.map(|(_, &figure)| figure).min_by(f64::total_cmp);
    (best.zip(case.get("ours"))).map_or(0.0, |(best, ours)| best / ours)
}

fn summary_row<'a>(title: &str, cases: impl Iterator<Item = (&'a String, &'a Case)>) -> String {
    let mut ratios: Vec<_> = cases.map(|(name, case)| (ratio(case), name)).collect();
    ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
    let Some((worst, name)) = ratios.first() else {
        return String::new();
    };
    let count = ratios.len();
    let mean = (ratios.iter().map(|it| it.0.ln()).sum::<f64>() / count as f64).exp();
    let median = ratios[(count - 1) / 2].0.midpoint(ratios[count / 2].0);
    format!("| {title} | {count} | {mean:.2} | {median:.2} | {worst:.2}, `{name}` |\n")
}

impl Figures {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
        (read().map(Self)).with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn suites(&self) -> impl Iterator<Item = (&String, &IndexMap<String, Case>)> {
        self.0.iter().filter(|(title, _)| *title != CURVE)
    }

    pub fn summary(&self) -> String {
        let rows = (self.suites()).map(|(title, cases)| summary_row(title, cases.iter()));
        let all = summary_row("All", self.suites().flat_map(|(_, cases)| cases));
        let head = "| Suite | Cases | Mean ratio | Median | Worst |\n|---|---|---|---|---|\n";
        head.to_owned() + &rows.collect::<String>() + &all
    }

    /// The summary, and then every case.
    pub fn tables(&self) -> String {
        let names = LIBRARIES.map(|(_, name)| name).join(" | ");
        let mut text = format!("{}\n| Case | {names} | Hop | Ratio |\n", self.summary());
        text += &format!("{}|\n", "|---".repeat(LIBRARIES.len() + 3));
        for (title, cases) in self.suites() {
            for (name, case) in cases {
                let cell = |key: &str| case.get(key).map_or(String::new(), |it| format!("{it:.3}"));
                let cells = LIBRARIES.map(|(key, _)| cell(key)).join(" | ");
                let (hop, ratio) = (cell("hop"), ratio(case));
                text += &format!("| `{title}/{name}` | {cells} | {hop} | {ratio:.2} |\n");
            }
        }
        text
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn sample() -> Figures {
        let json = r#"{
            "small": {"pingpong:8": {"ompi": 4, "impi": 2, "ours": 1, "hop": 0.5}, "halo:8": {"ompi": 8, "ours": 1}},
            "curve": {"pingpong:8": {"ompi": 1, "ours": 9}, "pingpong:4096": {"ompi": 2, "ours": 9}}
        }"#;
        Figures(serde_json::from_str(json).unwrap())
    }

    #[test]
    fn the_means_leave_out_the_hop_and_the_curve() {
        insta::assert_snapshot!(sample().tables(), @r"
        | Suite | Cases | Mean ratio | Median | Worst |
        |---|---|---|---|---|
        | small | 2 | 4.00 | 5.00 | 2.00, `pingpong:8` |
        | All | 2 | 4.00 | 5.00 | 2.00, `pingpong:8` |

        | Case | MPICH | MVAPICH | Open MPI | Intel MPI | oxmpi | Hop | Ratio |
        |---|---|---|---|---|---|---|---|
        | `small/pingpong:8` |  |  | 4.000 | 2.000 | 1.000 | 0.500 | 2.00 |
        | `small/halo:8` |  |  | 8.000 |  | 1.000 |  | 8.00 |
        ");
    }

    #[test]
    fn a_case_that_we_failed_is_not_left_out() {
        assert_eq!(ratio(&Case::from([("ompi".into(), 1.0)])), 0.0);
    }
}
