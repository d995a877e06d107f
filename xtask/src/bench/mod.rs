//! Measures oxmpi beside its peers, and writes the table and the plots.

mod figures;
mod plots;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use tempfile::NamedTempFile;

use crate::install::{self, Profile};
use crate::process::Run;
use crate::workspace::Workspace;
use figures::{CURVE, Figures};

const SUITES: &str = "small large datatypes collectives one-sided files threads crowded network \
                      overlap network-overlap neighbours cold own-memory threads-apart startup";

#[derive(clap::Args)]
pub struct Bench {
    /// Where the figures, the table and the plots go [default: target/bench]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Move the message sizes off the round numbers
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// How many turns each library takes, at least
    #[arg(long, default_value_t = 5)]
    rounds: u32,
    /// Leave out a peer: mpich, mvapich, ompi or impi
    #[arg(long, value_name = "PEER")]
    without: Vec<String>,
    /// Measure nothing, and draw from the figures.json that is there
    #[arg(long)]
    redraw: bool,
    /// The suites to run, of which those across a network need root [default: all, and "curve"]
    suites: Vec<String>,
}

impl Bench {
    pub fn run(&self, workspace: &Workspace) -> Result<()> {
        let output = (self.output.clone()).unwrap_or_else(|| workspace.target.join("bench"));
        fs::create_dir_all(&output).with_context(|| format!("cannot create {output:?}"))?;
        let saved = output.join("figures.json");
        if !self.redraw {
            self.measure(workspace, &saved)?;
        }
        let figures = Figures::read(&saved)?;
        fs::write(output.join("table.md"), figures.tables())?;
        plots::draw(&figures, &output)?;
        print!("{}", figures.summary());
        eprintln!("The table and the plots are in {}", output.display());
        Ok(())
    }

    /// Saves after each suite, so that a failure loses only that one.
    fn measure(&self, workspace: &Workspace, saved: &Path) -> Result<()> {
        let mut suites: Vec<_> = self.suites.iter().map(String::as_str).collect();
        if suites.is_empty() {
            suites.extend(SUITES.split(' ').chain([CURVE]));
        }
        eprintln!("Installing the peers that are missing, and building oxmpi.");
        let mut peers = Command::new(workspace.root.join("tests/scripts/peers.sh"));
        peers.args(["mpich", "mvapich", "ompi", "impi"]).read()?;
        let prefix = install::fresh(workspace, Profile::RELEASE)?;

        let style = ProgressStyle::with_template("{elapsed:>3} [{bar:30}] {pos}/{len} {msg}")?;
        let bar = ProgressBar::new(suites.len() as u64).with_style(style);
        // Seldom, since the cores are being timed.
        bar.enable_steady_tick(Duration::from_secs(1));
        let mut figures = Figures::default();
        for suite in suites {
            bar.set_message(suite.to_owned());
            let script = if suite == CURVE { "wide" } else { "compare" };
            let part = NamedTempFile::new()?;
            let table = Command::new(workspace.root.join(format!("bench/{script}.py")))
                .args([
                    format!("--seed={}", self.seed),
                    format!("--rounds={}", self.rounds),
                ])
                .args(self.without.iter().map(|peer| format!("--without={peer}")))
                .args([
                    Path::new("--ours"),
                    prefix.path(),
                    "--json".as_ref(),
                    part.path(),
                ])
                .arg(suite)
                .env("PYTHONDONTWRITEBYTECODE", "1")
                .read()?;
            bar.suspend(|| println!("{}", table.rsplit_once("\nall:").map_or(&*table, |it| it.0)));
            figures.0.extend(Figures::read(part.path())?.0);
            fs::write(saved, serde_json::to_string_pretty(&figures.0)?)?;
            bar.inc(1);
        }
        bar.finish_and_clear();
        Ok(())
    }
}
