//! `oxmpi run` and `oxmpi exec`, which make a program load our libraries in place of its own MPI's.

use std::env;
use std::ffi::OsString;
use std::io::{Write, stderr};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueHint;
use oxmpi_env::Environment;

use crate::program::Program;

/// An audit library makes glibc lay out threads before it has seen the program's libraries. Those that
/// need their storage at a fixed place, such as jemalloc and the sanitizers, must then fit in this.
const THREAD_STORAGE: &str = "glibc.rtld.optional_static_tls";

/// The room for libraries that are loaded later. It comes out of each thread's stack, which may be 16 KiB.
const SPARE_THREAD_STORAGE: u64 = 4096;

#[derive(clap::Args)]
pub struct Arguments {
    /// Any options of mpiexec, then the program and its arguments, as in: -n 4 ./program input
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    #[arg(value_name = "ARGUMENT", value_hint = ValueHint::CommandWithArguments)]
    words: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct Exec {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(Arguments { words }: Arguments) -> Result<ExitCode> {
    let prefix = crate::prefix()?;
    let status = oxmpi_hydra::main_with(words, |section| {
        let (program, variables) = (section.program(), section.variables());
        let directory = section.directory();
        let added = swap(&prefix, program.as_deref(), &variables, directory)?;
        (added.iter()).try_for_each(|(name, value)| section.set(name, value))
    });
    Ok(status.into())
}

pub fn exec(Exec { command }: Exec) -> Result<ExitCode> {
    let prefix = crate::prefix()?;
    let mut variables = Environment::current();
    let folders = variables.get("PATH").into_iter().flat_map(env::split_paths);
    let path = env::join_paths([prefix.join("bin")].into_iter().chain(folders))
        .context("PATH cannot hold the installation's path; move the installation")?;
    variables.set("PATH", &path)?;
    let directory = env::current_dir().context("cannot find the current directory")?;
    let program = which::which_in(&command[0], Some(&path), &directory).ok();
    let added = swap(&prefix, program.as_deref(), &variables, &directory)?;
    let error = Command::new(&command[0])
        .args(&command[1..])
        .envs(added)
        .env("PATH", path)
        .exec();
    Err(error).with_context(|| format!("cannot run {}", command[0].display()))
}

/// The variables that make `program`, and whatever it starts, load oxmpi's libraries.
fn swap(
    prefix: &Path,
    program: Option<&Path>,
    variables: &Environment,
    directory: &Path,
) -> Result<[(&'static str, OsString); 2]> {
    let library = prefix.join("lib").join(oxmpi_swap::FILE);
    let shown = library.display();
    // Without it the loader would only print a warning, and run the program on its old MPI.
    ensure!(library.is_file(), "{shown} is missing; install oxmpi again");
    ensure!(
        !library.as_os_str().as_encoded_bytes().contains(&b':'),
        "the loader cannot take a path with a colon, as {shown} has; move the installation"
    );

    let mut thread_storage = SPARE_THREAD_STORAGE;
    // What this host cannot find or read may still run on another, where the loader checks it.
    if let Some(Ok(program)) = program.map(|path| Program::inspect(path, variables, directory)) {
        if let Some(objection) = program.objection() {
            bail!(objection);
        }
        if let Some(warning) = program.warning(prefix)? {
            writeln!(stderr(), "oxmpi: warning: {warning}")?;
        }
        thread_storage = thread_storage.saturating_add(program.thread_storage());
    }

    // An outer `oxmpi run` may have named its own.
    let outer = variables.get("LD_AUDIT");
    let others = outer.into_iter().flat_map(env::split_paths);
    let others = others.filter(|path| !path.ends_with(oxmpi_swap::FILE));
    let auditors = env::join_paths([library].into_iter().chain(others))?;
    let given = variables.get("GLIBC_TUNABLES").unwrap_or_default();
    let tunables = with_thread_storage(&given.to_string_lossy(), thread_storage);
    Ok([("LD_AUDIT", auditors), ("GLIBC_TUNABLES", tunables.into())])
}

/// `tunables`, changed if need be so that they reserve at least `bytes`.
fn with_thread_storage(tunables: &str, bytes: u64) -> String {
    // Of several values, glibc takes the last.
    let mut settings = tunables.rsplit(':').filter_map(|it| it.split_once('='));
    let given = settings.find(|&(name, _)| name == THREAD_STORAGE);
    match given.map(|(_, value)| value.parse::<u64>()) {
        None if tunables.is_empty() => format!("{THREAD_STORAGE}={bytes}"),
        None => format!("{tunables}:{THREAD_STORAGE}={bytes}"),
        Some(Ok(given)) if given < bytes => format!("{tunables}:{THREAD_STORAGE}={bytes}"),
        Some(_) => tunables.into(),
    }
}
