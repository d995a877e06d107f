//! Where the installation is.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// The folder that holds `bin`, `include` and `lib`.
pub struct Installation {
    /// An absolute path.
    pub prefix: PathBuf,
}

impl Installation {
    /// The one that this executable belongs to.
    pub fn find() -> Result<Self> {
        let path = env::current_exe().context("cannot find this program's own path")?;
        let prefix = (path.ancestors().nth(2))
            .with_context(|| format!("{} is not in an installation", path.display()))?;
        Ok(Self {
            prefix: prefix.to_owned(),
        })
    }

    /// The folder of programs.
    pub fn bin(&self) -> PathBuf {
        self.prefix.join("bin")
    }

    /// The folder of headers.
    pub fn include(&self) -> PathBuf {
        self.prefix.join("include")
    }

    /// The folder of libraries.
    pub fn lib(&self) -> PathBuf {
        self.prefix.join("lib")
    }
}
