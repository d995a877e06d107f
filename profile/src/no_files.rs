//! Takes the place of `folder.rs` in a build without the feature `files`.

use std::path::PathBuf;

use anyhow::Result;

use crate::Report;

/// A folder to which this build writes nothing.
pub struct Folder;

impl Folder {
    /// Accepts any path, since the job still gets its summary.
    pub fn prepare(_: PathBuf) -> Result<Self> {
        Ok(Self)
    }

    /// Gives a line that says how to get the files.
    pub fn write(&self, _: &Report) -> Result<String> {
        Ok("  This launcher writes no profile files; mpiexec --profile does.".into())
    }
}
