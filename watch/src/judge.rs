//! Decides whether a job is deadlocked.
//!
//! A thread answers a question only after it has read it, then looked for work, and found none. The
//! next question is asked only once every answer to this one is in, at a time T. Suppose that every
//! rank gives the same [`Standing`] to both, that there is no [`Doubt`], and that the job goes on.
//! Take the first thing that any thread does after T.
//!
//! - It does not come before that rank's second answer, since it would have changed the counters in
//!   that answer.
//! - It is not the work of a thread outside MPI, since those are idle, or may not call MPI.
//! - It is not the work of a signal handler, since a handler that could do any is a [`Doubt`].
//! - So a waiting thread, or a progress thread of the library, found work after a poll that began
//!   after T and found none. As this is the first event after T, the work is not a write to shared
//!   memory, which that poll would have seen.
//! - So a frame came from a network. But every frame that was sent had been received.
//!
//! So nothing happens after T. No step of this argument depends on how long anything takes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::account::{Doubt, Name, Standing};
use crate::sighting::{Rank, Sighting, State};

/// The ranks that give rise to each doubt.
pub(crate) type Doubts = BTreeMap<Doubt, BTreeSet<Rank>>;

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    /// Some rank is awake, or none is waiting.
    Moving,
    /// Every rank waits, but not as it did at the last question.
    Settling,
    /// Nothing has happened since the last question. With no doubts, nothing ever will.
    Still(Doubts),
}

/// Compares the answers to each question with those to the one before.
#[derive(Default)]
pub(crate) struct Judge {
    before: Vec<(Rank, Option<Standing>)>,
}

impl Judge {
    /// `survey` must have every rank of the job, in order.
    pub fn hear(&mut self, survey: &[Sighting]) -> Verdict {
        let states = || survey.iter().map(|it| &it.state);
        if states().any(|it| matches!(it, State::Unseen | State::Awake { .. }))
            || !states().any(|it| matches!(it, State::Asleep(_)))
            || !is_one_job_a_world(survey)
        {
            self.before.clear();
            return Verdict::Moving;
        }
        let standing = |it: &Sighting| (it.rank, it.state.standing().cloned());
        let before = std::mem::replace(&mut self.before, survey.iter().map(standing).collect());
        if before == self.before {
            Verdict::Still(doubts(survey))
        } else {
            Verdict::Settling
        }
    }
}

/// Whether each world's ranks report one job. A rank that starts a job through another launcher
/// passes its page on to a process of that job.
fn is_one_job_a_world(survey: &[Sighting]) -> bool {
    let mut jobs = HashMap::new();
    survey.iter().all(|Sighting { rank, state, .. }| {
        (state.standing()).is_none_or(|Standing { name, .. }| {
            name.rank as usize == rank.rank
                && *jobs.entry(rank.world).or_insert(name.job) == name.job
        })
    })
}

fn doubts(survey: &[Sighting]) -> Doubts {
    let jobs: HashSet<_> = survey.iter().filter_map(|it| it.state.job()).collect();
    let mut received = HashMap::<Name, HashMap<Name, u64>>::new();
    let mut has_networks = false;
    for sighting in survey {
        if let State::Asleep(account) = &sighting.state {
            let flows = &account.standing.flows;
            has_networks |= flows.is_some();
            let from_each = flows.iter().flatten().map(|it| (it.peer, it.received));
            received.insert(account.standing.name, from_each.collect());
        }
    }
    let mut doubts = Doubts::new();
    for Sighting { rank, state, .. } in survey {
        let mut doubt = |doubt| _ = doubts.entry(doubt).or_default().insert(*rank);
        match state {
            State::Asleep(account)
                if !account
                    .standing
                    .other_jobs
                    .iter()
                    .all(|job| jobs.contains(job)) =>
            {
                doubt(Doubt::OtherJob)
            }
            State::Left(_) => doubt(Doubt::Departed),
            State::Died(1..) if has_networks => doubt(Doubt::Unaccounted),
            _ => {}
        }
        let Some(standing) = state.standing() else {
            continue;
        };
        standing.doubts.iter().copied().for_each(&mut doubt);
        // What was sent to a rank that has left can wake nobody.
        for flow in standing.flows.iter().flatten() {
            let arrived = received.get(&flow.peer).map(|it| it.get(&standing.name));
            // A rank forgets a process of another job only once nothing more can come from it.
            let if_unlisted = match flow.peer.job == standing.name.job {
                true => 0,
                false => flow.sent,
            };
            if arrived.is_some_and(|it| it.copied().unwrap_or(if_unlisted) != flow.sent) {
                doubt(Doubt::InFlight);
            }
        }
    }
    doubts
}
