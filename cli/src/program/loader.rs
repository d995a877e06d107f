//! Asks the dynamic loader which libraries a program would get. None of the program's code runs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use oxmpi_env::Environment;

use super::elf::Binary;

/// A library that a program needs, directly or not: the name that was asked for, and where the
/// loader found it.
pub type Dependency = (String, Option<PathBuf>);

/// In the loader's order. A script or a static program has none.
pub fn dependencies(
    program: &Binary,
    variables: &Environment,
    directory: &Path,
) -> Result<Vec<Dependency>> {
    // The loader would run a static program, and not list it.
    if program.needs().is_empty() {
        return Ok(Vec::new());
    }
    // The loader that the program names might be anything, so we ask our own.
    let own = Binary::open("/proc/self/exe".as_ref())?;
    let loader = own.loader().context("oxmpi names no dynamic loader")?;
    let path = program.path.display();
    ensure!(
        program.architecture() == own.architecture(),
        "{path} is for another kind of processor"
    );
    let listing = Command::new(loader)
        // `$ORIGIN` is the folder of the file, not of a link to it.
        .arg(program.path.canonicalize()?)
        .current_dir(directory)
        .env_clear()
        .envs(variables.iter().filter(|(name, _)| *name != "LD_DEBUG"))
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .output()
        .with_context(|| format!("cannot run {loader}"))?;
    let complaint = String::from_utf8_lossy(&listing.stderr);
    ensure!(
        listing.status.success(),
        "{path} cannot be loaded: {}",
        complaint.trim()
    );
    let listing = String::from_utf8_lossy(&listing.stdout);
    let lines = listing.lines();
    Ok(lines.filter_map(|line| read(line, directory)).collect())
}

/// A line is `NAME => PATH (ADDRESS)`, `NAME => not found` or `PATH (ADDRESS)`.
fn read(line: &str, directory: &Path) -> Option<Dependency> {
    let line = line.strip_prefix('\t')?;
    let line = line.rsplit_once(" (0x").map_or(line, |(start, _)| start);
    let (name, path) = line.split_once(" => ").unwrap_or((line, line));
    let path = match path {
        "not found" => None,
        // The kernel's vDSO is listed, but is no file.
        path => Some(Some(directory.join(path)).filter(|path| path.is_file())?),
    };
    Some((name.into(), path))
}
