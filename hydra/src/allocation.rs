//! The hosts that a scheduler has granted.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use oxmpi_env::Environment;

use crate::hosts::{Entry, Host, list};
use crate::launcher::Kind;
use crate::text;

/// The most hosts that a range may stand for.
const MAX_HOSTS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduler {
    Slurm,
    Pbs,
    Lsf,
    Sge,
    Cobalt,
    LoadLeveler,
}

/// The values of `-rmk`, in the order in which schedulers are looked for.
pub const SCHEDULERS: [(&str, Option<Scheduler>); 7] = [
    ("user", None),
    ("slurm", Some(Scheduler::Slurm)),
    ("pbs", Some(Scheduler::Pbs)),
    ("lsf", Some(Scheduler::Lsf)),
    ("sge", Some(Scheduler::Sge)),
    ("cobalt", Some(Scheduler::Cobalt)),
    ("ll", Some(Scheduler::LoadLeveler)),
];

/// The name and value of the first of `names` that is set.
fn first<'a>(env: &'a Environment, names: &[&'static str]) -> Option<(&'static str, &'a str)> {
    let value = |name| env.get(name)?.to_str().filter(|value| !value.is_empty());
    names.iter().find_map(|&name| Some((name, value(name)?)))
}

impl Scheduler {
    pub fn detect(env: &Environment) -> Option<Self> {
        let mut all = SCHEDULERS.iter().filter_map(|&(_, scheduler)| scheduler);
        all.find(|scheduler| first(env, scheduler.variables()).is_some())
    }

    /// The variables, any one of which gives the hosts.
    fn variables(self) -> &'static [&'static str] {
        match self {
            Self::Slurm => &["SLURM_JOB_NODELIST", "SLURM_NODELIST"],
            Self::Pbs => &["PBS_NODEFILE"],
            Self::Lsf => &["LSB_MCPU_HOSTS"],
            Self::Sge => &["PE_HOSTFILE"],
            Self::Cobalt => &["COBALT_NODEFILE"],
            Self::LoadLeveler => &["LOADL_HOSTFILE"],
        }
    }

    /// How proxies are started unless the user says otherwise.
    pub fn launcher(self) -> Kind {
        match self {
            Self::Slurm => Kind::Slurm,
            Self::Lsf => Kind::Lsf,
            Self::Sge => Kind::Sge,
            Self::Pbs | Self::Cobalt | Self::LoadLeveler => Kind::Ssh,
        }
    }

    pub fn hosts(self, env: &Environment) -> Result<Vec<Entry>> {
        let (name, value) = first(env, self.variables())
            .with_context(|| format!("no allocation: {} is not set", self.variables()[0]))?;
        match self {
            Self::Slurm => slurm(value, env),
            Self::Lsf => {
                let words: Vec<_> = value.split_whitespace().collect();
                words.chunks(2).map(name_and_slots).collect()
            }
            Self::Sge => list::read_with(Path::new(value), |line| {
                name_and_slots(&line.split_whitespace().collect::<Vec<_>>())
            }),
            Self::Pbs | Self::Cobalt | Self::LoadLeveler => list::read(Path::new(value)),
        }
        .with_context(|| format!("{name} is {value:?}"))
    }
}

fn name_and_slots(words: &[&str]) -> Result<Entry> {
    match words {
        [name, slots, ..] => Ok((Host::named(name)?, text::count(slots)?)),
        _ => bail!("{:?} has no number of slots", words.concat()),
    }
}

fn slurm(nodes: &str, env: &Environment) -> Result<Vec<Entry>> {
    let names = slurm_names(nodes)?;
    let slots = match first(env, &["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"]) {
        None => vec![1; names.len()],
        Some((name, value)) => slurm_counts(value)
            .and_then(|slots| {
                let (found, wanted) = (slots.len(), names.len());
                ensure!(found <= wanted, "it counts {found} hosts of {wanted}");
                Ok(slots)
            })
            .with_context(|| format!("{name} is {value:?}"))?,
    };
    let entry = |(name, slots): (&String, _)| Ok((Host::named(name)?, slots));
    names.iter().zip(slots).map(entry).collect()
}

/// Expands `2(x2),1`.
fn slurm_counts(list: &str) -> Result<Vec<usize>> {
    let mut counts = Vec::new();
    for item in list.split(',') {
        let repeated = item.strip_suffix(')').and_then(|i| i.split_once("(x"));
        let (count, times) = repeated.unwrap_or((item, "1"));
        let times = text::count(times)?;
        ensure!(
            counts.len() + times <= MAX_HOSTS,
            "there are over {MAX_HOSTS} hosts"
        );
        counts.extend(std::iter::repeat_n(text::count(count)?, times));
    }
    Ok(counts)
}

/// Expands `a[01-03,7],r[1-2]n[1-2]`.
fn slurm_names(mut list: &str) -> Result<Vec<String>> {
    let (mut names, mut stems) = (Vec::new(), vec![String::new()]);
    loop {
        let (literal, rest) = list.split_at(list.find(['[', ',']).unwrap_or(list.len()));
        stems.iter_mut().for_each(|stem| *stem += literal);
        if let Some(rest) = rest.strip_prefix('[') {
            let (ranges, rest) = rest.split_once(']').context("a [ is not closed")?;
            let ends = slurm_range(ranges, (MAX_HOSTS - names.len()) / stems.len())?;
            let extend = |stem| ends.iter().map(move |end| format!("{stem}{end}"));
            (stems, list) = (stems.iter().flat_map(extend).collect(), rest);
        } else {
            names.append(&mut stems);
            match rest.strip_prefix(',') {
                Some(rest) => (stems, list) = (vec![String::new()], rest),
                None => return Ok(names),
            }
            ensure!(names.len() < MAX_HOSTS, "there are over {MAX_HOSTS} hosts");
        }
    }
}

/// Expands `01-03,7`, keeping leading zeros, into at most `room` numbers.
fn slurm_range(ranges: &str, room: usize) -> Result<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let width = low.len();
        let span = match (low.parse::<u64>(), high.parse()) {
            (Ok(low), Ok(high)) if low <= high && width <= 20 => low..=high,
            _ => bail!("{range:?} is not a range"),
        };
        let fits = span.end() - span.start() < (room - numbers.len()) as u64;
        ensure!(fits, "there are over {MAX_HOSTS} hosts");
        numbers.extend(span.map(|number| format!("{number:0width$}")));
    }
    Ok(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurm_ranges_expand() {
        assert_eq!(
            slurm_names("a[08-10,7],b,r[1-2]n[1,3]x").unwrap().join(" "),
            "a08 a09 a10 a7 b r1n1x r1n3x r2n1x r2n3x"
        );
        assert_eq!(slurm_counts("2(x2),1").unwrap(), [2, 2, 1]);
        for bad in [
            "a[1",
            "a[2-1]",
            "a[]",
            "a[0-99999999999]",
            "a[1-9999]b[1-9999]",
        ] {
            assert!(slurm_names(bad).is_err(), "{bad}");
        }
    }
}
