//! Placing the ranks on the host's processors.
//!
//! The kernel is slow to spread ranks that yield to each other, so they start the job well spread.
//! Their affinity is left as it was, and the kernel is free to move them again.

use oxmpi_check::Kind;
use oxmpi_comm::comm::{self, Comm};
use oxmpi_datatype::Operation;
use oxmpi_engine::job::Job;
use oxmpi_process::Result;
use oxmpi_sys::quota;
use oxmpi_sys::topology::{self, Cpus};

/// Spreads the ranks, and says whether they outnumber the processors that they have between them.
pub fn settle(job: &Job, world: &Comm, allowed: &Cpus) -> Result<bool> {
    if job.node_ranks().len() < job.ranks_on_host() {
        // Without shared memory, exchanging affinity masks would open connections that the program may
        // not need.
        return Ok(job.ranks_on_host() > allowed.len());
    }
    if job.is_single_node() {
        settle_among(job, world, allowed)
    } else {
        settle_among(job, &*comm::of_host(job)?, allowed)
    }
}

fn settle_among(job: &Job, host: &Comm, allowed: &Cpus) -> Result<bool> {
    let (rank, size) = (host.rank(), host.size());
    // Ranks may be in different control groups, so the first one's quota stands for all.
    let quota = (rank == 0).then(quota::cpus).flatten();
    let mut words = [0; 1 + libc::CPU_SETSIZE as usize / 64];
    words[0] = quota.unwrap_or(0) as u64;
    for cpu in allowed {
        words[1 + cpu / 64] |= 1 << (cpu % 64);
    }
    host.team()?.combine(Operation::BitOr, &mut words)?;
    let [quota, mask @ ..] = words;
    let cpus: Vec<_> = (0..64 * mask.len())
        .filter(|cpu| mask[cpu / 64] >> (cpu % 64) & 1 != 0)
        .collect();
    job.set_host_cpus(cpus.iter().copied().collect());

    let here = topology::current().unwrap_or(0);
    let places = comm::allgather(host, Kind::Other, here)?;
    if let Some(cpu) = better_place(rank, &places, &cpus).filter(|cpu| allowed.contains(cpu)) {
        // It is only a hint, and a sandbox may refuse it.
        let _ = topology::visit(cpu);
    }
    Ok(cpus.len() < size || (1..size as u64).contains(&quota))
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
    fn otherwise_only_ranks_that_share_a_processor_move() {
        let expected = [None, None, Some(0), Some(3)];
        assert_eq!(moves(&[2, 1, 2, 1], &[0, 1, 2, 3, 4]), expected);
    }
}
