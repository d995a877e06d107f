//! Decides whether a job is deadlocked.
//!
//! A thread answers a question only after it has read it, then looked for work, and found none. The
//! next question is asked only once every answer to this one is in, at a time T. Suppose that every
//! rank gives the same [`Snapshot`] to both, that there is no [`Uncertainty`], and that the job
//! goes on. Take the first thing that any thread does after T.
//!
//! - It does not come before that rank's second answer, since it would have changed the counters in
//!   that answer.
//! - It is not the work of a thread outside MPI, since those are idle, or may not call MPI.
//! - It is not the work of a signal handler, since a handler that could do any is an
//!   [`Uncertainty`].
//! - So a waiting thread, or a progress thread of the library, found work after a poll that began
//!   after T and found none. As this is the first event after T, the work is not a write to shared
//!   memory, which that poll would have seen.
//! - So a frame came from a network. But every frame that was sent had been received.
//!
//! So nothing happens after T. No step of this argument depends on how long anything takes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::answer::{Name, Snapshot, Uncertainty};
use crate::rank_state::{Rank, RankState, State};

/// The ranks that give rise to each uncertainty.
pub(crate) type Uncertainties = BTreeMap<Uncertainty, BTreeSet<Rank>>;

#[derive(Debug, PartialEq)]
pub(crate) enum Decision {
    /// Some rank is awake, or none is waiting.
    Running,
    /// Every rank waits, but not as it did at the last question.
    Changed,
    /// Nothing has happened since the last question. With no uncertainty, nothing ever will.
    Unchanged(Uncertainties),
}

/// Each rank's answer to the previous question.
pub(crate) type Previous = Vec<(Rank, Option<Snapshot>)>;

/// Compares the answers to a question with the `previous` ones, which they replace. `states` must
/// have every rank of the job, in order.
pub(crate) fn compare(previous: &mut Previous, states: &[RankState]) -> Decision {
    if (states.iter()).any(|it| matches!(it.state, State::Unseen | State::Awake { .. }))
        || states.iter().all(|it| it.state.has_left())
        || !is_one_job_a_world(states)
    {
        previous.clear();
        return Decision::Running;
    }
    let snapshot = |it: &RankState| (it.rank, it.state.snapshot().cloned());
    if std::mem::replace(previous, states.iter().map(snapshot).collect()) == *previous {
        Decision::Unchanged(uncertainties(states))
    } else {
        Decision::Changed
    }
}

/// Whether each world's ranks report one job. A rank that starts a job through another launcher
/// passes its page on to a process of that job.
fn is_one_job_a_world(states: &[RankState]) -> bool {
    let mut jobs = HashMap::new();
    states.iter().all(|RankState { rank, state, .. }| {
        (state.snapshot()).is_none_or(|Snapshot { name, .. }| {
            name.rank as usize == rank.rank
                && *jobs.entry(rank.world).or_insert(name.job) == name.job
        })
    })
}

fn uncertainties(states: &[RankState]) -> Uncertainties {
    let jobs: HashSet<_> = states.iter().filter_map(|it| it.state.job()).collect();
    let mut received = HashMap::<Name, HashMap<Name, u64>>::new();
    let mut has_networks = false;
    for RankState { state, .. } in states {
        if let State::Asleep(answer) = state {
            let traffic = &answer.snapshot.traffic;
            has_networks |= traffic.is_some();
            let from_each = traffic.iter().flatten().map(|it| (it.peer, it.received));
            received.insert(answer.snapshot.name, from_each.collect());
        }
    }
    let knows_unseen_job = |it: &Snapshot| it.other_jobs.iter().any(|job| !jobs.contains(job));
    let mut all = Uncertainties::new();
    for RankState { rank, state, .. } in states {
        let mut add = |reason| _ = all.entry(reason).or_default().insert(*rank);
        match state {
            State::Asleep(answer) if knows_unseen_job(&answer.snapshot) => {
                add(Uncertainty::OtherJob)
            }
            State::Left(_) => add(Uncertainty::Finalized),
            State::Died(1..) if has_networks => add(Uncertainty::UnknownTraffic),
            _ => {}
        }
        let Some(snapshot) = state.snapshot() else {
            continue;
        };
        snapshot.uncertainties.iter().copied().for_each(&mut add);
        // What was sent to a rank that has left can wake nobody.
        for traffic in snapshot.traffic.iter().flatten() {
            let arrived = received.get(&traffic.peer).map(|it| it.get(&snapshot.name));
            // A rank forgets a process of another job only once nothing more can come from it.
            let if_unlisted = match traffic.peer.job == snapshot.name.job {
                true => 0,
                false => traffic.sent,
            };
            if arrived.is_some_and(|it| it.copied().unwrap_or(if_unlisted) != traffic.sent) {
                add(Uncertainty::InFlight);
            }
        }
    }
    all
}
