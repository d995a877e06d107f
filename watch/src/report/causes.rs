//! Finds the cause of a hang: a cycle, a rank that has gone, or collectives that differ.

use std::collections::{BTreeMap, HashMap};

use super::{Survey, lines, plain, ranks};
use crate::account::{Address, Name, Waiter, What};
use crate::sighting::State;

/// A longer cycle is shown by its two ends.
const LONGEST_CYCLE: usize = 6;
/// The most communicators, and calls on each, that are named as mismatched.
const MOST_MISMATCHES: usize = 4;

/// For each rank, those that it waits for, each with the thread that does.
type Graph<'a> = Vec<Vec<(usize, &'a Waiter)>>;

pub fn find(survey: &Survey) -> Vec<String> {
    let graph = graph(survey);
    let cycle = cycle(&graph).map(|cycle| describe_cycle(survey, cycle));
    (cycle
        .into_iter()
        .chain(absence(survey, &graph))
        .chain(mismatches(survey)))
    .collect()
}

fn graph<'a>(survey: &Survey<'a>) -> Graph<'a> {
    let lock = |it: &Address| Some((it.scope.as_ref()?.id, it.peer?.name));
    let mut holders = HashMap::new();
    for (index, description) in survey.descriptions() {
        holders.extend(
            description
                .locks
                .iter()
                .filter_map(|it| Some((lock(it)?, index))),
        );
    }
    let mut graph = vec![Vec::new(); survey.sightings.len()];
    for (index, description) in survey.descriptions() {
        for waiter in &description.waiters {
            let awaited = waiter.needs.iter().filter_map(|need| match need.what {
                What::Lock => holders.get(&lock(&need.address)?).copied(),
                _ => survey.index_of(need.address.peer?.name),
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
    let need = waiter
        .needs
        .first()
        .filter(|it| it.what == What::Collective)?;
    Some((need.address.scope.as_ref()?.id, &waiter.call))
}

fn describe_cycle(survey: &Survey, mut cycle: Vec<(usize, &Waiter)>) -> String {
    // Waits within one collective only reflect its algorithm, so they are merged.
    if cycle
        .iter()
        .any(|it| collective(it.1) != collective(cycle[0].1))
    {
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
    let name = |index: usize| ranks::list([survey.sightings[index].rank]);
    let step =
        |&(index, waiter): &(usize, &Waiter)| format!("{} ({})", name(index), plain(&waiter.call));
    let steps: Vec<_> = match &cycle[..] {
        [a, b, hidden @ .., last] if cycle.len() > LONGEST_CYCLE => {
            vec![
                step(a),
                step(b),
                format!("{} more", hidden.len()),
                step(last),
            ]
        }
        all => all.iter().map(step).collect(),
    };
    format!("cycle: {} -> {}", steps.join(" -> "), name(cycle[0].0))
}

/// The first rank that waits for one that is no longer in MPI.
fn absence(survey: &Survey, graph: &Graph) -> Option<String> {
    let edges = graph
        .iter()
        .enumerate()
        .flat_map(|(from, edges)| edges.iter().map(move |it| (from, it.0)));
    edges.into_iter().find_map(|(from, to)| {
        let ending = match survey.sightings[to].state {
            State::Left(_) | State::Exited(_) => "has finalized",
            State::Died(_) => "has ended",
            _ => return None,
        };
        let [from, to] = [from, to].map(|index| ranks::list([survey.sightings[index].rank]));
        Some(format!("cause: {from} waits for {to}, which {ending}"))
    })
}

fn mismatches(survey: &Survey) -> Vec<String> {
    let mut calls: BTreeMap<_, (_, BTreeMap<_, Vec<_>>)> = BTreeMap::new();
    for (index, description) in survey.descriptions() {
        for waiter in &description.waiters {
            if let Some((id, call)) = collective(waiter) {
                let scope = waiter.needs[0].address.scope.as_ref();
                let (_, by_call) = calls.entry(id).or_insert((scope, BTreeMap::new()));
                by_call
                    .entry(call)
                    .or_default()
                    .push(survey.sightings[index].rank);
            }
        }
    }
    let differing = calls.into_values().filter(|(_, by_call)| by_call.len() > 1);
    let describe = |(scope, by_call): (_, BTreeMap<&str, Vec<_>>)| {
        let side = |(call, mut ranks): (&str, Vec<_>)| {
            ranks.dedup();
            format!("{} in {}", ranks::list(ranks), plain(call))
        };
        let sides: Vec<_> = by_call
            .into_iter()
            .take(MOST_MISMATCHES)
            .map(side)
            .collect();
        format!(
            "mismatch: different collectives on {}: {}",
            lines::scope(scope),
            sides.join("; ")
        )
    };
    differing.take(MOST_MISMATCHES).map(describe).collect()
}
