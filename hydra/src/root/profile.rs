//! The root's part in a profile: it measures the other hosts' clock offsets, gathers the records, and reports.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use oxmpi_profile::record::now;
use oxmpi_profile::{Collector, Folder, Section};

use super::plan::Plan;
use super::{LAUNCH_FAILED, Phase, Root};
use crate::hosts::{HostId, Hosts};
use crate::protocol::{Down, Up};

/// In one round a host's clock is read this many times, and the quickest reply is used.
const QUESTIONS: u32 = 16;
/// The pause between rounds is an eighth of the time that the job has run, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Profiler {
    collector: Collector,
    folder: Folder,
    /// How many answers each proxy still owes in this round.
    owed: BTreeMap<HostId, u32>,
    pub next_round: Option<Instant>,
}

impl Profiler {
    /// Fails if the files could not be written in `folder`.
    pub fn new(folder: PathBuf) -> Result<Self> {
        Ok(Self {
            collector: Collector::default(),
            folder: Folder::prepare(folder)?,
            owed: BTreeMap::new(),
            next_round: None,
        })
    }

    pub fn add_world(&mut self, plan: &Plan, hosts: &Hosts) {
        let words =
            |argv: &[OsString]| Vec::from_iter(argv.iter().map(|it| it.to_string_lossy().into()));
        let sections = plan.sections.iter().map(|section| Section {
            command: words(&section.argv),
            ranks: section.count,
        });
        let hosts = plan.hosts.iter().map(|&id| (id, &*hosts.get(id).name));
        self.collector.add_world(sections.collect(), hosts);
    }
}

impl Root {
    /// Passes a message to the profiler. Returns it, unless it concerns only the profile.
    pub(super) fn offer_to_profile(&mut self, message: Up) -> Result<Option<Up>> {
        let Some(profiler) = &mut self.profiler else {
            return Ok(Some(message));
        };
        match message {
            Up::Recorded(id, recording) => {
                profiler.collector.add(id.world, id.rank, *recording);
                return Ok(None);
            }
            Up::Exited(id, ..) => profiler.collector.note_end(id.world),
            Up::Ready(host) => {
                profiler.owed.insert(host, QUESTIONS);
                profiler
                    .next_round
                    .get_or_insert(Instant::now() + SHORTEST_PAUSE);
                self.node.handle(Down::TellTime(host, now()))?;
            }
            Up::Time(host, asked, answer) => {
                profiler.collector.note_time(host, asked, answer, now());
                let owed = profiler.owed.entry(host).or_default();
                *owed = owed.saturating_sub(1);
                // A proxy that exits with unread data resets its connection, which could lose its last messages.
                if *owed > 0 && self.phase == Phase::Running {
                    self.node.handle(Down::TellTime(host, now()))?;
                }
            }
            _ => {}
        }
        Ok(Some(message))
    }

    /// Starts a round of clock readings, if one is due.
    pub(super) fn follow_clocks(&mut self, instant: Instant) -> Result<()> {
        let Some(profiler) = &mut self.profiler else {
            return Ok(());
        };
        if profiler.next_round.take_if(|due| *due <= instant).is_some()
            && self.phase == Phase::Running
        {
            let pause = ((instant - self.started) / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            profiler.next_round = Some(instant + pause);
            for (&host, owed) in profiler.owed.iter_mut().filter(|(_, owed)| **owed == 0) {
                *owed = QUESTIONS;
                self.node.handle(Down::TellTime(host, now()))?;
            }
        }
        Ok(())
    }

    /// Writes the files and the summary of a job that is over.
    pub(super) fn report_profile(&mut self) -> Result<()> {
        let Some(profiler) = self.profiler.take() else {
            return Ok(());
        };
        let Some(report) = profiler.collector.finish() else {
            let text = "there is no profile: no rank started MPI with this oxmpi's library";
            self.console.say(text)?;
            return self.flush_last_messages();
        };
        let summary = report.summary();
        match profiler.folder.write(&report) {
            Ok(files) => self.console.say(&format!("{summary}\n\n{files}"))?,
            Err(error) => {
                self.status.get_or_insert(LAUNCH_FAILED);
                self.console.say(&summary)?;
                self.console.say(&format!("{error:#}"))?;
            }
        }
        self.flush_last_messages()
    }
}
