//! Builds the programs and libraries and lays out an installation.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use oxmpi_abi_table::{Flavor, header};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use crate::process::Run;
use crate::workspace::Workspace;

const PACKAGES: [&str; 5] = [
    "oxmpi-abi-mpich",
    "oxmpi-abi-standard",
    "oxmpi-cli",
    "oxmpi-hydra",
    "oxmpi-pmi-capi",
];

/// Where each file goes, and cargo's name for it. The wrappers are copies, because each tells
/// its job from its name with links resolved.
const BUILT: [(&str, &str); 8] = [
    ("bin/oxmpi", "oxmpi"),
    ("bin/mpiexec", "mpiexec"),
    ("bin/mpicc", "mpicc"),
    ("bin/mpicxx", "mpicc"),
    ("bin/mpicc_abi", "mpicc"),
    ("lib/libmpi.so.12", "libmpi.so"),
    ("lib/libmpi_abi.so.1", "libmpi_abi.so"),
    ("lib/libpmi.so.0", "libpmi.so"),
];

const HEADERS: [(&str, Flavor); 2] = [
    ("include/mpi.h", Flavor::Mpich),
    ("include/mpi_abi.h", Flavor::Standard),
];

const LINKS: [(&str, &str); 6] = [
    ("bin/mpirun", "mpiexec"),
    ("bin/mpic++", "mpicxx"),
    ("lib/libmpi.so", "libmpi.so.12"),
    ("lib/libmpich.so.12", "libmpi.so.12"),
    ("lib/libmpi_abi.so", "libmpi_abi.so.1"),
    ("lib/libpmi.so", "libpmi.so.0"),
];

#[derive(Clone, Copy, clap::Args)]
pub struct Profile {
    /// Build quickly: unoptimised, with assertions
    #[arg(long)]
    pub debug: bool,
}

/// Each file is replaced by a rename, so jobs that run from `prefix` keep the files they opened.
pub fn install(workspace: &Workspace, prefix: &Path, profile: Profile) -> Result<()> {
    for folder in ["bin", "include", "lib"].map(|name| prefix.join(name)) {
        fs::create_dir_all(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let artifacts = build(workspace, &PACKAGES, profile)?;
    for (place, name) in BUILT {
        let artifact = artifacts.iter().find(|path| path.ends_with(name));
        let artifact = artifact.with_context(|| format!("cargo built no {name}"))?;
        copy_program(artifact, &prefix.join(place))?;
    }
    for (place, flavor) in HEADERS {
        let text = header(flavor);
        replace(&prefix.join(place), |folder| {
            file(folder, text.as_bytes(), 0o644)
        })?;
    }
    let pmi_header = fs::read(workspace.root.join("pmi/capi/include/pmi.h"))?;
    replace(&prefix.join("include/pmi.h"), |folder| {
        file(folder, &pmi_header, 0o644)
    })?;
    for (place, target) in LINKS {
        replace(&prefix.join(place), |folder| {
            tempfile::Builder::new().make_in(folder, |path| symlink(target, path))
        })?;
    }
    Ok(())
}

/// An installation that holds nothing from earlier builds, and is removed when dropped.
pub fn fresh(workspace: &Workspace, profile: Profile) -> Result<TempDir> {
    let prefix = TempDir::with_prefix_in("prefix-", &workspace.target)?;
    install(workspace, prefix.path(), profile)?;
    Ok(prefix)
}

/// Returns the files that cargo built or found fresh.
pub fn build(workspace: &Workspace, packages: &[&str], profile: Profile) -> Result<Vec<PathBuf>> {
    let messages = workspace
        .cargo("build --message-format=json-render-diagnostics")
        .args(packages.iter().map(|name| format!("--package={name}")))
        .args((!profile.debug).then_some("--release"))
        .read()?;
    let mut artifacts = Vec::new();
    for line in messages.lines() {
        let message: Value = serde_json::from_str(line)?;
        let names = message["filenames"].as_array().into_iter().flatten();
        artifacts.extend(names.filter_map(Value::as_str).map(PathBuf::from));
    }
    Ok(artifacts)
}

/// Puts a program or a shared library in its place.
pub fn copy_program(source: &Path, place: &Path) -> Result<()> {
    let bytes = fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
    replace(place, |folder| file(folder, &bytes, 0o755))
}

/// Has `make` create a file in the folder of `path`, then renames it to `path`.
fn replace<F>(path: &Path, make: impl FnOnce(&Path) -> io::Result<NamedTempFile<F>>) -> Result<()> {
    let folder = path.parent().context("an installed file has a folder")?;
    make(folder)
        // Closed first: Linux will not run a program that is open for writing.
        .and_then(|file| Ok(file.into_temp_path().persist(path)?))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn file(folder: &Path, bytes: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_keeps_the_file_that_it_opened() {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("library");
        replace(&path, |folder| file(folder, b"old", 0o644)).unwrap();
        let reader = fs::File::open(&path).unwrap();
        replace(&path, |folder| file(folder, b"new", 0o644)).unwrap();
        assert_eq!(io::read_to_string(reader).unwrap(), "old");
        assert_eq!(fs::read_to_string(&path).unwrap(), "new");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
