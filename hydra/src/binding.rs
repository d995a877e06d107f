//! Which processors and memory nodes a rank may use.

use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};
use nix::sched::CpuSet;
use oxmpi_sys::quota;
use oxmpi_sys::topology::{self, Cpus, Level};
use serde::{Deserialize, Serialize};

use crate::text;

const LEVELS: [(&str, Level); 10] = [
    ("hwthread", Level::Thread),
    ("core", Level::Core),
    ("l1cache", Level::Cache(1)),
    ("l2cache", Level::Cache(2)),
    ("l3cache", Level::Cache(3)),
    ("numa", Level::Numa),
    ("socket", Level::Socket),
    ("package", Level::Socket),
    ("board", Level::Machine),
    ("machine", Level::Machine),
];

/// How many memory nodes Linux can have.
pub const MAX_MEMORY_NODES: usize = 1024;

/// A number of hardware units of one kind, as in `core:2`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parts {
    level: String,
    count: usize,
}

impl FromStr for Parts {
    type Err = Error;

    fn from_str(spec: &str) -> Result<Self> {
        let (level, count) = spec.split_once(':').unwrap_or((spec, "1"));
        text::choice(level, &LEVELS)?;
        Ok(Self {
            level: level.into(),
            count: text::count(count)?,
        })
    }
}

impl Parts {
    fn among(&self, allowed: &Cpus) -> Result<Vec<Cpus>> {
        topology::parts(allowed, text::choice(&self.level, &LEVELS)?)
            .with_context(|| format!("the kernel describes no {}", self.level))
    }
}

/// The value of `-bind-to`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Binding {
    /// An even share of the NUMA nodes each, where that is safe.
    #[default]
    Auto,
    None,
    /// One processor each, in the kernel's order.
    RoundRobin,
    Parts(Parts),
    /// The processors of each local rank.
    User(Vec<Cpus>),
}

impl FromStr for Binding {
    type Err = Error;

    fn from_str(spec: &str) -> Result<Self> {
        let spec = spec.to_ascii_lowercase();
        let set = |list| Ok(Cpus::from_iter(text::numbers(list, '+', CpuSet::count())?));
        // Open MPI needs this suffix to oversubscribe a host. We always allow that.
        Ok(match spec.trim_end_matches(":overload-allowed") {
            "auto" => Self::Auto,
            "none" => Self::None,
            "rr" => Self::RoundRobin,
            spec => match spec.strip_prefix("user:") {
                Some(sets) => Self::User(sets.split(',').map(set).collect::<Result<_>>()?),
                None => Self::Parts(spec.parse()?),
            },
        })
    }
}

impl Binding {
    /// The processors of each of this host's first `ranks` ranks, among those that this process may
    /// use. A rank beyond the end of the list stays unbound.
    pub fn sets(&self, map_by: Option<&Parts>, ranks: usize) -> Result<Vec<Cpus>> {
        Ok(match self {
            Self::Auto if map_by.is_none() => numa_shares(ranks).unwrap_or_default(),
            Self::Auto | Self::None => Vec::new(),
            Self::User(sets) => sets.clone(),
            Self::RoundRobin => {
                let allowed = topology::affinity()?;
                let in_turn = allowed.iter().cycle().take(ranks);
                in_turn.map(|&cpu| [cpu].into()).collect()
            }
            Self::Parts(part) => {
                let (allowed, step) = (topology::affinity()?, map_by.unwrap_or(part));
                let (parts, steps) = (part.among(&allowed)?, step.among(&allowed)?);
                let set = |index| stepped(&parts, part.count, &steps, index * step.count);
                (0..ranks).map(set).collect()
            }
        })
    }
}

/// The default binding, if the host has several NUMA nodes and a processor for each rank.
fn numa_shares(ranks: usize) -> Option<Vec<Cpus>> {
    let allowed = topology::affinity().ok()?;
    if !(2..=allowed.len()).contains(&ranks) {
        return None;
    }
    let nodes = topology::parts(&allowed, Level::Numa)?;
    (nodes.len() > 1 && quota::cpus().is_none_or(|cpus| cpus >= ranks))
        .then(|| shares(&nodes, ranks))
}

