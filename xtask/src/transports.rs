//! Tests a vendor's transport against its SDK, or against its mock.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::cases::{self, Variable};
use crate::extras::{self, SHIM};
use crate::install::{self, Profile};
use crate::process::Run;
use crate::sdk::{Sdk, Vendor};
use crate::workspace::Workspace;

/// Between them: every size and mode of message, cancelling, threads, and a second start of MPI.
const QUICK: [&str; 11] = [
    "any_source_from_near_and_far",
    "busy_rank_delays_no_other_send",
    "cancel_unmatched_ssend_returns",
    "collective_movement",
    "complete_sends_have_left",
    "p2p_modes_and_sizes",
    "session_after_finalize",
    "session_left_open",
    "small_sends_before_any_receive",
    "spawn_merge_disconnect_repeatedly",
    "threads_share_the_engine",
];

/// How the cases that reach other jobs are named. GASNet cannot.
const ACROSS_JOBS: [&str; 2] = ["spawn_", "port_"];

#[derive(clap::Args)]
pub struct Trial {
    /// The transports to test, with commas between
    #[arg(long, required = true, value_name = "NAME", value_delimiter = ',')]
    transport: Vec<Vendor>,
    /// Where the vendor's include and lib are [default: the mock; for ucx and ofi, the system's]
    #[arg(long, value_name = "DIR")]
    sdk: Option<PathBuf>,
    /// Run only a few cases, and not the crate's own tests
    #[arg(long, conflicts_with = "files")]
    quick: bool,
    #[command(flatten)]
    profile: Profile,
    /// Run only these cases [default: the crate's tests, then all of tests/cases]
    files: Vec<PathBuf>,
}

impl Trial {
    /// A failed transport does not stop the later ones.
    pub fn run(&self, workspace: &Workspace) -> Result<()> {
        let find = |vendor: &Vendor| self.sdk.as_ref().map(|root| vendor.sdk(root)).transpose();
        let sdks: Vec<_> = self.transport.iter().map(find).collect::<Result<_>>()?;
        let prefix = install::fresh(workspace, self.profile)?;
        if self.sdk.is_none() && self.transport.iter().any(|it| it.has_mock()) {
            extras::add_mocks(workspace, prefix.path(), self.profile)?;
        }
        let mut failed = Vec::new();
        for (&vendor, sdk) in self.transport.iter().zip(&sdks) {
            if let Err(error) = self.test(workspace, prefix.path(), vendor, sdk.as_ref()) {
                eprintln!("xtask: {error:#}");
                failed.push(vendor.name());
            }
        }
        ensure!(failed.is_empty(), "failed transports: {}", failed.join(" "));
        Ok(())
    }

    fn test(
        &self,
        workspace: &Workspace,
        prefix: &Path,
        vendor: Vendor,
        sdk: Option<&Sdk>,
    ) -> Result<()> {
        let name = vendor.name();
        let mut variables = Vec::new();
        match sdk {
            Some(sdk) => {
                println!("==> {name}, on {}", sdk.library.display());
                variables = prepare(workspace, prefix, vendor, sdk)?;
            }
            None if vendor.has_mock() => println!("==> {name}, on the mock"),
            None => println!("==> {name}, on the system's library"),
        }
        let mut outcome = Ok(());
        if !self.quick && self.files.is_empty() {
            outcome = (workspace.cargo(&format!("test --no-fail-fast -p oxmpi-transport-{name}")))
                .envs(variables.iter().cloned())
                .env("OXMPI_TEST_PREFIX", prefix)
                .run();
        }
        variables.push(("OXMPI_TRANSPORT_INCLUDE".into(), name.into()));
        let files = self.cases(workspace, vendor)?;
        outcome.and(cases::run_with(prefix, &files, &["mpicc"], &variables))
    }

    fn cases(&self, workspace: &Workspace, vendor: Vendor) -> Result<Vec<PathBuf>> {
        if !self.files.is_empty() {
            return Ok(self.files.clone());
        }
        let mut files = cases(workspace, self.quick)?;
        if vendor == Vendor::Gasnet {
            files.retain(|file| !ACROSS_JOBS.iter().any(|it| stem(file).starts_with(it)));
        }
        Ok(files)
    }
}

fn stem(file: &Path) -> &str {
    file.file_stem()
        .and_then(|stem| stem.to_str())
        .unwrap_or_default()
}

/// The cases that test a transport: a few if `quick`, else all.
pub fn cases(workspace: &Workspace, quick: bool) -> Result<Vec<PathBuf>> {
    let mut files = workspace.sources(&workspace.root.join("tests/cases"), "c")?;
    files.retain(|file| !quick || QUICK.contains(&stem(file)));
    Ok(files)
}

/// Fits the installation to an SDK, and returns the variables that make tests use that.
fn prepare(
    workspace: &Workspace,
    prefix: &Path,
    vendor: Vendor,
    sdk: &Sdk,
) -> Result<Vec<Variable>> {
    let mut library = sdk.library.clone();
    if vendor == Vendor::Gasnet {
        extras::add_gasnet(workspace, prefix, sdk)?;
        let launcher = workspace.root.join("transport-gasnet/tests/udp-mpiexec");
        install::copy_program(&launcher, &prefix.join("bin/mpiexec"))?;
        library = prefix.join("lib").join(SHIM);
    }
    let mut variables = vec![
        (vendor.setting(), library.into()),
        ("OXMPI_TEST_SDK_INCLUDE".into(), sdk.include.clone().into()),
    ];
    if !vendor.has_mock() {
        // Their tests take the first headers that the compiler finds.
        variables.push(("CPATH".into(), sdk.include.clone().into()));
    }
    Ok(variables)
}
