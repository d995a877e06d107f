#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod bench;
mod cases;
mod ci;
mod dist;
mod extras;
mod fuzz;
mod install;
mod layers;
mod layout;
mod modules;
mod outside;
mod portable;
mod process;
mod publish;
mod run;
mod rust_jobs;
mod sdk;
mod tools;
mod transports;
mod workspace;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use install::Profile;
use workspace::Workspace;

/// Builds, installs and tests oxmpi.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build oxmpi and lay out a relocatable installation
    Install(extras::Install),
    /// Build oxmpi and pack it as a relocatable tarball, or as a wheel
    Dist(dist::Dist),
    /// Publish crates and tag them, each after those that it needs
    Publish(publish::Publish),
    /// Build oxmpi, then compile a C or C++ program and run it
    Run(run::Program),
    /// Build oxmpi, then run C cases on both ABIs
    Cases {
        #[command(flatten)]
        profile: Profile,
        /// The cases to run [default: all of tests/cases]
        files: Vec<PathBuf>,
    },
    /// Show which vendors' network libraries and headers are here
    Sdk {
        /// Look only here [default: the usual places]
        #[arg(value_name = "DIR")]
        root: Option<PathBuf>,
    },
    /// Build oxmpi, then test a vendor's transport against its SDK or its mock
    Test(transports::Trial),
    /// Give the parsers random input
    Fuzz(fuzz::Fuzz),
    /// Measure oxmpi beside other MPIs, and write the table and the plots
    Bench(bench::Bench),
    /// Run the project's checks
    Ci {
        /// Also run the heavy tests and the outside suites, and let no test skip
        #[arg(long)]
        full: bool,
        /// The steps to run [default: all]
        steps: Vec<ci::Step>,
    },
}

fn main() -> ExitCode {
    let Err(error) = perform(Task::parse()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("xtask: {error:#}");
    ExitCode::FAILURE
}

fn perform(task: Task) -> Result<()> {
    let workspace = Workspace::load()?;
    match task {
        Task::Install(install) => install.run(&workspace),
        Task::Dist(dist) => dist.run(&workspace),
        Task::Publish(publish) => publish.run(&workspace),
        Task::Run(program) => program.run(&workspace),
        Task::Cases { profile, files } => {
            let prefix = install::fresh(&workspace, profile)?;
            cases::run(&workspace, prefix.path(), files)
        }
        Task::Sdk { root } => {
            print!("{}", sdk::report(root.as_deref()));
            Ok(())
        }
        Task::Test(trial) => trial.run(&workspace),
        Task::Fuzz(fuzz) => fuzz.run(&workspace),
        Task::Bench(bench) => bench.run(&workspace),
        Task::Ci { full, steps } => ci::run(&workspace, full, steps),
    }
}
