//! A finished profile. Its fields are those of `oxmpi-profile.json`, and times are in nanoseconds.

use oxmpi_profile_record::{Amount, Communicator, Slot, Span};
use serde::Serialize;

use crate::grid::Run;
use crate::waits::Wait;

pub const FORMAT: &str = "oxmpi-profile";
/// Of all the files. It changes when a field goes or changes its meaning.
pub const VERSION: u32 = 1;

/// Everything that is known of a job.
#[derive(Serialize)]
pub struct Report {
    pub(crate) format: &'static str,
    pub(crate) version: u32,
    pub(crate) duration: u64,
    pub(crate) programs: Vec<Program>,
    pub(crate) hosts: Vec<Host>,
    pub(crate) ranks: Vec<Rank>,
    pub(crate) calls: Vec<Call>,
    pub(crate) communicators: Vec<Communicator>,
    pub(crate) waits: Vec<Wait>,
    pub(crate) arrivals_are_sampled: bool,
    pub(crate) traffic: Traffic,
    #[serde(skip)]
    pub(crate) timelines: Vec<Vec<Span>>,
}

#[derive(Serialize)]
pub struct Program {
    pub job: usize,
    pub command: Vec<String>,
    pub ranks: usize,
}

#[derive(Serialize)]
pub struct Host {
    pub name: String,
    pub clock_error: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    NoRecord,
    CutShort,
    Finalized,
}

#[derive(Default, Serialize)]
pub struct Rank {
    /// 0, or the number of the spawn that started it.
    pub job: usize,
    pub rank: usize,
    pub host: usize,
    pub ending: Ending,
    pub began: u64,
    pub ended: u64,
    pub recorded: u64,
    pub inside: u64,
    /// Each call with its count, time and bytes.
    pub calls: Vec<(Slot, u64, u64, u64)>,
}

impl Rank {
    pub fn has_record(&self) -> bool {
        self.ending != Ending::NoRecord
    }

    pub fn outside(&self) -> u64 {
        self.recorded - self.inside
    }

    /// Its rank, after the number of its job if it was spawned.
    pub fn label(&self) -> String {
        match self.job {
            0 => self.rank.to_string(),
            job => format!("{job}:{}", self.rank),
        }
    }
}

#[derive(Default, Serialize)]
pub struct Call {
    pub name: String,
    pub count: u64,
    pub time: u64,
    pub bytes: u64,
    /// The rank that spent longest in it, and how long.
    pub longest: (usize, u64),
}

#[derive(Serialize)]
pub struct Traffic {
    /// How many ranks share a row or a column.
    pub block: usize,
    pub point_to_point: Vec<Run>,
    pub collective: Vec<Run>,
    pub one_sided: Vec<Run>,
    pub waiting: Vec<Run>,
    pub to_other_jobs: Amount,
}
