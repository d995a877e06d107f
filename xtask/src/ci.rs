//! The project's checks.

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tempfile::TempDir;

use crate::install::{self, Profile};
use crate::portable::Processor;
use crate::process::Run;
use crate::tools::{HAKARI, NEXTEST, python_linters};
use crate::workspace::Workspace;
use crate::{cases, layers, outside, rust_jobs, transports};

/// The outside suites: each recipe in `tests/apps`, and what it is to run.
const APPS: [(&str, &str); 9] = [
    ("run-netpipe.sh", ""),
    ("run-imb.sh", ""),
    ("run-mpi4py.sh", ""),
    ("run-mpi4py-abi.sh", ""),
    ("run-mpich-suite.sh", "all"),
    ("run-mpich-suite.sh", "f77 f90 f08"),
    ("run-mpich-modules.sh", ""),
    ("run-scalapack.sh", ""),
    ("run-opencoarrays.sh", ""),
];

/// The cases that depend most on the processor: its types, its kernels and its atomics.
const PORTABLE_CASES: [&str; 6] = [
    "collective_reductions",
    "op_reduce_local",
    "p2p_errors",
    "pack_external32_long_types",
    "reduce_nan_loses",
    "rma_fetch_add_unique_tickets",
];

const HEAVY: [Step; 6] = [
    Step::Vm,
    Step::Portable,
    Step::Apps,
    Step::Faults,
    Step::Installations,
    Step::Packages,
];

/// The main workspace, and the packages that stand outside it.
const MANIFESTS: [&str; 3] = [
    "Cargo.toml",
    "cli/bundle/Cargo.toml",
    "examples/own-transport/Cargo.toml",
];

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Step {
    /// rustfmt
    Format,
    /// Which crate may use which
    Layers,
    /// Clippy on all code and tests
    Clippy,
    /// rustdoc, and the links of the published READMEs
    Docs,
    /// The workspace-hack crate is up to date
    Hakari,
    /// ruff and mypy
    Python,
    /// Unit and integration tests
    Tests,
    /// The examples in the documentation
    Doctests,
    /// The models of the lock-free code
    Loom,
    /// tests/cases, on both ABIs
    Cases,
    /// Cases over each transport but shared memory
    Transports,
    /// The programs in examples
    Examples,
    /// The programs in mpi/examples, and Rust programs with C libraries
    Rust,
    /// The outside suites (only with --full, or when named)
    Apps,
    /// Faults and awkward settings, which need root (likewise)
    Faults,
    /// RDMA, NFS and two sockets, on an emulated node (likewise)
    Vm,
    /// The builds for glibc 2.28, and cases on the other processor under qemu (likewise)
    Portable,
    /// Jobs from the tarball, the wheel and cargo install (likewise)
    Installations,
    /// The crates' packages, and projects that use them (likewise)
    Packages,
}

/// Runs `steps`, or all if there are none. A failed step does not stop the later ones.
pub fn run(workspace: &Workspace, full: bool, mut steps: Vec<Step>) -> Result<()> {
    if steps.is_empty() {
        let all = Step::value_variants().iter();
        steps.extend(all.filter(|&&step| full || !HEAVY.contains(&step)));
    }
    let mut checks = Checks {
        workspace,
        full,
        installation: None,
    };
    let mut summary = String::new();
    let mut failed = Vec::new();
    for step in steps {
        let name = format!("{step:?}").to_lowercase();
        println!("==> {name}");
        let start = Instant::now();
        let mut verdict = "ok";
        if let Err(error) = checks.run(step) {
            eprintln!("xtask: {error:#}");
            verdict = "FAILED";
            failed.push(name.clone());
        }
        summary += &format!("{name:<14}{:>5} s  {verdict}\n", start.elapsed().as_secs());
    }
    print!("\n{summary}");
    ensure!(failed.is_empty(), "failed steps: {}", failed.join(" "));
    Ok(())
}

struct Checks<'a> {
    workspace: &'a Workspace,
    full: bool,
    installation: Option<TempDir>,
}

