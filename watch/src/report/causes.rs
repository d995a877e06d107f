//! Finds the cause of a hang: a cycle, a rank that has gone, or collectives that differ.

use std::collections::{BTreeMap, HashMap};

use super::{JobState, lines, plain, ranks};
use crate::answer::{Address, Name, Waiter, What};
use crate::rank_state::State;

/// A longer cycle is shown by its two ends.
const LONGEST_CYCLE: usize = 6;
/// The most communicators, and calls on each, that are named as mismatched.
const MOST_MISMATCHES: usize = 4;

/// For each rank, those that it waits for, each with the thread that does.
type Graph<'a> = Vec<Vec<(usize, &'a Waiter)>>;

pub fn find(job: &JobState) -> impl Iterator<Item = String> {
    let graph = graph(job);
    let cycle = cycle(&graph).map(|cycle| describe_cycle(job, cycle));
    let causes = cycle.into_iter().chain(finished_peer(job, &graph));
    causes.chain(mismatches(job))
}

fn graph<'a>(job: &JobState<'a>) -> Graph<'a> {
    let lock = |it: &Address| Some((it.scope.as_ref()?.id, it.peer?.name));
    let mut holders = HashMap::new();
    for (index, description) in job.descriptions() {
        for held in description.locks.iter().filter_map(lock) {
            holders.insert(held, index);
        }
    }
    let mut graph = vec![Vec::new(); job.states.len()];
    for (index, description) in job.descriptions() {
        for waiter in &description.waiters {
            let awaited = waiter.needs.iter().filter_map(|need| match need.what {
                What::Lock => holders.get(&lock(&need.address)?).copied(),
                _ => job.index_of(need.address.peer?.name),
            });
            graph[index].extend(awaited.map(|awaited| (awaited, waiter)));
        }
    }
    graph
}

/// The first cycle that a depth-first search finds.
fn cycle<'a>(graph: &Graph<'a>) -> Option<Vec<(usize, &'a Waiter)>> {
    // How many of each rank's edges have been followed.
    let mut followed = vec![0; graph.len()];
    let mut place_on_path = vec![None; graph.len()];
    for start in 0..graph.len() {
        let mut path = vec![start];
        place_on_path[start] = Some(0);
        while let Some(&rank) = path.last() {
            let Some(&(next, _)) = graph[rank].get(followed[rank]) else {
                place_on_path[rank] = None;
                path.pop();
                continue;
            };
            followed[rank] += 1;
            if let Some(place) = place_on_path[next] {
                let step = |&rank: &usize| (rank, graph[rank][followed[rank] - 1].1);
                return Some(path[place..].iter().map(step).collect());
            }
            place_on_path[next] = Some(path.len());
            path.push(next);
        }
    }
    None
}

/// The blocking collective that a thread is in, and its communicator.
fn collective(waiter: &Waiter) -> Option<((u64, Name), &str)> {
    let need = waiter.needs.first()?;
    let scope = need.address.scope.as_ref()?;
    (need.what == What::Collective).then_some((scope.id, &waiter.call))
}

fn describe_cycle(job: &JobState, mut cycle: Vec<(usize, &Waiter)>) -> String {
    // Waits within one collective only reflect its algorithm, so they are merged.
    let first = collective(cycle[0].1);
    if cycle.iter().any(|it| collective(it.1) != first) {
        let is_inner = |later: &Waiter, earlier: &Waiter| {
            collective(later).is_some_and(|it| Some(it) == collective(earlier))
        };
        cycle.dedup_by(|later, earlier| is_inner(later.1, earlier.1));
        if is_inner(cycle[0].1, cycle[cycle.len() - 1].1) {
            cycle.remove(0);
        }
    }
    let first = (0..cycle.len()).min_by_key(|&at| cycle[at].0).unwrap_or(0);
    cycle.rotate_left(first);
    let step = |&(index, waiter): &(usize, &Waiter)| {
        format!("{} ({})", job.label(index), plain(&waiter.call))
    };
    let steps: Vec<_> = match &cycle[..] {
        [a, b, hidden @ .., last] if cycle.len() > LONGEST_CYCLE => {
            let middle = format!("{} more", hidden.len());
            vec![step(a), step(b), middle, step(last)]
        }
        all => all.iter().map(step).collect(),
    };
    format!("cycle: {} -> {}", steps.join(" -> "), job.label(cycle[0].0))
}

/// The first rank that waits for one that is no longer in MPI.
fn finished_peer(job: &JobState, graph: &Graph) -> Option<String> {
    for (from, edges) in graph.iter().enumerate() {
        for &(to, _) in edges {
            let ending = match job.states[to].state {
                State::Left(_) | State::Exited(_) => "has finalized",
                State::Died(_) => "has ended",
                _ => continue,
            };
            let (from, to) = (job.label(from), job.label(to));
            return Some(format!("cause: {from} waits for {to}, which {ending}"));
        }
    }
    None
}

fn mismatches(job: &JobState) -> Vec<String> {
    let mut calls: BTreeMap<_, (_, BTreeMap<_, Vec<_>>)> = BTreeMap::new();
    for (index, description) in job.descriptions() {
        for waiter in &description.waiters {
            if let Some((id, call)) = collective(waiter) {
                let scope = waiter.needs[0].address.scope.as_ref();
                let (_, by_call) = calls.entry(id).or_insert((scope, BTreeMap::new()));
                let rank = job.states[index].rank;
                by_call.entry(call).or_default().push(rank);
            }
        }
    }
    let differing = calls.into_values().filter(|(_, by_call)| by_call.len() > 1);
    let describe = |(scope, by_call): (_, BTreeMap<&str, Vec<_>>)| {
        let side = |(call, mut ranks): (&str, Vec<_>)| {
            ranks.dedup();
            format!("{} in {}", ranks::list(ranks), plain(call))
        };
        let sides = by_call.into_iter().take(MOST_MISMATCHES).map(side);
        let (scope, sides) = (lines::scope(scope), Vec::from_iter(sides).join("; "));
        format!("mismatch: different collectives on {scope}: {sides}")
    };
    differing.take(MOST_MISMATCHES).map(describe).collect()
}
