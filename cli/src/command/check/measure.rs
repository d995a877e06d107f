//! What the ranks of `oxmpi check` do.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::library::{Comm, Mpi};

pub const SMALL: usize = 8;
pub const LARGE: usize = 4 << 20;

/// The lengths whose bytes are compared: from one that fits a cache line to one that needs a rendezvous.
const COMPARED: [usize; 4] = [1, 1000, 100_000, LARGE];

/// How long each figure is sampled, though never fewer than three times.
const SAMPLING: Duration = Duration::from_millis(40);

/// In one round each host is tested with one other. This limit bounds the time on any number of hosts.
const ROUNDS: usize = 8;

/// The figures of one pair of ranks.
#[derive(Clone, Serialize, Deserialize)]
pub struct Figures {
    pub transport: String,
    pub latency_us: f64,
    pub bandwidth_mb_s: f64,
}

/// What the first rank of a host found.
#[derive(Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub ranks: usize,
    /// With the number of the other rank's host, which may be this one.
    pub links: Vec<(usize, Figures)>,
}

/// Rank 0 gets the findings of each host, and the others get none.
pub fn everything(mpi: &Mpi, all_pairs: bool) -> Result<Vec<Host>> {
    let (world, name) = (mpi.world()?, mpi.host_name()?);
    let (sum, size) = (world.sum(world.rank as i64 + 1)?, world.size as i64);
    ensure!(
        sum == size * (size + 1) / 2,
        "{name}: a sum over all ranks came out as {sum}"
    );

    let host = world.split_by_host()?;
    let peers = world.split(host.rank == 0)?;
    let mut links = Vec::new();
    if host.rank < 2 && host.size >= 2 {
        let figures = meet(mpi, &host, 1 - host.rank).with_context(|| format!("within {name}"))?;
        links.extend(figures.map(|figures| (peers.rank, figures)));
    }
    if host.rank > 0 {
        return Ok(Vec::new());
    }
    for other in partners(peers.rank, peers.size, all_pairs) {
        let place = || format!("between {name} and host {other} of the list (counted from 0)");
        let figures = meet(mpi, &peers, other).with_context(place)?;
        links.extend(figures.map(|figures| (other, figures)));
    }
    let ranks = host.size;
    let own = Host { name, ranks, links };
    if peers.rank > 0 {
        peers.send(&serde_json::to_vec(&own)?, 0)?;
        return Ok(Vec::new());
    }
    let (mut hosts, mut room) = (vec![own], vec![0; LARGE]);
    for other in 1..peers.size {
        let length = peers.receive(&mut room, other)?;
        hosts.push(serde_json::from_slice(&room[..length])?);
    }
    Ok(hosts)
}

/// The hosts that `host` is tested with, in order. A pair's round is the sum of their numbers.
fn partners(host: usize, hosts: usize, all_pairs: bool) -> impl Iterator<Item = usize> {
    let rounds = if all_pairs { hosts } else { hosts.min(ROUNDS) };
    let sums = (0..rounds).map(move |round| round * hosts / rounds);
    (sums.map(move |sum| (sum + hosts - host) % hosts)).filter(move |&other| other != host)
}

/// The lower rank measures, and the higher sends each message back, until an empty one.
fn meet(mpi: &Mpi, comm: &Comm, other: usize) -> Result<Option<Figures>> {
    let mut back = vec![0; LARGE];
    if comm.rank > other {
        while let length @ 1.. = comm.receive(&mut back, other)? {
            comm.send(&back[..length], other)?;
        }
        return Ok(None);
    }

    let before = mpi.traffic()?;
    let mut out = vec![0; LARGE];
    for length in COMPARED {
        fastrand::fill(&mut out[..length]);
        comm.send(&out[..length], other)?;
        let received = comm.receive(&mut back, other)?;
        ensure!(
            back[..received] == out[..length],
            "a message of {length} bytes came back changed"
        );
    }
    let mut one_way = |length: usize, trips: u32| -> Result<f64> {
        let (start, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < 3 || start.elapsed() < SAMPLING {
            let sample = Instant::now();
            for _ in 0..trips {
                comm.send(&out[..length], other)?;
                comm.receive(&mut back, other)?;
            }
            samples.push(sample.elapsed().as_secs_f64() / f64::from(2 * trips));
        }
        Ok(median(samples))
    };
    let latency_us = one_way(SMALL, 10)? * 1e6;
    let bandwidth_mb_s = LARGE as f64 / one_way(LARGE, 1)? / 1e6;
    comm.send(&[], other)?;

    let growth = mpi.traffic()?.into_iter().zip(before);
    let busiest = growth.max_by_key(|((_, now), (_, before))| now - before);
    let ((transport, _), _) = busiest.context("the library counts no transport's bytes")?;
    Ok(Some(Figures {
        transport: transport.into(),
        latency_us,
        bandwidth_mb_s,
    }))
}

/// `values` must not be empty.
pub fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Simulates the rounds, and returns how many hosts each was tested with.
    fn play(hosts: usize, all_pairs: bool) -> Vec<usize> {
        let plan = |host| Vec::from_iter(partners(host, hosts, all_pairs));
        let plans: Vec<_> = (0..hosts).map(plan).collect();
        let mut done = vec![0; hosts];
        for _ in 0..hosts {
            for host in 0..hosts {
                if let Some(&other) = plans[host].get(done[host])
                    && plans[other].get(done[other]) == Some(&host)
                {
                    done[host] += 1;
                    done[other] += 1;
                }
            }
        }
        for (plan, &done) in plans.iter().zip(&done) {
            assert_eq!(BTreeSet::from_iter(plan).len(), done, "{hosts} hosts");
        }
        done
    }

    #[test]
    fn hosts_agree_on_their_meetings_and_meet_a_bounded_number() {
        for hosts in (1..40).chain([256, 1001]) {
            let expected = hosts.min(ROUNDS) - 1..=ROUNDS;
            assert!(
                play(hosts, false).iter().all(|met| expected.contains(met)),
                "{hosts} hosts"
            );
        }
        for hosts in 1..20 {
            assert_eq!(play(hosts, true), vec![hosts - 1; hosts]);
        }
    }
}