impl Checks<'_> {
    fn run(&mut self, step: Step) -> Result<()> {
        let workspace = self.workspace;
        match step {
            Step::Format => MANIFESTS.iter().try_for_each(|manifest| {
                workspace
                    .cargo(&format!("fmt --all --check --manifest-path {manifest}"))
                    .run()
            }),
            Step::Layers => layers::check(workspace),
            Step::Clippy => MANIFESTS.iter().try_for_each(|manifest| {
                workspace
                    .cargo("clippy --workspace --all-targets --all-features --manifest-path")
                    .args([manifest, "--", "--deny", "warnings"])
                    .run()
            }),
            Step::Docs => {
                crate::publish::readmes::check(workspace)?;
                workspace
                    .cargo("doc --workspace --no-deps --document-private-items")
                    .env("RUSTDOCFLAGS", "--deny warnings")
                    .run()
            }
            Step::Hakari => {
                HAKARI.command(workspace, "generate --diff")?.run()?;
                HAKARI.command(workspace, "manage-deps --dry-run")?.run()
            }
            Step::Python => self.python(),
            Step::Tests => {
                let mut tests = NEXTEST.command(workspace, "run --workspace --no-fail-fast")?;
                tests.args(self.full.then_some("--run-ignored=all"));
                self.test(tests)
            }
            Step::Doctests => self.test(workspace.cargo("test --workspace --doc")),
            Step::Loom => NEXTEST
                .command(workspace, "run -p oxmpi-sys -p oxmpi-transport-shm --lib")?
                .arg("loom_")
                .env("RUSTFLAGS", "--cfg loom")
                .env("CARGO_TARGET_DIR", workspace.target.join("loom"))
                .run(),
            Step::Cases => self.cases(),
            Step::Transports => self.transports(),
            Step::Examples => self.examples(),
            Step::Rust => self.rust(),
            Step::Apps => self.apps(),
            Step::Faults => Command::new("python3")
                .arg(workspace.root.join("tests/faults/faults.py"))
                .arg(self.prefix()?)
                .run(),
            Step::Vm => Command::new(workspace.root.join("tests/vm/run.sh"))
                .arg(self.prefix()?)
                .run(),
            Step::Portable => self.portable(),
            Step::Installations => outside::installations(workspace, &self.prefix()?),
            Step::Packages => outside::packages(workspace),
        }
    }

    /// The optimised installation that the steps share.
    fn prefix(&mut self) -> Result<PathBuf> {
        let installation = match self.installation.take() {
            Some(installation) => installation,
            None => install::fresh(self.workspace, Profile::RELEASE)?,
        };
        Ok(self.installation.insert(installation).path().to_owned())
    }

    fn test(&mut self, mut tests: Command) -> Result<()> {
        tests
            .env("OXMPI_TEST_PREFIX", self.prefix()?)
            .envs(self.full.then_some(("OXMPI_TEST_FULL", "1")))
            .run()
    }

    fn python(&self) -> Result<()> {
        let Workspace { root, target, .. } = self.workspace;
        let files = self.workspace.sources(root, "py")?;
        if !self.full
            && !Command::new("python3")
                .args(["-m", "ensurepip", "--version"])
                .succeeds()
        {
            println!("Skipped: this needs python3 with its venv module.");
            return Ok(());
        }
        let bin = python_linters(self.workspace)?;
        for (tool, arguments) in [
            ("ruff", ["format", "--check"]),
            ("ruff", ["check", "--no-fix"]),
            ("mypy", ["--check-untyped-defs", "--scripts-are-modules"]),
        ] {
            Command::new(bin.join(tool))
                .args(arguments)
                .args(&files)
                .current_dir(root)
                .env("RUFF_CACHE_DIR", target.join("ruff"))
                .env("MYPY_CACHE_DIR", target.join("mypy"))
                .run()?;
        }
        Ok(())
    }

    fn cases(&mut self) -> Result<()> {
        cases::run(self.workspace, &self.prefix()?, Vec::new())?;
        if self.full {
            println!("Again, with the library's assertions on:");
            let checked = install::fresh(self.workspace, Profile::DEBUG)?;
            cases::run(self.workspace, checked.path(), Vec::new())?;
        }
        Ok(())
    }

    fn transports(&mut self) -> Result<()> {
        let prefix = self.prefix()?;
        let files = transports::cases(self.workspace, !self.full)?;
        let mut outcome = Ok(());
        for name in ["tcp", "udp"] {
            println!("==> {name}");
            let variables = [("OXMPI_TRANSPORT_INCLUDE".into(), name.into())];
            outcome = outcome.and(cases::run_with(&prefix, &files, &["mpicc"], &variables));
        }
        // The step `tests` has run UCX and libfabric, or has said that they are missing.
        let mut mocked = self
            .workspace
            .cargo("xtask test --quick --transport gasnet,mx,mxm");
        outcome.and(mocked.run())
    }

    fn portable(&self) -> Result<()> {
        let workspace = self.workspace;
        for &processor in Processor::value_variants() {
            let prefix = install::fresh(
                workspace,
                Profile {
                    portable: Some(processor),
                    ..Profile::DEBUG
                },
            )?;
            let emulation = (!processor.is_own())
                .then(|| processor.emulation(workspace, prefix.path()))
                .transpose()?;
            let files =
                PORTABLE_CASES.map(|name| workspace.root.join(format!("tests/cases/{name}.c")));
            let prefix = emulation.as_ref().unwrap_or(&prefix).path();
            cases::run_with(prefix, &files, &["mpicc"], &[])?;
        }
        Ok(())
    }

    /// Each example checks its own answer.
    fn examples(&self) -> Result<()> {
        let folder = self.workspace.root.join("examples");
        for source in self.workspace.sources(&folder, "c")? {
            for ranks in rust_jobs::RANKS {
                let mut run = self.workspace.cargo("xtask run -n");
                run.arg(ranks).arg(&source).run()?;
            }
        }
        Ok(())
    }

    /// The feature stays out of the other steps, where it would link the C API into every Rust test.
    fn rust(&mut self) -> Result<()> {
        rust_jobs::examples(self.workspace, &self.prefix()?)?;
        rust_jobs::other_crates(self.workspace)?;
        let arguments = "test --workspace --features oxmpi/c-api --test jobs -- c_library rivals";
        self.test(self.workspace.cargo(arguments))
    }

    fn apps(&mut self) -> Result<()> {
        let prefix = self.prefix()?;
        let Workspace { root, target, .. } = self.workspace;
        let mut outcome = Ok(());
        for (recipe, arguments) in APPS {
            let result = Command::new(root.join("tests/apps").join(recipe))
                .args([&prefix, &target.join("apps")])
                .args(arguments.split_whitespace())
                .run();
            outcome = outcome.and(result);
        }
        outcome
    }
}
