//! `oxmpi which`: the MPI that a program loads by itself, and whether `oxmpi run` can change that.

use std::env;
use std::fmt::Write as _;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use oxmpi_env::Environment;
use oxmpi_swap::{Library, Ours};

use crate::program::elf::Binary;
use crate::program::{OXMPI, Program, Use, maker};

/// Loads mpi4py's MPI without starting it, and prints each file that the process has mapped.
const ASK_MPI4PY: &str = "
import sys
sys.path = [folder for folder in sys.path if folder]
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
print(*{line.split(None, 5)[-1] for line in open('/proc/self/maps')}, sep='')
";

#[derive(clap::Args)]
pub struct Arguments {
    /// An executable, a shared library or a script: its path, or its name in PATH
    #[arg(value_hint = clap::ValueHint::FilePath)]
    program: PathBuf,
}

pub fn run(Arguments { program }: Arguments) -> Result<ExitCode> {
    let mut report = String::new();
    let mut path = find(&program)?;
    if let Some(words) = Binary::open(&path)?.interpreter() {
        let is_option = |word: &str| word.starts_with('-') || word.contains('=');
        let is_name = |word: &&str| !is_option(word) && !Path::new(word).ends_with("env");
        let name = words.into_iter().find(is_name);
        let name = name.context("the script names no interpreter")?;
        writeln!(report, "{} is a script for {name}.", path.display())?;
        path = find(name.as_ref())?;
    }
    let program = Program::inspect(&path, &Environment::current(), &env::current_dir()?)?;
    let (binary, name) = (program.binary(), path.display());
    if binary.architecture().is_none() && binary.interpreter().is_none() {
        bail!("{name} is not a 64-bit program, a library or a script");
    }
    let is_python =
        (path.file_name()).is_some_and(|it| it.as_encoded_bytes().starts_with(b"python"));
    let mut objection = program.objection();

    if !program.uses.is_empty() {
        writeln!(report, "{name} loads {}:", makers(&program.uses))?;
        describe(&program.uses, &binary.path, &mut report)?;
    } else if let Some(maker) = program.built_in() {
        writeln!(report, "{name} holds {maker}.")?;
    } else if let Some(uses) = is_python.then(|| of_mpi4py(&path)).flatten() {
        let makers = makers(&uses);
        writeln!(report, "{name} loads {makers} when it imports mpi4py:")?;
        describe(&uses, &path, &mut report)?;
        let is_foreign = |used: &Use| matches!(used.library, Library::Foreign(_));
        if uses.iter().any(is_foreign) {
            let advice = "this mpi4py must be PyPI's wheel, or else be rebuilt with oxmpi's mpicc";
            objection = Some(advice.into());
        }
    } else {
        writeln!(
            report,
            "{name} loads no MPI as it starts. It may load one later, or start a program that does."
        )?;
    }

    if !program.lost.is_empty() {
        let lost = program.lost.join(", ");
        writeln!(report, "The loader cannot find {lost}.")?;
    }

    let prefix = crate::prefix()?;
    if let Some(objection) = objection {
        writeln!(report, "For `oxmpi run`: {objection}.")?;
    } else if program.built_in() != Some(OXMPI) {
        let folder = prefix.join("lib").display().to_string();
        writeln!(report, "Under `oxmpi run` it gets oxmpi, from {folder}.")?;
        if let Some(warning) = program.warning(&prefix)? {
            writeln!(report, "Warning: {warning}.")?;
        }
    }
    stdout().write_all(report.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// Looks for the program as a shell would, and then as a plain file, since a library need not be executable.
fn find(name: &Path) -> Result<PathBuf> {
    let in_path = (name.components().count() == 1).then(|| which::which(name).ok());
    let found = (in_path.flatten()).or_else(|| name.is_file().then(|| name.into()));
    found.with_context(|| format!("{} is not a file, nor a program in PATH", name.display()))
}

fn of_mpi4py(python: &Path) -> Option<Vec<Use>> {
    let answer = Command::new(python)
        .args(["-c", ASK_MPI4PY])
        .output()
        .ok()?;
    let mut uses = Vec::new();
    for path in String::from_utf8_lossy(&answer.stdout).lines() {
        uses.extend(Library::named(path.as_bytes()).map(|library| Use {
            name: path.rsplit('/').next().unwrap_or(path).into(),
            library,
            path: Some(path.into()),
            asker: None,
        }));
    }
    uses.sort_by(|a, b| a.name.cmp(&b.name));
    (!uses.is_empty()).then_some(uses)
}

/// Who made the libraries that hold the MPI itself, and not only bindings to it.
fn makers(uses: &[Use]) -> String {
    let maker = |used: &Use| match (used.library, &used.path) {
        (Library::Replaceable(Ours::Fortran | Ours::Cxx), Some(_)) => None,
        (Library::Replaceable(_), None) => Some("an MPI library, if it finds one"),
        (Library::Foreign(mpi), _) => Some(mpi),
        (_, Some(path)) => {
            let known = Binary::open(path).ok().as_ref().and_then(maker);
            Some(known.unwrap_or("an unknown MPI"))
        }
    };
    let makers = std::collections::BTreeSet::from_iter(uses.iter().filter_map(maker));
    Vec::from_iter(makers).join(" and ")
}

fn describe(uses: &[Use], program: &Path, report: &mut String) -> Result<()> {
    for used in uses {
        let path = used.path.as_deref().unwrap_or("not found".as_ref());
        write!(report, "  {} => {}", used.name, path.display())?;
        if let Some(asker) = used.asker.as_ref().filter(|&asker| asker != program) {
            write!(report, ", for {}", asker.display())?;
        }
        report.push('\n');
    }
    Ok(())
}
