//! Writes the reports of deadlocks, stalls and status.

mod causes;
mod groups;
mod lines;
mod ranks;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

use crate::answer::{Name, Uncertainty, WaitDescription};
use crate::decision::Uncertainties;
use crate::rank_state::{Rank, RankState, State};
use crate::signals;

/// The states of a job's ranks, in order, with an index by process name.
struct JobState<'a> {
    states: &'a [RankState],
    worlds: HashMap<u64, usize>,
}

impl<'a> JobState<'a> {
    fn new(states: &'a [RankState]) -> Self {
        let world = |it: &RankState| Some((it.state.job()?, it.rank.world));
        Self {
            states,
            worlds: states.iter().filter_map(world).collect(),
        }
    }

    fn rank_of(&self, name: Name) -> Option<Rank> {
        Some(Rank {
            world: *self.worlds.get(&name.job)?,
            rank: name.rank as usize,
        })
    }

    fn index_of(&self, name: Name) -> Option<usize> {
        let rank = self.rank_of(name)?;
        self.states.binary_search_by_key(&rank, |it| it.rank).ok()
    }

    fn size_of(&self, world: usize) -> usize {
        let end = self.states.partition_point(|it| it.rank.world <= world);
        self.states[..end].last().map_or(1, |it| it.rank.rank + 1)
    }

    /// "rank 3", for the rank at `index`.
    fn label(&self, index: usize) -> String {
        self.states[index].rank.to_string()
    }

    /// Each rank that is asleep, by its index.
    fn descriptions(&self) -> impl Iterator<Item = (usize, &'a WaitDescription)> {
        (self.states.iter().enumerate()).filter_map(|(index, it)| match &it.state {
            State::Asleep(answer) => Some((index, &answer.description)),
            _ => None,
        })
    }

    /// The groups of ranks, followed by the causes of the hang.
    fn explain(&self) -> String {
        let groups = groups::describe(self, true);
        causes::find(self).fold(groups, |text, cause| text + "\n  " + &cause)
    }
}

/// Keeps a user's text on one line, and away from the terminal's controls.
fn plain(text: &str) -> String {
    const LONGEST: usize = 160;
    let shown = |c: char| match c {
        '"' | '\'' | '\\' => c.into(),
        _ => c.escape_debug().to_string(),
    };
    let start = String::from_iter(text.chars().take(LONGEST).map(shown));
    start + text.chars().nth(LONGEST).map_or("", |_| "...")
}

/// The report of a job that certainly cannot go on.
pub(crate) fn deadlock(states: &[RankState], is_ended: bool) -> String {
    let ending = if is_ended {
        "so the job is ended"
    } else {
        "and the job is left running"
    };
    let details = JobState::new(states).explain();
    format!("deadlock: no rank can go on, {ending}{details}")
}

/// The report of a job that has made no progress for `time`, and may yet go on.
pub(crate) fn stall(states: &[RankState], uncertainties: &Uncertainties, time: Duration) -> String {
    let mut text = format!(
        "every rank has been waiting for {} s, but the job may yet go on and is left running{}",
        time.as_secs(),
        JobState::new(states).explain()
    );
    for (reason, ranks) in uncertainties {
        let why = match reason {
            Uncertainty::Thread => "another thread may still call MPI",
            Uncertainty::Generalized => "a generalized request may still be completed",
            Uncertainty::Port => "another job may still connect or answer",
            Uncertainty::OtherJob => {
                "a connected job, which cannot be seen from here, may still send"
            }
            Uncertainty::Debugger => "a debugger is attached",
            Uncertainty::InFlight => "data that was sent is still on the network",
            Uncertainty::Finalized => "the process still runs after MPI_Finalize",
            Uncertainty::UnknownTraffic => "it is not known whether all that was sent has arrived",
            Uncertainty::Signals(set) => {
                &format!("a handler of {} may still run", signal_names(*set))
            }
        };
        let ranks = ranks::list(ranks.iter().copied());
        text += &format!("\n  uncertain because of {ranks}: {why}");
    }
    text
}

fn signal_names(set: u64) -> String {
    let signals = (1..=64).filter(|signal| set >> (signal - 1) & 1 != 0);
    Vec::from_iter(signals.map(signals::name)).join(" or ")
}

/// What each rank is doing. `silent` more are on hosts that did not answer.
pub(crate) fn status(states: &[RankState], silent: usize) -> String {
    let job = JobState::new(states);
    let (waiting, all) = (job.descriptions().count(), states.len() + silent);
    let groups = groups::describe(&job, false);
    let mut text = format!("{waiting} of {all} ranks are waiting in MPI{groups}");
    if silent > 0 {
        text += &format!("\n  ranks on hosts that do not answer: {silent}");
    }
    text
}
