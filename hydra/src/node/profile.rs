//! A node's part in a profile: it holds its ranks' records, and sends each up when its rank has ended.

use std::collections::HashMap;
use std::ffi::CString;
use std::os::fd::{AsRawFd, OwnedFd};

use anyhow::{Context, Result};
use oxmpi_pmi::server::Stage;
use oxmpi_profile::record::{DESCRIPTOR_VARIABLE, Recording, Region, now};

use super::Node;
use super::program::assignment;
use crate::hosts::HostId;
use crate::protocol::{RankId, Up};

pub type Records = HashMap<RankId, Region>;

impl Node {
    /// If the job is profiled, makes a record for a rank of a world of `size`, and names it in `env`.
    pub(super) fn open_record(
        &mut self,
        id: RankId,
        size: usize,
        env: &mut Vec<CString>,
    ) -> Result<Option<OwnedFd>> {
        if !self.config.profile {
            return Ok(None);
        }
        let (region, descriptor) =
            Region::create(size).context("cannot make room for a profile")?;
        let number = descriptor.as_raw_fd().to_string();
        env.push(assignment(DESCRIPTOR_VARIABLE, number)?);
        self.records.insert(id, region);
        Ok(Some(descriptor))
    }

    pub(super) fn send_record(&mut self, id: RankId, stage: Stage) {
        let cut_short = (stage != Stage::Finalized).then(now);
        if let Some(mut region) = self.records.remove(&id)
            && let Some(recording) = Recording::read(&region.record(), cut_short)
        {
            self.outbox.push_back(Up::Recorded(id, recording.into()));
        }
    }

    pub(super) fn tell_time(&mut self, host: HostId, asked: u64) {
        if self.host == Some(host) {
            self.outbox.push_back(Up::Time(host, asked, now()));
        }
    }
}
