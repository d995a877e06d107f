//! How a file's ranks lie over hosts.

use bytemuck::{Pod, Zeroable};
use oxmpi_runtime::{Result, job};
use rustc_hash::FxHashSet;

use crate::team::Team;
use crate::two_phase;

/// It is the same on all ranks.
pub struct Spread {
    pub hosts: usize,
    pub shares_memory: bool,
    /// Whether the whole job is on one host. It is not enough that the file's ranks are, since
    /// other ranks may open the file too.
    pub is_job_on_one_host: bool,
    /// Whether every rank has the file on a disk of its own host.
    pub is_local: bool,
    /// The ranks, in the order in which they become aggregators.
    pub candidates: Vec<usize>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Report {
    host: u64,
    shares_memory: u16,
    is_job_single_node: u16,
    is_local: u32,
}

impl Spread {
    pub async fn survey(team: &Team<true>, is_local: bool) -> Result<Self> {
        let job = job::current().expect("there is a communicator, so there is a job");
        let group = team.0.comm().group();
        let shares_memory = group.processes().all(|process| job.is_intra_node(process));
        let mine = Report {
            host: job.host_of(group.process(team.rank())).map_or(0, u64::from),
            shares_memory: shares_memory.into(),
            is_job_single_node: (shares_memory && job.is_single_node()).into(),
            is_local: is_local.into(),
        };
        let reports = team.gather(mine).await?;
        let hosts = Vec::from_iter(reports.iter().map(|report| report.host));
        Ok(Self {
            hosts: FxHashSet::from_iter(&hosts).len(),
            shares_memory: reports.iter().all(|report| report.shares_memory != 0),
            is_job_on_one_host: reports.iter().all(|report| report.is_job_single_node != 0),
            is_local: reports.iter().all(|report| report.is_local != 0),
            candidates: two_phase::candidates(&hosts),
        })
    }
}
