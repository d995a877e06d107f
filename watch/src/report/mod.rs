//! Writes the reports of deadlocks, stalls and status.

mod causes;
mod groups;
mod lines;
mod ranks;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

use crate::account::{Doubt, Name, WaitDescription};
use crate::judge::Doubts;
use crate::sighting::{Rank, Sighting, State};
use crate::signals;

/// The states of a job's ranks, in order, with an index by process name.
struct Survey<'a> {
    sightings: &'a [Sighting],
    worlds: HashMap<u64, usize>,
}

impl<'a> Survey<'a> {
    fn new(sightings: &'a [Sighting]) -> Self {
        let world = |it: &Sighting| Some((it.state.job()?, it.rank.world));
        Self {
            sightings,
            worlds: sightings.iter().filter_map(world).collect(),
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
        self.sightings
            .binary_search_by_key(&rank, |it| it.rank)
            .ok()
    }

    fn size_of(&self, world: usize) -> usize {
        let end = self.sightings.partition_point(|it| it.rank.world <= world);
        self.sightings[..end]
            .last()
            .map_or(1, |it| it.rank.rank + 1)
    }

    /// Each rank that is asleep, by its index.
    fn descriptions(&self) -> impl Iterator<Item = (usize, &'a WaitDescription)> {
        (self.sightings.iter().enumerate()).filter_map(|(index, it)| match &it.state {
            State::Asleep(account) => Some((index, &account.description)),
            _ => None,
        })
    }

    /// The groups of ranks, followed by the causes of the hang.
    fn explain(&self) -> String {
        let causes = causes::find(self)
            .into_iter()
            .map(|cause| format!("\n  {cause}"));
        groups::describe(self, true) + &causes.collect::<String>()
    }
}

/// Keeps a user's text on one line, and away from the terminal's controls.
fn plain(text: &str) -> String {
    const LONGEST: usize = 160;
    let shown = |c: char| match c {
        '"' | '\'' | '\\' => c.into(),
        _ => c.escape_debug().to_string(),
    };
    let ellipsis = text.chars().nth(LONGEST).map(|_| "...".into());
    text.chars()
        .take(LONGEST)
        .map(shown)
        .chain(ellipsis)
        .collect()
}

/// The report of a job that certainly cannot go on.
pub(crate) fn deadlock(sightings: &[Sighting], is_ended: bool) -> String {
    let ending = if is_ended {
        "so the job is ended"
    } else {
        "and the job is left running"
    };
    format!(
        "deadlock: no rank can go on, {ending}{}",
        Survey::new(sightings).explain()
    )
}

/// The report of a job that has stood still for `time`, and may yet go on.
pub(crate) fn stall(sightings: &[Sighting], doubts: &Doubts, time: Duration) -> String {
    let mut text = format!(
        "every rank has been waiting for {} s, but the job may yet go on and is left running{}",
        time.as_secs(),
        Survey::new(sightings).explain()
    );
    for (doubt, ranks) in doubts {
        let why = match doubt {
            Doubt::Thread => "another thread may still call MPI",
            Doubt::Generalized => "a generalized request may still be completed",
            Doubt::Port => "another job may still connect or answer",
            Doubt::OtherJob => "a connected job, which cannot be seen from here, may still send",
            Doubt::Debugger => "a debugger is attached",
            Doubt::InFlight => "data that was sent is still on the network",
            Doubt::Departed => "the process still runs after MPI_Finalize",
            Doubt::Unaccounted => "it is not known whether all that was sent has arrived",
            Doubt::Signals(set) => &format!("a handler of {} may still run", signal_names(*set)),
        };
        text += &format!(
            "\n  uncertain because of {}: {why}",
            ranks::list(ranks.iter().copied())
        );
    }
    text
}

fn signal_names(set: u64) -> String {
    let signals = (1..=64).filter(|signal| set >> (signal - 1) & 1 != 0);
    Vec::from_iter(signals.map(signals::name)).join(" or ")
}

/// What each rank is doing. `silent` more are on hosts that did not answer.
pub(crate) fn status(sightings: &[Sighting], silent: usize) -> String {
    let survey = Survey::new(sightings);
    let (waiting, all) = (survey.descriptions().count(), sightings.len() + silent);
    let mut text = format!(
        "{waiting} of {all} ranks are waiting in MPI{}",
        groups::describe(&survey, false)
    );
    if silent > 0 {
        text += &format!("\n  ranks on hosts that do not answer: {silent}");
    }
    text
}
