//! Placing the ranks on the host's processors.
//!
//! The kernel is slow to spread ranks that yield to each other, so they start the job well spread.
//! Their affinity is left as it was, and the kernel is free to move them again.

use oxmpi_comm::comm::{self, Comm};
use oxmpi_datatype::Operation;
use oxmpi_engine::job::{self, Job};
use oxmpi_process::{Result, error};
use oxmpi_sys::quota;
use oxmpi_sys::topology::{self, Cpus, Level};

oxmpi_env::settings! {
    /// Whether a host's ranks act as if they outnumbered its processors. By default they count them.
    OVERSUBSCRIBED: Option<bool> = "";
}

/// Spreads the ranks, and says whether they outnumber the processors that they have between them.
pub fn settle(job: &Job, world: &Comm, allowed: &Cpus) -> Result<bool> {
    let told = OVERSUBSCRIBED
        .get()
        .map_err(|cause| error!(Other, "{cause}"))?;
    if job.node_ranks().len() < job.ranks_on_host() {
        // Without shared memory, exchanging affinity masks would open connections that the program may
        // not need.
        return Ok(told.unwrap_or(job.ranks_on_host() > likely_cpus(allowed)));
    }
    if job.is_single_node() {
        settle_among(job, world, allowed, told)
    } else {
        settle_among(job, &*comm::of_host(job)?, allowed, told)
    }
}

/// How many processors the host's ranks probably have between them. A rank that has whole NUMA nodes has
/// been given its share of the host.
fn likely_cpus(allowed: &Cpus) -> usize {
    let part = |level| topology::part_holding(*allowed.first()?, level);
    let has_node = part(Level::Numa).is_some_and(|node| node.is_subset(allowed));
    (has_node.then(|| part(Level::Machine)).flatten()).map_or(allowed.len(), |all| all.len())
}

/// The collectives are a team's: the communicator would remember groups that suit oversubscription.
fn settle_among(job: &Job, host: &Comm, allowed: &Cpus, told: Option<bool>) -> Result<bool> {
    let (rank, size) = (host.rank(), host.size());
    let mut words = [0; 2 + libc::CPU_SETSIZE as usize / 64];
    // Ranks may differ in their control groups and settings, so the first one's stand for all.
    if rank == 0 {
        words[0] = quota::cpus().unwrap_or(0) as u64;
        words[1] = told.map_or(0, |told| 1 + u64::from(told));
    }
    for cpu in allowed {
        words[2 + cpu / 64] |= 1 << (cpu % 64);
    }
    host.team()?.combine(Operation::BitOr, &mut words)?;
    let [quota, told, mask @ ..] = words;
    let cpus: Vec<_> = (0..64 * mask.len())
        .filter(|cpu| mask[cpu / 64] >> (cpu % 64) & 1 != 0)
        .collect();
    let host_cpus = cpus.iter().copied().collect();

    let mut here = topology::current().unwrap_or(0);
    let places = host.team()?.allgather(here)?;
    let is_full = size > 2 && (size..=2 * size).contains(&cpus.len());
    let ordered = is_full.then(|| place_in_order(rank, size, &caches(&host_cpus)?));
    let place = ordered
        .flatten()
        .or_else(|| better_place(rank, &places, &cpus));
    // It is only a hint, and a sandbox may refuse it.
    if let Some(cpu) = place.filter(|cpu| allowed.contains(cpu))
        && topology::visit(cpu).is_ok()
    {
        here = cpu;
    }
    job.set_host_cpus(host_cpus);
    if let Some(node) = topology::numa_node(here) {
        job::set_numa_node(node as u32)?;
    }
    Ok(match told {
        0 => cpus.len() < size || (1..size as u64).contains(&quota),
        told => told == 2,
    })
}

/// The processors of each L3 cache, one NUMA node after another, if there are several.
fn caches(cpus: &Cpus) -> Option<Vec<Cpus>> {
    let mut caches = Vec::new();
    for node in topology::parts(cpus, Level::Numa)? {
        caches.extend(topology::parts(&node, Level::Cache(3)).unwrap_or(vec![node]));
    }
    (caches.len() > 1).then_some(caches)
}

/// The place of a rank in a job that fills the host. Consecutive ranks get neighbouring cores, since the
/// groups of a collective are consecutive ranks. Within a cache, Linux numbers a thread of each core first.
fn place_in_order(rank: usize, ranks: usize, caches: &[Cpus]) -> Option<usize> {
    let total: usize = caches.iter().map(Cpus::len).sum();
    let (mut cpus_before, mut first) = (0, 0);
    for cache in caches {
        cpus_before += cache.len();
        let end = (cpus_before * ranks).div_ceil(total);
        if rank < end {
            return cache.iter().nth(rank - first).copied();
        }
        first = end;
    }
    None
}

/// Where `rank` should be, given where each rank is.
fn better_place(rank: usize, places: &[usize], cpus: &[usize]) -> Option<usize> {
    if places.len() > cpus.len() {
        // Neighbours, which talk most, then share a cache.
        return cpus.get(rank * cpus.len() / places.len()).copied();
    }
    // The kernel chose with other jobs in mind, so only a rank that shares a processor moves.
    let mut taken = Cpus::new();
    let movers: Vec<_> = (0..places.len())
        .filter(|&other| !taken.insert(places[other]))
        .collect();
    let mut vacant = cpus.iter().filter(|cpu| !taken.contains(cpu));
    vacant.nth(movers.binary_search(&rank).ok()?).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moves(places: &[usize], cpus: &[usize]) -> Vec<Option<usize>> {
        (0..places.len())
            .map(|rank| better_place(rank, places, cpus))
            .collect()
    }

    #[test]
    fn an_oversubscribed_job_is_spread_in_even_blocks() {
        assert_eq!(moves(&[3; 5], &[3, 7]), [3, 3, 3, 7, 7].map(Some));
    }

    #[test]
    fn a_job_that_fills_the_host_takes_the_caches_in_order() {
        let caches = [[0, 2, 4, 6].into(), [1, 3, 5, 7].into()];
        let places = |ranks| {
            Vec::from_iter((0..ranks).flat_map(|rank| place_in_order(rank, ranks, &caches)))
        };
        assert_eq!(places(4), [0, 2, 1, 3]);
        assert_eq!(places(7), [0, 2, 4, 6, 1, 3, 5]);
    }

    #[test]
    fn otherwise_only_ranks_that_share_a_processor_move() {
        let expected = [None, None, Some(0), Some(3)];
        assert_eq!(moves(&[2, 1, 2, 1], &[0, 1, 2, 3, 4]), expected);
    }
}
