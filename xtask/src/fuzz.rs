//! Runs the fuzz targets for longer than their ordinary tests do.

use std::time::SystemTime;

use anyhow::Result;

use crate::process::Run;
use crate::tools::NEXTEST;
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub struct Fuzz {
    /// How long each target runs
    #[arg(long, default_value_t = 300)]
    seconds: u64,
    /// The first seed. A failure names the one that repeats it [default: from the clock]
    #[arg(long)]
    seed: Option<u64>,
    /// Run only the targets whose names have one of these in them [default: all]
    #[arg(value_name = "WORD")]
    words: Vec<String>,
}

impl Fuzz {
    /// The targets are the tests in each crate's `src/fuzz.rs`. Each core runs one at a time.
    pub fn run(self, workspace: &Workspace) -> Result<()> {
        let clock = SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as u64;
        let packages = (workspace.packages.iter())
            .filter(|it| it.manifest_path.with_file_name("src/fuzz.rs").exists());
        NEXTEST
            .command(workspace, "run --lib --profile fuzz")?
            .args(packages.map(|package| format!("--package={}", package.name)))
            .args(self.words)
            .env("OXMPI_TEST_FUZZ_SECONDS", self.seconds.to_string())
            .env(
                "OXMPI_TEST_FUZZ_SEED",
                self.seed.unwrap_or(clock).to_string(),
            )
            .run()
    }
}
