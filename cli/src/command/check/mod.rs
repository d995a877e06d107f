//! `oxmpi check`: starts a job of this executable, which tests the links and reports on them.

mod measure;
mod report;

use std::ffi::OsString;
use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::library::Mpi;
use report::Report;

/// The first argument of a rank.
pub const RANK_FLAG: &str = "--check-rank";

const JSON: &str = "--json";
const ALL_PAIRS: &str = "--all-pairs";

#[derive(clap::Args)]
pub struct Arguments {
    /// Print every figure, as JSON
    #[arg(long)]
    json: bool,
    /// Test every pair of hosts, and not only each host with up to eight others
    #[arg(long)]
    all_pairs: bool,
    /// Any options of mpiexec, as in: -hosts a,b,c
    #[arg(
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "MPIEXEC_OPTION"
    )]
    options: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    // Once mpiexec's options have begun, clap takes ours for more of them.
    let (mut own, mut words): (Vec<_>, Vec<_>) =
        (arguments.options.into_iter()).partition(|word| word == JSON || word == ALL_PAIRS);
    own.extend(arguments.json.then(|| JSON.into()));
    own.extend(arguments.all_pairs.then(|| ALL_PAIRS.into()));
    if !words.iter().any(sets_ranks_per_host) {
        words.splice(0..0, ["-ppn=2".into()]);
    }
    let program = crate::own_path()?;
    words.extend([program.clone().into(), RANK_FLAG.into()]);
    words.extend(own);
    let status = oxmpi_hydra::main_with(words, |section| {
        ensure!(
            section.program().as_ref() == Some(&program),
            "`oxmpi check` takes only options and their values, as in -hosts a,b"
        );
        Ok(())
    });
    Ok(status.into())
}

fn sets_ranks_per_host(word: &OsString) -> bool {
    let word = word.to_string_lossy();
    let name = word
        .strip_prefix('-')
        .and_then(|it| it.trim_start_matches('-').split('=').next());
    let mut specs = oxmpi_hydra::GROUPS.iter().flat_map(|(_, specs)| *specs);
    name.is_some_and(|name| specs.any(|it| it.names.contains(&"ppn") && it.names.contains(&name)))
}

/// What each rank does. `flags` are those that [`run`] passed on.
pub fn rank(flags: &[OsString]) -> Result<ExitCode> {
    let has = |flag: &str| flags.iter().any(|word| word == flag);
    let mpi = Mpi::init()?;
    let hosts = measure::everything(&mpi, has(ALL_PAIRS))?;
    mpi.finalize()?;
    if !hosts.is_empty() {
        let report = Report::new(hosts);
        match has(JSON) {
            true => writeln!(stdout(), "{}", serde_json::to_string_pretty(&report)?)?,
            false => write!(stdout(), "{report}")?,
        }
    }
    Ok(ExitCode::SUCCESS)
}