/// Divides the processors evenly among the ranks, in order, and gives each rank every node that its
/// share touches. Any job thus loads all the nodes alike, and keeps all the processors for its threads.
fn shares(nodes: &[Cpus], ranks: usize) -> Vec<Cpus> {
    let node_of: Vec<_> = (nodes.iter().enumerate())
        .flat_map(|(node, cpus)| std::iter::repeat_n(node, cpus.len()))
        .collect();
    let start = |rank: usize| rank * node_of.len() / ranks;
    let touched = |rank: usize| &nodes[node_of[start(rank)]..=node_of[start(rank + 1) - 1]];
    (0..ranks)
        .map(|rank| touched(rank).iter().flatten().copied().collect())
        .collect()
}

/// The processors of `count` of the `parts`, for a rank that is `distance` along the `steps`.
fn stepped(parts: &[Cpus], count: usize, steps: &[Cpus], distance: usize) -> Cpus {
    let (lap, step) = (distance / steps.len(), distance % steps.len());
    // Once every `-map-by` unit has a rank, the next ranks take the next `-bind-to` units in each.
    let inside: Vec<_> = (0..parts.len())
        .filter(|&part| !parts[part].is_disjoint(&steps[step]))
        .collect();
    let first = inside[lap * count % inside.len()];
    let from_first = parts.iter().cycle().skip(first);
    let taken = from_first.take(parts.len().min(count));
    taken.flatten().copied().collect()
}

/// The value of `-membind`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Memory {
    #[default]
    Inherited,
    FirstTouch,
    Bind(Vec<usize>),
    Interleave(Vec<usize>),
}

impl FromStr for Memory {
    type Err = Error;

    fn from_str(spec: &str) -> Result<Self> {
        let nodes = |list| text::numbers(list, ',', MAX_MEMORY_NODES);
        let lower = spec.to_ascii_lowercase();
        Ok(match lower.split_once(':').unwrap_or((&lower, "")) {
            ("none", "") => Self::Inherited,
            ("firsttouch", "") => Self::FirstTouch,
            ("bind", list) => Self::Bind(nodes(list)?),
            ("interleave", list) => Self::Interleave(nodes(list)?),
            _ => bail!("{spec:?} is not one of none, firsttouch, bind:NODES, interleave:NODES"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Binds five ranks on eight processors, in parts and steps of the given widths.
    fn bind((width, count): (usize, usize), (step, stride): (usize, usize)) -> String {
        let split = |n| Vec::from_iter((0..8).step_by(n).map(|at| (at..at + n).collect()));
        let set = |index| stepped(&split(width), count, &split(step), index * stride).into_iter();
        let word = |index| set(index).map(|cpu| cpu.to_string()).collect::<String>();
        (0..5).map(word).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ranks_take_parts_in_turn_and_wrap() {
        assert_eq!(bind((2, 1), (2, 1)), "01 23 45 67 01");
        assert_eq!(bind((1, 3), (1, 3)), "012 345 067 123 456");
    }

    #[test]
    fn the_step_may_be_coarser_or_finer_than_the_part() {
        assert_eq!(bind((1, 1), (4, 1)), "0 4 1 5 2");
        assert_eq!(bind((1, 2), (4, 1)), "01 45 23 67 01");
        assert_eq!(bind((4, 1), (2, 1)), "0123 0123 4567 4567 0123");
    }

    #[test]
    fn consecutive_ranks_share_a_numa_node_and_a_small_job_uses_them_all() {
        let words = |nodes: &[&[usize]], ranks| {
            let nodes = Vec::from_iter(nodes.iter().map(|it| Cpus::from_iter(it.iter().copied())));
            let word = |cpus: &Cpus| cpus.iter().map(usize::to_string).collect::<String>();
            Vec::from_iter(shares(&nodes, ranks).iter().map(word)).join(" ")
        };
        let interleaved: [&[usize]; 2] = [&[0, 2, 4], &[1, 3, 5]];
        assert_eq!(words(&interleaved, 6), "024 024 024 135 135 135");
        assert_eq!(words(&interleaved, 3), "024 012345 135");
        assert_eq!(words(&[&[0, 1], &[2, 3], &[4, 5], &[6, 7]], 2), "0123 4567");
        assert_eq!(words(&[&[0], &[1, 2, 3]], 4), "0 123 123 123");
    }

    #[test]
    fn ranks_beyond_a_users_list_stay_unbound() {
        let binding: Binding = "user:0+2,1".parse().unwrap();
        assert_eq!(binding.sets(None, 3).unwrap(), [[0, 2].into(), [1].into()]);
    }
}
