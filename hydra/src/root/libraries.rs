//! Telling the user which ranks `--check` and `--profile` miss, because they run on another MPI.

use std::collections::HashSet;
use std::ffi::OsString;

use anyhow::Result;
use oxmpi_pmi::server::Report;

use super::Root;
use crate::protocol::RankId;

#[derive(Default)]
pub struct Libraries {
    /// The options that need oxmpi's library in the ranks.
    tools: Vec<&'static str>,
    has_ours: bool,
    /// The programs that are known to run on another.
    others: HashSet<OsString>,
}

const CHECK: &str = "--check";

impl Libraries {
    pub fn new(checks: bool, profiles: bool) -> Self {
        let tools = [checks.then_some(CHECK), profiles.then_some("--profile")];
        Self {
            tools: tools.into_iter().flatten().collect(),
            ..Self::default()
        }
    }

    pub fn are_wanted(&self) -> bool {
        !self.tools.is_empty()
    }
}

impl Root {
    pub(super) fn on_report(&mut self, id: RankId, report: Report) -> Result<()> {
        match report {
            Report::FinalizeFailed(cause) => _ = self.finalize_failures.insert(id, cause),
            Report::OwnLibrary => self.libraries.has_ours = true,
            // This is said at once, since a job whose ranks differ in their library may never end.
            Report::OtherLibrary => {
                let program = self.program_of(id).to_owned();
                if self.libraries.others.insert(program.clone()) {
                    self.console.say(&format!(
                        "warning: {} uses an MPI library other than oxmpi's, so its ranks are \
                         left out of {}; use `oxmpi run` in place of mpiexec",
                        program.display(),
                        self.libraries.tools.join(" and "),
                    ))?;
                }
            }
        }
        Ok(())
    }

    /// Warns if `--check` missed ranks, so that its silence is not taken for a clean result.
    /// The job must be over.
    pub(super) fn report_unchecked(&mut self) -> Result<()> {
        let libraries = &self.libraries;
        let may_be_ours =
            libraries.has_ours || self.status.is_some() && libraries.others.is_empty();
        if !libraries.tools.contains(&CHECK) || may_be_ours {
            return Ok(());
        }
        self.console.say(
            "warning: --check checked nothing: no rank started MPI with oxmpi's library; \
             `oxmpi which PROGRAM` tells which library a program loads",
        )?;
        self.flush_last_messages()
    }
}
